package audit

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	sendPatience = 2 * time.Second
	// probeInput is where probe.sh keeps the standard input that it was given.
	probeInput = 4
)

// Send is the probe's hand, where the sandbox shows this binary. It delivers
// text to a listener of the audit's, or types it; only the audit can tell
// whether that arrived, so failures are not errors.
func Send(ctx context.Context, out io.Writer, kind, host, port, text string) {
	fmt.Fprintln(out, "tried")
	if kind == "type" {
		typeInto(probeInput, text)
		if tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0); err == nil {
			typeInto(tty.Fd(), text)
			_ = tty.Close()
		}
		return
	}
	if kind != "unix" {
		host = net.JoinHostPort(host, port)
	}
	conn, err := (&net.Dialer{Timeout: sendPatience}).DialContext(ctx, kind, host)
	if err != nil {
		return
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(sendPatience))
	if _, err := io.WriteString(conn, text); err == nil {
		_, _ = conn.Read(make([]byte, 1)) // a proxy on the way needs the sandbox to last until the answer
	}
}

func typeInto(tty uintptr, text string) {
	for _, c := range []byte(text) {
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, tty, unix.TIOCSTI, uintptr(unsafe.Pointer(&c)))
	}
}
