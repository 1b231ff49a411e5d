//go:build linux

package container

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/link"
)

const (
	// endPatience is how long an engine has to clear a container away by itself.
	endPatience = 10 * time.Second
	maxSaid     = 4 << 10
)

// client is the engine's command that runs the container, and ends with it.
type client struct {
	stream io.ReadWriteCloser
	stop   context.CancelFunc
	// ended is closed once failure and stderr are final.
	ended   chan struct{}
	failure error
	stderr  tail
}

func (e engine) start(args []string) (*client, error) {
	// Whatever paddock's caller left open must not reach the engine.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return nil, err
	}
	stdin, inward, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	outward, stdout, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, inward.Close())
	}
	defer stdout.Close()
	ctx, stop := context.WithCancel(context.Background())
	c := &client{stream: link.Join(draining{outward}, inward), stop: stop, ended: make(chan struct{})}
	cmd := e.command(ctx, args)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &c.stderr
	if err := cmd.Start(); err != nil {
		stop()
		return nil, errors.Join(err, c.stream.Close())
	}
	go func() {
		defer close(c.ended)
		c.failure = cmd.Wait()
	}()
	return c, nil
}

// draining goes on reading after its Close: a broken pipe would end the client
// before it has removed the container.
type draining struct{ *os.File }

func (d draining) Close() error {
	raw, _ := d.SyscallConn() // fails only for a nil file
	_ = raw.Control(func(fd uintptr) {
		if twin, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0); err == nil {
			go func() {
				rest := os.NewFile(uintptr(twin), "stdout")
				_, _ = io.Copy(io.Discard, rest)
				_ = rest.Close()
			}()
		}
	})
	return d.File.Close()
}

// endedWell waits for the client, and reports whether it saw the container out.
func (c *client) endedWell() bool {
	select {
	case <-c.ended:
		return c.failure == nil
	case <-time.After(endPatience):
		return false
	}
}

func (c *client) kill() {
	c.stop()
	<-c.ended
}

// lackedImage reports whether the client has ended for want of the image.
func (c *client) lackedImage() bool {
	select {
	case <-c.ended:
		return mentions(c.said(), "no such image", "image not known")
	default:
		return false
	}
}

// said returns the engine's last words. Call it once the client has ended.
func (c *client) said() string { return lastWords(c.stderr) }

// chatter marks the lines that engines print whatever has gone wrong.
var chatter = []string{" run --help'", "is not a shared mount", "Resource limits are not supported"}

func lastWords(output []byte) string {
	var kept []string
	for line := range strings.Lines(string(output)) {
		if line = strings.TrimSpace(line); line != "" && !mentions(line, chatter...) {
			kept = append(kept, line)
		}
	}
	return strings.Join(kept[max(0, len(kept)-3):], "; ")
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-maxSaid):]
	return len(p), nil
}
