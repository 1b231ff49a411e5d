// Pi's own grep starts rg on the host whatever operations it is given, so this
// replaces all of it.

import { homedir } from "node:os";
import { resolve } from "node:path";
import { type GrepToolInput, truncateHead, truncateLine } from "@earendil-works/pi-coding-agent";
import { onPath } from "./operations.ts";
import type { Sandbox } from "./sandbox.ts";

const DEFAULT_LIMIT = 100;
const ENOUGH = 4 << 20;

// Both programs exit 1 for no match, and 2 if even one file is hidden from them.
const SEARCH = `path=$1 glob=$2; shift 2
if [ -d "$path" ]; then cd "$path" && ls >/dev/null || exit; path=.; else head -c 1 "$path" >/dev/null || exit; fi
if command -v rg >/dev/null; then rg --no-config --no-heading --no-messages --hidden --glob '!.git' \${glob:+--glob "$glob"} "$@" "$path"
else case " $* " in *" -F "*) ;; *) set -- -E "$@" ;; esac; grep -rIs --exclude-dir=.git \${glob:+--include "$glob"} "$@" "$path"; fi
exit 0`;

export async function grep(sandbox: Sandbox, cwd: string, input: GrepToolInput, signal?: AbortSignal): Promise<string> {
	const path = resolve(cwd, (input.path ?? ".").replace(/^@/, "").replace(/^~(?=\/|$)/, homedir()));
	const args = [input.glob ?? "", "-n", "-H", "--null"];
	if (input.ignoreCase) args.push("-i");
	if (input.literal) args.push("-F");
	if (input.context && input.context > 0) args.push("-C", String(Math.floor(input.context)));
	const result = await onPath(sandbox, "read", path, SEARCH, { args: [...args, "-e", input.pattern], signal, enough: ENOUGH });

	const limit = Math.max(1, input.limit ?? DEFAULT_LIMIT);
	const lines: string[] = [];
	let matches = 0;
	for (const line of result.stdout.toString().split("\n")) {
		const [, file, number, mark, text] = /^(?:\.\/)?([^\0]*)\0(\d+)([:-])(.*)$/s.exec(line) ?? [];
		if (text === undefined) continue;
		if (mark === ":" && ++matches > limit) break;
		lines.push(`${file}${mark}${number}${mark} ${truncateLine(text).text}`);
	}
	if (lines.length === 0) {
		if (result.stderr.trim()) throw new Error(result.stderr.trim());
		return "No matches found";
	}
	const { content, truncated } = truncateHead(lines.join("\n"));
	return matches > limit || truncated || result.cut ? `${content}\n\n[There are more matches; narrow the search, or raise the limit.]` : content;
}
