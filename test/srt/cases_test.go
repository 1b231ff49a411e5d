// Package srt_test holds the stand-in for srt to one table of cases. Under the
// build tag "rigs", the real srt is held to the same table.
package srt_test

import (
	"cmp"
	"fmt"
	"os"
	"testing"

	"paddock/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// settings returns a whole settings object. Each argument is the inside of a list or an object.
type settings struct{ allowed, denied, denyRead, allowRead, allowWrite, denyWrite, more string }

func (s settings) String() string {
	return fmt.Sprintf(`{"network": {"allowedDomains": [%s], "deniedDomains": [%s]}, `+
		`"filesystem": {"denyRead": [%s], "allowRead": [%s], "allowWrite": [%s], "denyWrite": [%s]}%s}`,
		s.allowed, s.denied, s.denyRead, s.allowRead, s.allowWrite, s.denyWrite, s.more)
}

// try prints whether each of its arguments, a command, works.
const try = `for c; do if sh -c "$c" >/dev/null 2>&1; then printf y; else printf n; fi; done`

// Each line is run by bash outside, with the settings in ~/.srt-settings.json.
var cases = []struct {
	name     string
	settings *settings
	line     string
	want     string
}{
	{"exit codes", nil, `for c in 'exit 7' nowhere 'kill -KILL $$'; do srt -c "$c"; echo -n "$? "; done`, "7 127 137"},
	{"its own failures exit 1", nil, `: > empty; echo '{}' > bare; echo '{' > broken
		for a in '' '-s missing true' '-s empty true' '-s bare true' '-s broken true' '--control-fd 9 true' '--control-fd 1 true'; do srt $a; echo -n $?; done`, "1111111"},
	{"words are quoted for bash", nil, `srt A=1 printenv A; srt echo '$A' '~' 'a  b'; srt 'echo hi'; echo $?`, "1\n$A ~ a  b\n127"},
	{"options count anywhere before --", nil, `srt echo --version; srt echo -c 'echo line' no; srt -- echo -c x`, "0.0.84\nline\n-c x"},
	{"input and variables pass", nil, `echo in | SOME_API_KEY=k srt -c 'cat; echo $SOME_API_KEY $SANDBOX_RUNTIME $TMPDIR'`, "in\nk 1 /tmp/claude"},
	{"by default all is readable, nothing writable, no host allowed", nil,
		`srt ./try 'cat ~/.ssh/key' 'cat .env' 'touch new' 'touch ~/new' 'touch /tmp/new' 'echo > /dev/null' 'curl -f https://api.test' 'curl -f https://github.com'`, "yynnnynn"},
	{"it starts in home and in /", nil, `cd; srt pwd | grep -c "^$HOME$"; cd /; srt pwd`, "1\n/"},
	{"denyWrite beats allowWrite", &settings{allowWrite: `".", "keep/sub"`, denyWrite: `"keep"`},
		`srt ./try 'touch new' 'touch keep/new' 'touch keep/sub/new' 'touch ~/new'; ls new`, "ynnnnew"},
	{"only a part of the start folder is writable", &settings{allowWrite: `"./keep/**"`}, `srt ./try 'touch keep/new' 'touch new'`, "yn"},
	{"start-up files and hooks are never writable", &settings{allowWrite: `"."`},
		`git init -q; touch .bashrc keep/.gitmodules; srt ./try 'echo >> .bashrc' 'echo >> keep/.gitmodules' 'touch .git/hooks/x' 'echo >> .git/config' 'git add keep'`, "nnnny"},
	{"allowRead opens a part of a denied folder", &settings{denyRead: `"~"`, allowRead: `"."`},
		`srt ./try 'cat ~/.ssh/key' 'cat .env' 'touch new'`, "nyn"},
	{"a glob hides files", &settings{denyRead: `"**/*.pem"`}, `echo x > keep/a.pem; srt ./try 'grep x keep/a.pem' 'cat .env'`, "ny"},
	{"denied hosts beat allowed ones", &settings{allowed: `"API.test", "*.wild.test"`, denied: `"no.wild.test"`},
		`srt ./try 'curl -f https://'{api.test,a.wild.test,no.wild.test,wild.test,github.com}`, "yynnn"},
	{"a denied credential is absent", &settings{more: `, "credentials": {"envVars": [{"name": "K", "mode": "deny"}], "files": [{"path": "~/.ssh", "mode": "deny"}]}`},
		`K=1 L=1 srt ./try 'printenv K' 'printenv L' 'cat ~/.ssh/key'`, "nyn"},
	{"a wildcard of one label is invalid", &settings{allowed: `"*.test"`}, `srt true; echo $?`, "1"},
}

// newMachine has the files and hosts that the cases use, and an srt.
func newMachine(t *testing.T, install func(*rig.Machine)) *rig.Machine {
	m := rig.New(t)
	m.Script("try", try)
	install(m)
	m.Write("~/.ssh/key", "key")
	m.Write(".env", "A=1")
	m.Write("keep/sub/file", "")
	for _, host := range []string{"api.test", "a.wild.test", "no.wild.test", "wild.test", "github.com"} {
		m.World.HTTPS(host, rig.Text("hello"))
	}
	return m
}

func runCases(t *testing.T, install func(*rig.Machine)) {
	for _, tt := range cases {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t, install)
			if tt.settings != nil {
				m.Write("~/.srt-settings.json", tt.settings.String())
			}
			m.Exec("bash", "-c", tt.line).Is(tt.want)
		})
	}
	t.Run("the control descriptor changes the hosts", func(t *testing.T) {
		t.Parallel()
		checkControl(t, newMachine(t, install))
	})
}

func checkControl(t *testing.T, m *rig.Machine) {
	read, write, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = cmp.Or(read.Close(), write.Close()) }()
	send := func(line any) {
		if _, err := fmt.Fprintln(write, line); err != nil {
			t.Fatal(err)
		}
	}
	cmd := m.Command("srt", "--control-fd", "3", "-c", `get() { curl -sf https://api.test >/dev/null; }
		get || echo "refused, with $(wc -c <&3) bytes at 3"
		until get; do sleep 0.05; done; echo allowed
		while get; do sleep 0.05; done; echo "refused again"`)
	cmd.ExtraFiles = []*os.File{read}
	p := m.StartCommand(cmd)
	p.Expect("refused, with 0 bytes at 3")
	send("\nnot json")
	p.Expect("Invalid config on control fd 3")
	send(settings{allowed: `"api.test"`})
	p.Expect("allowed")
	send(settings{})
	p.Wait().OK().Prints("refused again")
}
