#!/bin/sh
# Prints the arguments that make `go test -tags rigs` run the tests that the tag
# adds, and no others. Run it from the top of the repository.
set -eu

files=$(grep -rlE --include='*_test.go' '^//go:build (.* )?rigs( |$)' . | sort)
names=$(sed -nE 's/^func (Test[A-Za-z0-9_]*)\(t \*testing\.T\).*/\1/p' $files </dev/null | sort -u | paste -sd '|' -)
[ -n "$names" ] || {
	echo "rigs-only: found no test with the build tag rigs" >&2
	exit 1
}
echo "-run=^($names)\$" $(dirname $files | sort -u)
