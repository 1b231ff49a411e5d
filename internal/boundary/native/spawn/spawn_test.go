//go:build linux

package spawn

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"paddock/internal/guest"
	"paddock/internal/userenv"
)

func TestWhatIsSpeltOutHereIsRight(t *testing.T) {
	if guestName != guest.Name || insideVar != userenv.InsideVar {
		t.Errorf("%q and %q should be %q and %q", guestName, insideVar, guest.Name, userenv.InsideVar)
	}
	if slackVar != guest.SlackVar {
		t.Errorf("%q should be %q", slackVar, guest.SlackVar)
	}
	got := append(capabilities(false), sysCloseRange, closeRangeCloexec)
	want := []uintptr{
		unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_NET_RAW, unix.CAP_SETPCAP, unix.CAP_DAC_OVERRIDE,
		unix.CAP_FOWNER, unix.CAP_CHOWN, unix.CAP_FSETID, unix.CAP_SETUID, unix.CAP_SETGID, unix.SYS_CLOSE_RANGE, unix.CLOSE_RANGE_CLOEXEC,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %d, want %d", got, want)
	}
}

func TestItIsInitialisedEarly(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	deps := strings.Fields(string(out))
	if err != nil || !slices.Contains(deps, "syscall") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	if slices.Contains(deps, "time") {
		t.Error("an import needs package time, so nearly all other packages now come first, and each start is 2 ms slower")
	}
}

func TestWhichCommandLinesGetAGuestAhead(t *testing.T) {
	for line, want := range map[string]string{
		"paddock run claude":                  "native",
		"/usr/bin/paddock shim claude":        "native",
		"paddock run -- tool --boundary x":    "native",
		"paddock run --boundary landlock sh":  "landlock",
		"paddock run --boundary=landlock sh":  "landlock",
		"paddock run":                         "",
		"paddock exec -- run":                 "",
		"unsandboxed run claude":              "",
		"/usr/bin/not-paddock run something":  "",
		"/usr/lib/paddock/srt run something":  "",
		"/usr/bin/paddockd run anything else": "",
	} {
		if got := boundaryOf(strings.Fields(line)); got != want {
			t.Errorf("%s: got %q", line, got)
		}
	}
}
