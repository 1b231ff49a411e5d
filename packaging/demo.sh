#!/bin/sh
# Shows what a sandbox can and cannot do. `make demo` runs it inside one.

try() {
	if (eval "$2") >/dev/null 2>&1; then answer=yes; else answer=no; fi
	printf '  %-34s %s\n' "$1" "$answer"
}

echo "Inside sandbox $PADDOCK_SANDBOX, a command can:"
try "read the project" 'cat go.mod'
try "write to the project" 'test -w .'
try "write git's hooks" 'test -w "$(git rev-parse --git-path hooks)"'
try "write to system folders" 'test -w /usr/bin'
try "see the process that started it" 'grep -qx make /proc/[0-9]*/comm'
echo "All that it sees in your home:" $(ls -A ~)
echo "Try your own: bin/paddock run -- bash"
