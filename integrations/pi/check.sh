#!/bin/sh
# Type-checks the extension against the Pi that `test/setup.sh rigs` installs.
set -eu
cd "$(dirname "$0")"
tools=$(../../test/setup.sh where)
pi=$tools/npm/lib/node_modules/@earendil-works/pi-coding-agent

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cp ./*.ts tsconfig.json "$work"
mkdir -p "$work/node_modules/@earendil-works"
ln -s "$pi" "$work/node_modules/@earendil-works/"
ln -s "$pi/node_modules/@types" "$work/node_modules/"
PATH=$tools/conda/bin:$PATH "$tools/npm/bin/tsc" --project "$work"
