package terminal

import (
	"bytes"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/wire"
)

func TestDisplayFollowsSwitches(t *testing.T) {
	tests := []struct {
		name, output string
		alternate    bool
		undo         string
	}{
		{"plain text flips nothing", "hello \x1b[31mred\x1b[0m", false, ""},
		{"the alternate screen is taken", "a\x1b[?1049hb", true, "\x1b[?1049l"},
		{"and given back", "\x1b[?1049h\x1b[?1049l", false, ""},
		{"several switches share a sequence", "\x1b[?1000;1006h", false, "\x1b[?1000l\x1b[?1006l"},
		{"the cursor is normally on", "\x1b[?25l", false, "\x1b[?25h"},
		{"a longer number is another switch", "\x1b[?10490h", false, ""},
		{"an escape starts afresh", "\x1b[?10\x1b[?47h", true, "\x1b[?47l"},
		{"an endless sequence is dropped", "\x1b[?" + strings.Repeat("1;", 999) + "1049h", false, ""},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			for _, size := range []int{1, 3, len(tt.output)} {
				var d display
				for output := bytes.NewBufferString(tt.output); output.Len() > 0; {
					d.scan(output.Next(size))
				}
				if d.alternate() != tt.alternate || string(d.undo()) != tt.undo {
					t.Errorf("in pieces of %d: alternate %v and undo %q, want %v and %q", size, d.alternate(), d.undo(), tt.alternate, tt.undo)
				}
			}
		})
	}
}

func openPair(t *testing.T) (master, slave *os.File) {
	t.Helper()
	master, slave, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = master.Close(), slave.Close() })
	return master, slave
}

func TestEchoOfIsWhatTheKernelShows(t *testing.T) {
	master, slave := openPair(t)
	line := []byte("tab\t é \x01 \x1b[A\n")
	if _, err := master.Write(line); err != nil {
		t.Fatal(err)
	}
	var shown []byte
	for buffer := make([]byte, 99); !bytes.HasSuffix(shown, []byte("\n")); {
		n, err := master.Read(buffer)
		if err != nil {
			t.Fatal(err)
		}
		shown = append(shown, buffer[:n]...)
	}
	if want := echoOf(line, modesOf(int(slave.Fd()))); !bytes.Equal(shown, want) {
		t.Errorf("the kernel shows %q, not %q", shown, want)
	}
}

func TestEchoesAreCut(t *testing.T) {
	tests := []struct{ name, pieces, shown string }{
		{"each is cut once", "ab\nab\ncd\ncd\n", "ab\ncd\n"},
		{"other output may come first", "..|..ab\n|cd\n", "...."},
		{"one may come in pieces", "a|b\ncd|\n!", "!"},
		{"they are given up on if they do not come", strings.Repeat(".|", maxMisses) + "ab\n", strings.Repeat(".", maxMisses) + "ab\n"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			e := echoes{due: [][]byte{[]byte("ab\n"), []byte("cd\n")}}
			var shown []byte
			for piece := range strings.SplitSeq(tt.pieces, "|") {
				shown = append(shown, e.cut([]byte(piece))...)
			}
			if string(shown) != tt.shown {
				t.Errorf("shown %q, want %q", shown, tt.shown)
			}
		})
	}
}

func TestHasReaderSeesOnlyABlockedRead(t *testing.T) {
	master, slave := openPair(t)
	probe, err := openSlave(master)
	if err != nil {
		t.Fatal(err)
	}
	defer probe.Close()
	r := &relay{slave: probe}
	if r.hasReader() {
		t.Error("an idle terminal has a reader")
	}
	read := make(chan error)
	go func() {
		_, err := unix.Read(int(slave.Fd()), make([]byte, 9))
		read <- err
	}()
	for deadline := time.Now().Add(time.Minute); !r.hasReader(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the reader was never seen")
		}
	}
	if _, err := master.WriteString("\n"); err != nil {
		t.Fatal(err)
	}
	if err := <-read; err != nil || r.hasReader() {
		t.Errorf("after the read: error %v, reader %v", err, r.hasReader())
	}
}

func TestStartFailureHasAShellsCode(t *testing.T) {
	tests := []struct {
		name  string
		stage wire.Stage
		errno syscall.Errno
		code  int
	}{
		{"not in PATH", wire.StageLookup, unix.ENOENT, 127},
		{"no interpreter", wire.StageExec, unix.ENOENT, 127},
		{"not executable", wire.StageLookup, unix.EACCES, 126},
		{"not a program", wire.StageExec, unix.ENOEXEC, 126},
		{"a missing folder is not the command's fault", wire.StageFolder, unix.ENOENT, 125},
		{"nor is a failed fork", wire.StageSetup, unix.EAGAIN, 125},
		{"a made-up stage is paddock's failure", 99, 0, 125},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			err := startFailure(wire.Report{Stage: tt.stage, Errno: tt.errno}, &Options{Argv: []string{"no-such-program"}})
			if fault.Code(err) != tt.code {
				t.Errorf("%v has code %d, want %d", err, fault.Code(err), tt.code)
			}
		})
	}
}
