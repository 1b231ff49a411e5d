//go:build rigs

package server

import (
	"strings"
	"syscall"
	"testing"

	"paddock/test/rig"
	"paddock/test/served"
)

func TestTemplatesInOtherBoundaries(t *testing.T) {
	t.Parallel()
	for boundary, memory := range map[string]string{"container": "256M", "gvisor": "256M", "vm": "300M"} {
		t.Run(boundary, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t)
			m.Setenv("PADDOCK_VM_ACCEL", "tcg")
			if boundary == "container" {
				m.UseEngine("docker")
			}
			m.World.HTTP("open.test", rig.Text("open"))
			m.World.HTTP("denied.test", rig.Text("denied"))
			m.Write("~/templates/walled.json", `{"boundary": "`+boundary+`", "limits": {"memory": "`+memory+`", "pids": 60}}`)
			s := served.Start(t, m, "--templates", m.Path("~/templates"))
			b := create(t, s, `{"templateID": "walled", "network": {"denyOut": ["`+m.World.Address("denied.test")+`"]}}`)

			want(t, b.Envd("POST", "/files?path=file", "application/octet-stream", strings.NewReader("sent ")), 200, "file")
			b.prints(`cat file; curl -s http://open.test http://denied.test; echo " $PWD"; test ! -e `+s.State, "sent open /home/user")
			if boundary != "container" {
				b.prints(`test "$(cat /proc/version)" != '`+m.Outside("cat /proc/version").Out()+`'`, "")
			}
			want(t, b.API("POST", "/pause", ""), 204, "")
			want(t, b.API("POST", "/connect", ""), 201, "")
			want(t, b.API("GET", "/metrics", ""), 200, "memUsed")
			if boundary == "vm" {
				// Its own kernel holds it to its size. Another boot would take long.
				b.prints(`test $(awk '/MemTotal/ {print $2}' /proc/meminfo) -le 307200 && test $(ulimit -u) -lt 100`, "")
			} else {
				b.fails(`dd if=/dev/zero bs=300M count=1 iflag=fullblock | sleep 600`, "memory limit")
				b.prints("cat file", "sent")
				terminal := clientOf(m, s.URL).With("PADDOCK_TEMPLATE=walled").TerminalOfSize(30, 100, remotely(`stty size; read word
					until [ "$(stty size)" = "40 120" ]; do sleep 0.1; done; echo $word >made`)...)
				terminal.Expect("30 100")
				terminal.Resize(40, 120)
				terminal.Send("typed" + rig.Enter)
				terminal.Wait().OK()
				m.Paddock("diff").OK().Prints("+typed")
			}
			if boundary == "container" {
				b.prints(`echo counted >/dev/shm/file; cat /tmp/file; ! touch /var/tmp/file 2>/dev/null`, "counted")
				b.fails(`for i in $(seq 70); do sleep 600 & done; wait`, "process limit")
				b.prints("cat file", "sent")
				s.Signal(syscall.SIGKILL)
				s.Wait()
				rig.Eventually(t, "no container is left", func() bool { return m.Exec("docker", "ps", "-aq").OK().Out() == "" })
				*s = *served.Start(t, m, "--templates", m.Path("~/templates"))
				b.prints("cat file", "sent")
			}
			want(t, b.API("DELETE", "", ""), 204, "")
			m.WantAbsent(s.State + "/sandboxes/" + b.ID)
		})
	}
}

func TestATemplateWithAnImage(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.UseEngine("podman")
	m.Write("~/templates/tiny.json", `{"boundary": "container", "image": "localhost/tiny:1"}`)
	m.Exec(served.Binary(t), "serve", "--listen", "127.0.0.1:0", "--templates", m.Path("~/templates")).Exits(125).Says("podman pull localhost/tiny:1")
	m.In(m.Elsewhere).Outside(`mkdir etc bin && echo tiny >etc/release && cp /bin/sh /bin/cat bin &&
		cp --parents $(ldd /bin/sh /bin/cat | grep -o '[[:space:]]/[^ ]*') . && tar c . | podman import - localhost/tiny:1`).OK()
	m.Write("~/templates/tiny-gvisor.json", `{"boundary": "gvisor", "image": "localhost/tiny:1"}`)
	s := served.Start(t, m, "--templates", m.Path("~/templates"))
	m.Write("file", "sent\n")
	for _, name := range []string{"tiny", "tiny-gvisor"} {
		clientOf(m, s.URL).With("PADDOCK_TEMPLATE=" + name).Exec(remotely(`cat file /etc/release; test ! -e /usr/bin/git`)...).OK().Is("sent\ntiny")
	}
}
