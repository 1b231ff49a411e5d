//go:build rigs

// Package week lives through a new user's first week on one machine, with real
// tools. Hosted services are stand-ins that check credentials and signatures.
package week

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"paddock/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// week is what the days share. The project is a repository from the first day on.
type week struct {
	*rig.Machine
	// credentials has each real value by what it is.
	credentials map[string]string
}

// day is one moment of the week. What it starts with w lasts to the week's end.
type day struct {
	order int
	name  string
	live  func(t *testing.T, w *week)
}

// days are added by the files that hold them.
var days []day

// real marks a value that must never be found inside, and returns it.
func (w *week) real(what, value string) string {
	w.credentials[what] = value
	return value
}

func TestWeek(t *testing.T) {
	w := &week{Machine: rig.New(t), credentials: map[string]string{}}
	w.UseRigs("node")
	w.Write("README.md", "# app\n")
	w.Repo(".")
	slices.SortStableFunc(days, func(a, b day) int { return cmp.Compare(a.order, b.order) })
	for _, day := range days {
		// Not subtests: a day's servers would end with it.
		t.Log(day.name)
		day.live(t, w)
	}
	w.searchInside(t)
}

// searchInside reads all that a sandbox can, but for the system's programs.
func (w *week) searchInside(t *testing.T) {
	const control = "a-value-that-is-meant-to-be-found"
	w.Write("control.txt", control)
	w.credentials["the control"] = control
	var patterns strings.Builder
	for _, value := range w.credentials {
		fmt.Fprintf(&patterns, "%s\n%s\n", value, base64.RawStdEncoding.EncodeToString([]byte(value[:len(value)/3*3])))
	}
	// The patterns come by a pipe, so that they are in no file and no command line.
	const search = `{
		env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; git config --list; git cat-file --batch-all-objects --batch
		find "$HOME" /etc /run /tmp /var/tmp /dev/shm -type f -readable -exec cat {} +
	} 2>/dev/null 3<&- </dev/null | grep -aoFf /dev/fd/3`
	for _, profile := range []string{"none", "claude"} {
		found := w.Stdin(patterns.String()).Inside("exec 3<&0; "+search, "--profile", profile).OK().Prints(control).Stdout
		for what, value := range w.credentials {
			if value != control && strings.Contains(found, value) {
				t.Errorf("%s is inside a sandbox with the profile %s", what, profile)
			}
		}
		for line := range strings.Lines(found) {
			if strings.TrimSpace(line) != control {
				t.Fatalf("found inside: %s", line)
			}
		}
	}
}
