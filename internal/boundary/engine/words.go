//go:build linux

package engine

import (
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"paddock/internal/fault"
)

const (
	keptBytes = 2000
	keptLines = 6
	// lastPatience is for output that is still in the pipe when the engine has ended.
	lastPatience = time.Second
)

// lastWords keeps the end of an engine's output, which its guest can write to.
type lastWords struct {
	ended chan struct{}

	mu         sync.Mutex
	unsafeText []byte
}

func listenTo(output *os.File) *lastWords {
	w := &lastWords{ended: make(chan struct{})}
	go func() {
		defer close(w.ended)
		defer output.Close()
		_, _ = io.Copy(w, output) // what was read until then is all there is to tell
	}()
	return w
}

func (w *lastWords) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unsafeText = append(w.unsafeText, p...)
	w.unsafeText = w.unsafeText[max(0, len(w.unsafeText)-keptBytes):]
	return len(p), nil
}

func (w *lastWords) String() string {
	select {
	case <-w.ended:
	case <-time.After(lastPatience):
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	lines := strings.FieldsFunc(string(w.unsafeText), func(r rune) bool { return r == '\n' || r == '\r' })
	return fault.Escape(strings.Join(lines[max(0, len(lines)-keptLines):], " | "))
}
