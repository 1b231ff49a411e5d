// Bench measures what paddock costs, beside bubblewrap, srt and no sandbox.
// Its arguments name the rows to run; with none it runs them all.
// docs/performance.md gives the method.
package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/test/rig"
)

func main() {
	chosen, err := choose(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	rig.Main(chosen)
}

type selection []row

func choose(names []string) (selection, error) {
	if len(names) == 0 {
		return rows, nil
	}
	var chosen selection
	for _, name := range names {
		i := slices.IndexFunc(rows, func(r row) bool { return r.name == name })
		if i < 0 {
			var known []string
			for _, r := range rows {
				known = append(known, r.name)
			}
			return nil, fmt.Errorf("there is no row %q; use any of: %s", name, strings.Join(known, " "))
		}
		chosen = append(chosen, rows[i])
	}
	return chosen, nil
}

// Run measures each row. A missed target is printed; only a row that cannot be
// measured is a failure, since figures depend on what else the machine is doing.
func (s selection) Run() (code int) {
	fmt.Println(describeHardware())
	for _, r := range s {
		fmt.Printf("\n%s: %s\n", r.name, r.title)
		err := attempt(func(t rig.TB) {
			contenders := r.prepare(newLab(t))
			report(os.Stdout, r, contenders, medians(contenders, r.rounds))
		})
		if err != nil {
			fmt.Printf("  FAILED: %v\n", err)
			code = 1
		}
	}
	return code
}

func describeHardware() string {
	model := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == "model name" {
			model = strings.TrimSpace(value)
			break
		}
	}
	var system unix.Utsname
	_ = unix.Uname(&system) // cannot fail with a valid pointer
	load, _ := os.ReadFile("/proc/loadavg")
	lastMinute, _, _ := strings.Cut(string(load), " ")
	return fmt.Sprintf("%d cores of %s, Linux %s, load %s. Medians of interleaved runs, as an ordinary user.",
		runtime.NumCPU(), model, unix.ByteSliceToString(system.Release[:]), lastMinute)
}

// trial stands in for a test, so that the test rig can serve the benchmarks.
type trial struct {
	cleanups []func()
	err      error
}

func (*trial) Helper()            {}
func (t *trial) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

func (t *trial) Fatalf(format string, args ...any) {
	if t.err == nil {
		t.err = fmt.Errorf(format, args...)
	}
	runtime.Goexit()
}

// attempt runs f and then its clean-ups, and returns the first failure.
func attempt(f func(rig.TB)) error {
	t := &trial{}
	contain := func(f func()) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			f()
		}()
		<-done
	}
	contain(func() { f(t) })
	for _, cleanup := range slices.Backward(t.cleanups) {
		contain(cleanup)
	}
	return t.err
}
