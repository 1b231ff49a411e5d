// Pi's file and shell operations, each as a command in the sandbox. Paths are
// always arguments, never part of a script.

import { basename, dirname, matchesGlob, relative } from "node:path";
import type {
	BashOperations,
	EditOperations,
	FindOperations,
	LsOperations,
	ReadOperations,
	WriteOperations,
} from "@earendil-works/pi-coding-agent";
import type { Result, RunOptions, Sandbox } from "./sandbox.ts";

/** Runs a script on a path, its $1. A failure is thrown with the rule behind it. */
export async function onPath(
	sandbox: Sandbox,
	access: "read" | "write",
	path: string,
	script: string,
	options: RunOptions & { args?: string[] } = {},
): Promise<Result> {
	const result = await sandbox.exec(["sh", "-c", script, "sh", path, ...(options.args ?? [])], options);
	if (result.code === 0 || result.cut) return result;
	const refusal = await sandbox.refusal(access, path);
	const failure = result.stderr.trim() || `cannot ${access} ${path}`;
	throw new Error(refusal ? `${failure}\nThe sandbox has ${refusal}\nOnly the user can allow it.` : failure);
}

const IMAGES: [type: string, start: RegExp][] = [
	["image/png", /^89504e470d0a1a0a/],
	["image/jpeg", /^ffd8ff/],
	["image/gif", /^474946383[79]61/],
	["image/webp", /^52494646.{8}57454250/],
];

/** A pipe or a device would hold the tool up for ever. */
const REGULAR = 'if [ -e "$1" ] && [ ! -f "$1" ]; then echo "$1 is not a regular file" >&2; exit 1; fi; ';

export function fileOperations(sandbox: Sandbox): ReadOperations & WriteOperations & EditOperations {
	return {
		// Reading and writing fail by themselves, and Pi would drop the reason given here.
		access: async () => {},
		mkdir: async () => {},
		readFile: async (path) => (await onPath(sandbox, "read", path, `${REGULAR}exec cat "$1"`)).stdout,
		detectImageMimeType: async (path) => {
			const start = (await onPath(sandbox, "read", path, `${REGULAR}exec head -c 12 "$1"`)).stdout.toString("hex");
			return IMAGES.find(([, pattern]) => pattern.test(start))?.[0];
		},
		writeFile: async (path, input) => {
			await onPath(sandbox, "write", path, `${REGULAR}mkdir -p "$2" && exec cat >"$1"`, { input, args: [dirname(path)] });
		},
	};
}

function names(result: Result): string[] {
	return result.stdout.toString().split("\0").slice(0, -1);
}

const LIST = `if [ -f "$1" ]; then exit; fi; cd "$1" && ls >/dev/null || exit; printf 'd\\0'
for f in * .[!.]* ..?*; do
	if [ -d "$f" ]; then printf 'd%s\\0' "$f"; elif [ -e "$f" ] || [ -L "$f" ]; then printf 'f%s\\0' "$f"; fi
done`;

/** Serves one use of ls from a single command, though Pi asks about each entry. */
export function lsOperations(sandbox: Sandbox): LsOperations {
	let listed = "";
	// Says of each name whether it is a folder. The empty name is the listed path.
	const entries = new Map<string, boolean>();
	return {
		exists: async (path) => {
			listed = path;
			for (const entry of names(await onPath(sandbox, "read", path, LIST))) entries.set(entry.slice(1), entry[0] === "d");
			return true;
		},
		stat: (path) => ({ isDirectory: () => entries.get(relative(listed, path)) ?? false }),
		readdir: () => [...entries.keys()].filter((name) => name !== ""),
	};
}

const FILES = `cd "$1" || exit
if command -v rg >/dev/null; then rg --files --null --hidden --no-messages --glob '!.git'
else find . \\( -name .git -o -name node_modules \\) -prune -o ! -type d -print0 2>/dev/null; fi
exit 0`;

export function findOperations(sandbox: Sandbox): FindOperations {
	return {
		exists: () => true,
		glob: async (pattern, folder, { limit }) => {
			// Node's * passes over a leading dot, which Pi's own find does not.
			const undotted = (text: string) => text.replaceAll(/(^|\/)\./g, "$1\u0001");
			const wanted = undotted(pattern.replace(/^\.\//, ""));
			const matches = (file: string) =>
				pattern.includes("/") ? matchesGlob(undotted(file), `**/${wanted}`) : matchesGlob(undotted(basename(file)), wanted);
			const files = names(await onPath(sandbox, "read", folder, FILES)).map((file) => file.replace(/^\.\//, ""));
			return files.filter(matches).sort().slice(0, limit).map((file) => `${folder}/${file}`);
		},
	};
}

const SHELL = 'cd "$1" || exit; if command -v bash >/dev/null; then exec bash -c "$2"; fi; exec sh -c "$2"';

export function bashOperations(sandbox: Sandbox): BashOperations {
	return {
		// Pi also offers `env`, which holds its keys.
		exec: async (command, cwd, { onData, signal, timeout }) => {
			const { code } = await sandbox.exec(["sh", "-c", SHELL, "sh", cwd, command], { onData, signal, timeout });
			return { exitCode: code };
		},
	};
}
