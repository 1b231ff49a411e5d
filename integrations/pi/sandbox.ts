// One long-lived sandbox, driven through the paddock command. Everything that
// comes out of it is hostile, and is bounded here.

import { type ChildProcess, spawn } from "node:child_process";

/** The most that is read from one command, and so the largest file. */
const MAX_OUTPUT = 64 << 20;
const MAX_ERRORS = 16 << 10;
const LAST_OUTPUT_MS = 250;
/** Paddock's exit code for a failure of its own. */
const PADDOCK_FAILED = 125;

export interface RunOptions {
	input?: string;
	signal?: AbortSignal;
	/** In seconds. */
	timeout?: number;
	/** Takes stdout and stderr as they come, in place of the result. */
	onData?: (data: Buffer) => void;
	/** Ends the command after this many bytes, which is then no failure. */
	enough?: number;
}

export interface Result {
	code: number | null;
	stdout: Buffer;
	stderr: string;
	/** The command was ended because it had written enough. */
	cut: boolean;
}

export class Sandbox {
	private readonly paddock: string;
	private readonly cwd: string;
	private readonly flags: () => string[];
	private starting?: Promise<string>;
	private keeper?: ChildProcess;
	/** What paddock said at the start, such as which files it hid. */
	notices = "";

	constructor(paddock: string, cwd: string, flags: () => string[]) {
		this.paddock = paddock;
		this.cwd = cwd;
		this.flags = flags;
	}

	/** Starts the sandbox at the first call. One that fails or ends is not replaced. */
	name(): Promise<string> {
		this.starting ??= this.start();
		return this.starting;
	}

	private async start(): Promise<string> {
		const { code, stdout, stderr } = await this.call(["start", ...this.flags()]);
		if (code !== 0) throw new Error(`The sandbox did not start, so no tool can run.\n${stderr}`);
		const name = stdout.toString().trim();
		this.notices = stderr.trim();
		// Its input ends when Pi does, even by SIGKILL.
		const script = 'read -r _; exec "$0" stop "$1"';
		this.keeper = spawn("/bin/sh", ["-c", script, this.paddock, name], { detached: true, stdio: ["pipe", "ignore", "ignore"] });
		this.keeper.on("error", () => {}).unref();
		return name;
	}

	/** Stops the sandbox, and returns what it said as it closed. */
	async stop(): Promise<string> {
		const name = await this.starting?.catch(() => undefined);
		if (!name) return "";
		const { code, stderr } = await this.call(["stop", name]);
		this.keeper?.kill();
		return code === 0 ? stderr.trim() : "";
	}

	/** Runs a command inside. It gets the sandbox's environment, and none of Pi's. */
	async exec(argv: string[], options: RunOptions = {}): Promise<Result> {
		const name = await this.name();
		const result = await this.call(["exec", name, "--", ...argv], options);
		if (result.code === PADDOCK_FAILED && !(await this.isRunning(name))) {
			throw new Error(`The sandbox ${name} is gone, and tools never run outside it. Ask the user to type /reload.`);
		}
		return result;
	}

	private async isRunning(name: string): Promise<boolean> {
		const { code } = await this.call(["exec", name, "--", "true"]);
		return code !== PADDOCK_FAILED;
	}

	/** Returns the rule that refuses a path and the command that allows it, or "". */
	async refusal(access: "read" | "write", path: string): Promise<string> {
		const { code, stdout } = await this.call(["why", "--in", await this.name(), access, path]);
		return code === 1 ? stdout.toString().trim() : "";
	}

	private call(args: string[], { input, signal, timeout, onData, enough }: RunOptions = {}): Promise<Result> {
		return new Promise((resolve, reject) => {
			// Pi's bash tool knows these two failures by their text.
			if (signal?.aborted) return reject(new Error("aborted"));
			// In a session of its own, paddock gets neither Pi's terminal nor its Ctrl-C.
			const child = spawn(this.paddock, args, { cwd: this.cwd, detached: true });
			const chunks: Buffer[] = [];
			let size = 0;
			let stderr = "";
			let cut = false;
			let failure: Error | undefined;
			// Killing `paddock exec` hangs its command up, and kills it two seconds later.
			const end = (why?: Error) => {
				failure ??= why;
				child.kill("SIGKILL");
				child.stdout.destroy();
				child.stderr.destroy();
			};
			const abort = () => end(new Error("aborted"));
			signal?.addEventListener("abort", abort, { once: true });
			const timer = timeout ? setTimeout(() => end(new Error(`timeout:${timeout}`)), Math.min(timeout * 1000, 2 ** 31 - 1)) : undefined;
			const keep = (data: Buffer) => {
				chunks.push(data);
				size += data.length;
				cut = enough !== undefined && size > enough;
				if (cut) end();
				else if (size > MAX_OUTPUT) end(new Error(`That is more than ${MAX_OUTPUT >> 20} MiB; use bash to take a part of it.`));
			};
			child.stdout.on("data", onData ?? keep);
			child.stderr.on("data", onData ?? ((data: Buffer) => (stderr = (stderr + data).slice(-MAX_ERRORS))));
			child.stdin.on("error", () => {}).end(input);
			child.on("error", (error) => {
				failure ??= new Error(`Cannot run ${this.paddock}: ${error.message}. Install paddock, and run \`paddock extend pi\`.`);
			});
			// What a shell command leaves in the background may hold the pipes for ever. At
			// its exit they hold at most a buffer of its own output, which one poll reads.
			if (onData) child.on("exit", () => setTimeout(() => setImmediate(end), LAST_OUTPUT_MS).unref());
			child.on("close", (code) => {
				clearTimeout(timer);
				signal?.removeEventListener("abort", abort);
				if (failure) reject(failure);
				else resolve({ code, stdout: Buffer.concat(chunks), stderr, cut });
			});
		});
	}
}
