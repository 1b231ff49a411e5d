package journal

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"
)

// version is that of the format which is written.
const version = 1

// header is the first line of each part.
type header struct {
	Version int `json:"version"`
}

const (
	// maxField bounds text that may come from inside.
	maxField = 1024
	// maxCarried bounds the rare events that are kept when their part is dropped.
	maxCarried = 256
	// pruneEvery is how many starts share the cost of one look at all logs.
	pruneEvery = 16
)

// Writer writes one run's log. Each event is one write, so a kill loses none
// that was recorded.
//
// It keeps the first part and the two latest. Events other than traffic are
// carried over from a part that is dropped, so a flood cannot push them out.
type Writer struct {
	store   Store
	stem    string
	sandbox string

	mu sync.Mutex
	// first stays open and locked, to show that the run is alive.
	first, current *os.File
	part           int
	size           int64
	events         int
	rare           [2][][]byte // those of the part before, and of the current one
}

var errWriting = errors.New("the log is being written")

func tryShare(f *os.File) error {
	err := syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return errWriting
	}
	return err
}

// Create starts the log of a run.
func (s Store) Create(project, sandbox string) (*Writer, error) {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return nil, err
	}
	now := time.Now()
	w := &Writer{store: s, stem: s.stem(now, project, sandbox), sandbox: sandbox}
	if err := w.open(); err != nil {
		return nil, err
	}
	w.first = w.current
	if err := syscall.Flock(int(w.first.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	if now.UnixMicro()%pruneEvery == 0 {
		go s.Prune() //nolint:errcheck // a later start tries again
	}
	return w, nil
}

func (w *Writer) open() error {
	f, err := os.OpenFile(partPath(w.stem, w.part), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	w.current, w.size = f, 0
	return w.write(line(header{Version: version}))
}

func line(value any) []byte {
	data, _ := json.Marshal(value) // strings, numbers and a time always encode
	return append(data, '\n')
}

func (w *Writer) write(data []byte) error {
	n, err := w.current.Write(data)
	if err != nil && n > 0 {
		// Half a line would spoil the next one too.
		return errors.Join(err, w.current.Truncate(w.size))
	}
	w.size += int64(n)
	return err
}

// Record adds an event. Any goroutine may call it, also after Close.
func (w *Writer) Record(event Event) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current == nil {
		return nil
	}
	if w.size >= w.store.PartSize {
		if err := w.rotate(); err != nil {
			return err
		}
	}
	data := w.encode(event)
	if w.part > 0 && (event.Kind == KindProtected || event.Kind == KindGrant || event.Kind == KindLimit) {
		w.carry(data)
	}
	w.events++
	return w.write(data)
}

func (w *Writer) encode(event Event) []byte {
	event.Time, event.Sandbox = time.Now().UTC(), w.sandbox
	for _, field := range []*string{&event.Target, &event.Rule, &event.Detail} {
		if len(*field) > maxField {
			*field = strings.ToValidUTF8((*field)[:maxField], "") + "…"
		}
	}
	return line(event)
}

func (w *Writer) carry(data []byte) {
	if len(w.rare[1]) < maxCarried {
		w.rare[1] = append(w.rare[1], data)
	}
}

func (w *Writer) rotate() error {
	full := w.current
	w.part++
	if err := w.open(); w.current == full {
		w.part--
		return err
	}
	var err error
	if full != w.first {
		err = full.Close()
	}
	orphans := w.rare[0]
	w.rare = [2][][]byte{w.rare[1], nil}
	if dropped := w.part - 2; dropped > 0 {
		for _, data := range orphans {
			w.carry(data)
			err = errors.Join(err, w.write(data))
		}
		note := Event{Kind: KindDropped, Decision: Deny, Target: "log", Rule: "the log is full, so older traffic was dropped"}
		err = errors.Join(err, w.write(w.encode(note)), os.Remove(partPath(w.stem, dropped)))
	}
	return errors.Join(err, w.store.Prune())
}

// Close ends the log. One with no event, as after a start that failed, is removed.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	var err error
	if w.events == 0 {
		err = os.Remove(w.first.Name())
	}
	if w.current != w.first {
		err = errors.Join(err, w.current.Close())
	}
	w.current = nil
	return errors.Join(err, w.first.Close())
}
