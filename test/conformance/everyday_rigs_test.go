//go:build rigs

package conformance

import (
	"testing"

	"paddock/test/rig"
)

func TestEverydayToolchains(t *testing.T) {
	t.Parallel()
	sameAsOutside(t, func(m *rig.Machine) { m.UseRigs("cargo", "node", "bun", "python3") }, []everydayJob{
		{"cargo", `cargo new -q app; cd app; cargo run -q; cargo test -q >/dev/null`},
		{"npm scripts and packing", `mkdir lib; cd lib; echo '{"name": "lib", "version": "1.0.0", "bin": "cli.js"}' >package.json
			printf '#!/usr/bin/env node\nconsole.log("from lib")' >cli.js; npm pack -s; cd ..
			echo '{"scripts": {"test": "lib"}}' >package.json; npm install -s --offline ./lib/*.tgz; npm test -s`},
		{"Node's test runner", `echo 'require("node:test")("a", () => {})' >a.test.js; node --test --test-reporter=dot`},
		{"bun", `bun -e 'const s = Bun.serve({port: 0, fetch: () => new Response("served")}); console.log(await (await fetch(s.url)).text()); s.stop(true)'`},
		{"a virtual environment", `python3 -m venv .venv; . .venv/bin/activate; python -V; pip --version | cut -d' ' -f2`},
		{"PostgreSQL for a test suite", `PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH; initdb --no-sync data >/dev/null
			pg_ctl -s -t 100 -D data -l log -o '-k /tmp' start; psql -h localhost -d postgres -Atc 'select 6 * 7'; pg_ctl -s -D data stop`},
		{"manual pages", `man -w git | wc -l; man git | head -1`},
	})
}
