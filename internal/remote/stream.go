package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"paddock/internal/remote/parcel"
)

const (
	// keepalive is how often the server is asked to speak, and silence how long it may fail to.
	keepalive = 10 * time.Second
	silence   = 6 * keepalive
	// maxInput fits in one request, in base64.
	maxInput = 2 << 20
)

// event is one message about a process.
type event struct {
	Start *struct{}
	Data  struct{ Stdout, Stderr, Pty []byte }
	End   *struct {
		ExitCode int
		Status   string
	}
}

// process is a command in a box. Its tag names it even before it has an id.
type process struct {
	*box
	tag string
}

func (b *box) newProcess() process { return process{b, rand.Text()} }

// steer calls a method that is about the process.
func (p process) steer(ctx context.Context, method string, request object) error {
	request["process"] = object{"tag": p.tag}
	return p.call(ctx, http.MethodPost, "/process.Process/"+method, request, nil, p.headers()...)
}

// starting returns the request that runs the helper.
func (p process) starting(dir string, env map[string]string, args ...string) object {
	return object{"tag": p.tag, "process": object{"cmd": parcel.Helper, "args": append([]string{parcel.Protocol}, args...), "cwd": dir, "envs": env}}
}

// follow calls Start or Connect, and hands each event to hear until the last. It
// returns the exit code.
func (p process) follow(ctx context.Context, method string, request object, hear func(event) error) (int, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(silence, func() { cancel(errors.New("the server has fallen silent")) })
	defer watchdog.Stop()
	data, _ := json.Marshal(request)                                                      // maps of plain values
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(data))), data...) //nolint:gosec // arguments are far smaller
	body, err := p.open(ctx, http.MethodPost, "/process.Process/"+method, frame,
		p.headers("Content-Type", "application/connect+json", "Keepalive-Ping-Interval", strconv.Itoa(int(keepalive.Seconds())))...)
	if err != nil {
		return 0, cmp.Or(context.Cause(ctx), err)
	}
	defer body.Close()
	for {
		e, err := nextEvent(body)
		if err != nil {
			return 0, cmp.Or(context.Cause(ctx), err)
		}
		// A slow reader of the output is not the server's silence.
		watchdog.Stop()
		switch err := hear(e); {
		case err != nil:
			return 0, err
		case e.End != nil && (e.End.ExitCode < 0 || e.End.ExitCode > 255):
			return 0, &refusal{"ended", e.End.Status}
		case e.End != nil:
			return e.End.ExitCode, nil
		}
		watchdog.Reset(silence)
	}
}

func nextEvent(unsafeStream io.Reader) (event, error) {
	var message struct {
		Event event
		Error json.RawMessage
	}
	var head [5]byte
	if _, err := io.ReadFull(unsafeStream, head[:]); err != nil {
		return event{}, fmt.Errorf("the connection dropped: %w", err)
	}
	size := binary.BigEndian.Uint32(head[1:])
	if size > maxAnswer {
		return event{}, fmt.Errorf("the server sent a frame of %d bytes", size)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(unsafeStream, data); err != nil {
		return event{}, fmt.Errorf("the connection dropped: %w", err)
	}
	if err := json.Unmarshal(data, &message); err != nil || head[0] == 0 {
		return message.Event, err
	}
	return event{}, cmp.Or(refusalIn(message.Error), errors.New("the stream ended before the command"))
}

// feed sends all of input to the process's stdin, and closes that. With whole it
// waits for full requests, which is quicker for bulk.
func (p process) feed(ctx context.Context, input io.Reader, whole bool) error {
	least := 1
	if whole {
		least = maxInput
	}
	for buffer := make([]byte, maxInput); ; {
		n, readErr := io.ReadAtLeast(input, buffer, least)
		if n > 0 {
			if err := p.steer(ctx, "SendInput", object{"input": object{"stdin": buffer[:n]}}); err != nil {
				return err
			}
		}
		if readErr == io.EOF || readErr == io.ErrUnexpectedEOF {
			return p.steer(ctx, "CloseStdin", object{})
		} else if readErr != nil {
			return readErr
		}
	}
}

// exchange runs the helper from input to output.
func (b *box) exchange(ctx context.Context, input io.Reader, output io.Writer, args ...string) error {
	const maxSaid = 1000
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	p, started := b.newProcess(), false
	var said []byte
	code, err := p.follow(ctx, "Start", p.starting("/", nil, args...), func(e event) (err error) {
		if e.Start != nil && !started {
			started = true
			go func() {
				// If it has stopped reading, its last words say why.
				if err := p.feed(ctx, input, true); err != nil && !refused(err, "not_found", "failed_precondition") {
					cancel(err)
				}
			}()
		}
		said = append(said, e.Data.Stderr[:min(len(e.Data.Stderr), maxSaid-len(said))]...)
		if len(e.Data.Stdout) > 0 {
			_, err = output.Write(e.Data.Stdout)
		}
		return err
	})
	if err == nil && code != 0 {
		return &refusal{"failed", strings.TrimPrefix(strings.TrimSpace(string(said)), "paddockd: ")}
	}
	return err
}
