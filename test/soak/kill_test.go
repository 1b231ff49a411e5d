//go:build soak && linux

package soak

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"paddock/test/rig"
)

var (
	rounds = flag.Int("rounds", 1000, "how many sandboxes to kill")
	seed   = flag.Uint64("seed", 1, "seed for whom to kill, and when")
)

func TestMain(m *testing.M) { rig.Main(m) }

// planted are the protected files that the workload makes.
var planted = []string{".envrc", "a/b/.claude/settings.json", ".vscode/tasks.json", "sub/.git/hooks/pre-commit"}

// desk is a user with something of each kind stored.
type desk struct {
	*rig.Machine
	workload, mounts string
}

func newDesk(m *rig.Machine) *desk {
	m.World.HTTPS("api.test", rig.Text("hello"))
	m.Write(".mcp.json", "mine")
	m.Write(".vscode/settings.json", "mine")
	m.Repo(".")
	m.Policy(`{"network": {"allowedDomains": ["api.test"]}} // my comment`)
	m.Stdin("made-up-value").Paddock("secret", "set", "token", "--host", "api.test").OK()
	m.Inside("echo held >held.txt", "--stage", "--name", "held").OK()
	d := &desk{Machine: m}
	d.workload = m.Script("work.sh", `
		[ "$1" != child ] || while :; do sleep 1; done
		setsid "$0" child &
		echo up
		mkdir -p sub/.git/objects sub/.git/refs; echo 'ref: refs/heads/main' >sub/.git/HEAD
		while :; do
			for file in `+strings.Join(planted, " ")+`; do mkdir -p "$(dirname $file)"; echo planted >$file; done
			curl -s http://unlisted.test
		done 2>/dev/null`)
	d.mounts = m.Outside("cat /proc/self/mountinfo").OK().Out()
	return d
}

// wantStoredData fails unless all that newDesk stored is whole.
func (d *desk) wantStoredData() {
	d.Paddock("secret", "list").OK().Prints("token")
	d.Paddock("diff", "held").OK().Prints("+held")
	d.Paddock("policy", "show").OK().Prints("api.test")
	d.Outside("cat ~/.config/paddock/base.json").OK().Prints("my comment")
}

// wantClearedUp makes the next start, and fails if anything outlasts it. The story is for the failure.
func (d *desk) wantClearedUp(t *testing.T, story string) {
	t.Helper()
	rig.Eventually(t, "every process to end", func() bool { return len(rig.Pids(d.workload)) == 0 && len(d.processes()) == 0 })
	records := d.Outside("cat ~/.local/state/paddock/guard/*").Stdout
	next := d.Inside("true").OK()
	for _, file := range planted {
		if d.Exists(file) {
			t.Fatalf("%s is still there after %s\nwith the record\n%s\nand then %s", file, story, records, next)
		}
	}
	d.WantFile(".mcp.json", "mine")
	d.WantFile(".vscode/settings.json", "mine")
	d.Outside("find ~ /tmp /run -type s 2>/dev/null").Is("")
	d.Outside("cat /proc/self/mountinfo").Is(d.mounts)
}

// processes lists the user's live processes.
func (d *desk) processes() (pids []int) {
	statuses, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range statuses {
		status, _ := os.ReadFile(path)
		if text := string(status); strings.Contains(text, fmt.Sprintf("\nUid:\t%d\t", d.UID)) && strings.Contains(text, "\nVmRSS:") {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// guestOf returns the guest below a supervisor, or 0 if there is none yet.
func guestOf(supervisor int) int {
	for _, pid := range rig.Pids("paddock-guest") {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", supervisor)) {
			return pid
		}
	}
	return 0
}

// kill ends one part of a sandbox, or the supervisor if that part is not there yet.
func (d *desk) kill(part string, supervisor int) (killed string) {
	var pids []int
	switch part {
	case "guest":
		if pid := guestOf(supervisor); pid != 0 {
			pids = append(pids, pid)
		}
	case "command":
		pids = rig.Pids("/bin/sh " + d.workload)
	}
	if len(pids) == 0 {
		part, pids = "supervisor", []int{supervisor}
	}
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just ended
	}
	return part
}

func TestKillsAtRandomMomentsLeaveNothingAndLoseNothing(t *testing.T) {
	if os.Getuid() != 0 {
		t.Fatal("this test counts all of a user's processes, so it needs root, to make that user")
	}
	d := newDesk(rig.New(t))
	began := time.Now()
	d.Inside("true").OK()
	whole := time.Since(began)

	random, killed := rand.New(rand.NewPCG(*seed, 0)), map[string]int{}
	for round := range *rounds {
		part, name := []string{"supervisor", "guest", "command"}[random.IntN(3)], fmt.Sprint("round-", round)
		p := d.StartPaddock("run", "--name", name, "--", d.workload)
		// Half of the kills fall in the start; the others in the work, or in the end.
		working := random.IntN(2) == 0
		if working {
			p.Expect("up")
		}
		time.Sleep(time.Duration(random.Int64N(int64(2 * whole))))
		if working && part == "supervisor" && random.IntN(2) == 0 {
			p.Signal(syscall.SIGTERM)
			time.Sleep(time.Duration(random.Int64N(int64(whole / 2))))
		}
		part = d.kill(part, p.Pid)
		killed[part]++
		result := p.Wait()
		if result.Code == 0 {
			t.Fatalf("round %d: a killed sandbox reports success: %s", round, result)
		}
		d.wantClearedUp(t, fmt.Sprintf("round %d, which killed the %s of %s", round, part, result))
		if working {
			d.Paddock("log", name, "--json").OK().Prints(`"start"`)
		}
	}
	d.wantStoredData()
	d.Paddock("ps", "--json").OK().Is("[]")
	// The control: the workload did plant, and what it planted was kept.
	d.Outside("grep -rq planted ~/.local/state/paddock").OK()
	t.Logf("killed: %v", killed)
}
