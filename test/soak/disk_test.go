//go:build soak && linux

package soak

import (
	"testing"

	"golang.org/x/sys/unix"

	"paddock/test/rig"
)

const fill = "cat /dev/zero >>~/disk/filler"

// smallDisk returns a machine whose project and paddock's files share 8 MiB.
func smallDisk(t *testing.T) *rig.Machine {
	m := rig.New(t)
	disk := m.Mkdir("~/disk")
	m.Admin(func() error { return unix.Mount("small", disk, "tmpfs", 0, "size=8m,mode=777") })
	for _, dir := range []string{".config", ".local", ".cache"} {
		m.Outside("mkdir ~/disk/" + dir + " && ln -s disk/" + dir + " ~/" + dir).OK()
	}
	m.Outside("mkdir ~/disk/project").OK()
	return m.In("~/disk/project")
}

func TestAFullDiskLeavesNothingAndLosesNothing(t *testing.T) {
	m := smallDisk(t)
	m.Outside("git init -q && echo mine >.mcp.json && echo first >file").OK()
	m.Outside(`mkdir -p ~/.config/paddock && echo '{} // my comment' >~/.config/paddock/base.json`).OK()
	m.Stdin("made-up-value").Paddock("secret", "set", "token", "--host", "api.test").OK()
	m.Inside("echo second >file", "--stage", "--name", "held").OK()

	// The disk fills while a sandbox runs, which then plants files that need no room.
	p := m.StartInside("echo up; read go; mkdir -p a/.claude; : >a/.claude/settings.json; ln -s file .envrc; echo done")
	p.Expect("up")
	m.Outside(fill).Fails()
	p.Send("\n")
	p.Wait().Prints("done")
	m.Outside(fill).Fails()

	m.Paddock("allow", "docs.test", "--save").Exits(125).Says("no space left")
	m.Stdin("other").Paddock("secret", "set", "token", "--host", "api.test").Exits(125).Says("no space left")
	m.Paddock("apply", "held").Exits(125).Says("no space left")
	m.Inside("echo ran").Exits(125).Says("no space left").Lacks("ran")
	m.Outside("cat file").Is("first")

	m.Outside("rm ~/disk/filler").OK()
	m.Inside("true").OK()
	m.Outside("ls -A . a").OK().Lacks(".envrc", ".claude")
	m.Outside("cat .mcp.json ~/.config/paddock/base.json").OK().Is("mine\n{} // my comment")
	m.Paddock("secret", "list").OK().Prints("token")
	m.Paddock("apply", "held").OK()
	m.Outside("cat file").Is("second")
}
