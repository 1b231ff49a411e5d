package watch

import (
	"context"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"paddock/internal/control"
	"paddock/internal/fault"
	"paddock/internal/userenv"
)

const (
	surveyEvery = 200 * time.Millisecond
	// The alternate screen, with no cursor, and with no wrapping of wide characters.
	enterScreen, leaveScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"
	ctrlC, ctrlD             = "\x03", "\x04"
	bell                     = "\a"
)

// Options is what Run needs.
type Options struct {
	Env userenv.Env
	// In and Out are a terminal.
	In, Out *os.File
	// For is how long a yes "for a time" lasts.
	For time.Duration
	// Allow makes a grant, and returns what to tell the user.
	Allow func(control.Record, Lasting) (string, error)
}

// Run shows the view until the user quits.
func Run(ctx context.Context, options Options) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	presence, err := attend(options.Env)
	if err != nil {
		return fault.Wrap(err, "cannot tell the sandboxes that you are watching", "make "+options.Env.Tilde(options.Env.RunDir())+" writable")
	}
	defer presence.Close()
	before, err := term.MakeRaw(int(options.In.Fd()))
	if err != nil {
		return fault.Wrap(err, "cannot read keys from the terminal", "run `paddock watch` in the foreground")
	}
	defer func() { _ = term.Restore(int(options.In.Fd()), before) }()
	_, _ = io.WriteString(options.Out, enterScreen)
	defer func() { _, _ = io.WriteString(options.Out, leaveScreen) }()

	snapshots, failed, keys := make(chan Snapshot), make(chan error, 1), make(chan string)
	// With little patience, one stuck sandbox hides no other's question.
	s := surveyor{env: options.Env, began: time.Now(), patience: 2 * time.Second}
	go func() { failed <- s.keepSurveying(ctx, snapshots) }()
	go readKeys(ctx, options.In, keys)
	v := view{lasting: options.For}
	for drawn := ""; ; {
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return err
		case snapshot := <-snapshots:
			idle := len(v.queue) == 0
			if v.update(snapshot, time.Now()); idle && len(v.queue) > 0 {
				_, _ = io.WriteString(options.Out, bell)
			}
		case input, open := <-keys:
			if !open || strings.EqualFold(strings.TrimSpace(input), "q") || strings.ContainsAny(input, ctrlC+ctrlD) {
				return nil
			}
			if c, answers := v.press(input, time.Now()); answers {
				v.notice = options.carryOut(c)
			}
		}
		if frame := v.frame(options.Out); frame != drawn {
			drawn = frame
			_, _ = io.WriteString(options.Out, frame)
		}
	}
}

func readKeys(ctx context.Context, in io.Reader, keys chan<- string) {
	defer close(keys)
	for buf := make([]byte, 4096); ; {
		n, err := in.Read(buf)
		if err != nil {
			return
		}
		select {
		case keys <- string(buf[:n]):
		case <-ctx.Done():
			return
		}
	}
}

func (v *view) frame(out *os.File) string {
	columns, rows, err := term.GetSize(int(out.Fd()))
	if err != nil || columns < 1 || rows < 1 {
		columns, rows = 80, 24
	}
	// Erasing after a full line would take its last character, so each is erased first.
	lines := v.lines(time.Now(), rows, columns)
	if len(lines) < rows {
		lines = append(lines, "\x1b[J")
	}
	return "\x1b[H\x1b[K" + strings.Join(lines, "\r\n\x1b[K")
}

// carryOut returns what to tell the user.
func (o Options) carryOut(c choice) string {
	var notice string
	var err error
	if c.lasting != nil {
		notice, err = o.Allow(c.from, *c.lasting)
	} else {
		var open bool
		err = c.from.Call(OpAnswer, Answer{ID: c.ID, Allow: c.allow}, &open)
		switch {
		case !open:
			notice = "too late for " + c.target()
		case c.allow:
			notice = "allowed " + c.target() + " once"
		default:
			notice = "refused " + c.target()
		}
	}
	if err != nil {
		return err.Error()
	}
	return notice
}
