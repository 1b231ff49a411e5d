package main

import (
	_ "embed"
	"slices"

	"paddock/internal/boundary/vm"
	"paddock/internal/userenv"
	"paddock/test/rig"
)

func init() {
	rows = append(rows, row{
		name: "gvisor", title: "start and exit of `true` with --boundary gvisor", unit: "ms",
		rounds: 20, prepare: startGVisor, base: "runsc", target: atMostTimes(1.5),
	}, row{
		name: "vm", title: "the same with --boundary vm, emulated", unit: "ms",
		rounds: 5, prepare: startVM, base: "QEMU", target: atMostTimes(1.5),
	})
}

func startGVisor(l *lab) []contender {
	bare := wrapper{name: "runsc", m: l.Machine, prefix: []string{"runsc", "--rootless", "--network=none", "do"}}
	return each(l.elapsed("true"), bare, l.paddock("--boundary", "gvisor"))
}

//go:embed testdata/init.c
var bareInit string

// startVM compares with the same machine, kernel, command line and file server,
// whose first program only mounts the host's files and runs `true` from them.
func startVM(l *lab) []contender {
	l.Write("~/init.c", bareInit)
	l.Outside("cc -static -O2 -o ~/init ~/init.c").OK()
	var args []string
	prepared := make(chan error)
	go func() {
		l.Become()
		var err error
		args, err = vm.Bare(userenv.Env{Home: l.Home, Vars: l.Environ()}, l.Path("~/init"))
		prepared <- err
	}()
	if err := <-prepared; err != nil {
		l.t.Fatalf("%v", err)
	}
	// The last word is `true`, which that program has built in.
	const boot = `said=$(setpriv --no-new-privs "$0" "${@:1:$#-1}" 2>&1 </dev/null); [[ $said = *"true has run"* ]] || { echo "$said" >&2; exit 1; }`
	keeper := l.Symlink(rig.Binary(), "~/"+vm.KeeperName)
	bare := wrapper{name: "QEMU", m: l.Machine, prefix: slices.Concat([]string{"bash", "-c", boot, keeper}, args)}
	return each(l.elapsed("true"), bare, l.paddock("--boundary", "vm"))
}
