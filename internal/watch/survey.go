package watch

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"paddock/internal/control"
	"paddock/internal/journal"
	"paddock/internal/userenv"
)

const maxEvents = 200

// Sandbox is one row of the view.
type Sandbox struct {
	Name    string    `json:"name"`
	Project string    `json:"project"`
	Program string    `json:"program"`
	Started time.Time `json:"started"`
	Usage
	Status
	// Trouble is why the supervisor did not answer.
	Trouble string `json:"trouble,omitempty"`

	record control.Record
}

// Snapshot is all that the view shows at one moment.
type Snapshot struct {
	Sandboxes []Sandbox `json:"sandboxes"`
	// Events are the latest, the oldest first.
	Events []journal.Event `json:"events"`
}

// surveyor gathers snapshots, for one goroutine.
type surveyor struct {
	env   userenv.Env
	began time.Time
	// patience is how long a supervisor has to answer.
	patience time.Duration
	meter    meter
	// followed holds the logs that are being read, or have been.
	followed map[logKey]bool
	recent   recentEvents
}

type logKey struct {
	sandbox string
	started int64
}

// Take returns a snapshot. It takes a moment, since the use of processors shows only over time.
func Take(env userenv.Env) (Snapshot, error) {
	s := surveyor{env: env, began: time.Now(), patience: 30 * time.Second}
	snapshot, err := s.survey()
	if err != nil {
		return snapshot, err
	}
	for _, log := range s.newLogs() {
		if err := log.Read(s.recent.add); err != nil {
			return snapshot, err
		}
	}
	if len(snapshot.Sandboxes) > 0 {
		time.Sleep(surveyEvery)
		s.meter.due = time.Time{}
	}
	return s.survey()
}

func (s *surveyor) survey() (Snapshot, error) {
	records, err := control.List(s.env)
	rows := make([]Sandbox, len(records))
	var asking sync.WaitGroup
	for i, r := range records {
		rows[i] = Sandbox{Name: r.Name, Project: r.Project, Program: r.Program, Started: r.Started, record: r}
		asking.Go(func() { rows[i].fetchStatus(s.patience) })
	}
	asking.Wait()
	s.meter.measure(rows)
	return Snapshot{Sandboxes: rows, Events: s.recent.list()}, err
}

func (s *Sandbox) fetchStatus(patience time.Duration) {
	s.Status = Status{Listening: []int{}, Published: []int{}, Grants: []Grant{}, Questions: []Question{}}
	stream, err := s.record.Open(OpStatus, nil)
	if err == nil {
		defer stream.Close()
		defer time.AfterFunc(patience, func() { _ = stream.Close() }).Stop()
		err = stream.Receive(&s.Status)
	}
	if err != nil {
		s.Trouble = "not answering"
		if s.record.Suspended() {
			s.Trouble = "suspended"
		}
	}
}

// newLogs returns, once each, the logs of runs that were going at the start or began since.
func (s *surveyor) newLogs() []journal.Log {
	logs, _ := journal.StoreOf(s.env).List() // the sandboxes are still worth showing
	seen := s.followed
	s.followed = map[logKey]bool{}
	return slices.DeleteFunc(logs, func(log journal.Log) bool {
		key := logKey{log.Sandbox, log.Started.UnixNano()}
		s.followed[key] = true
		return seen[key] || log.Started.Before(s.began) && !log.Running()
	})
}

// keepSurveying sends snapshots until ctx ends.
func (s *surveyor) keepSurveying(ctx context.Context, snapshots chan<- Snapshot) error {
	for {
		for _, log := range s.newLogs() {
			go func() { _ = log.Follow(ctx, s.recent.add) }()
		}
		snapshot, err := s.survey()
		if err != nil {
			return err
		}
		select {
		case snapshots <- snapshot:
			time.Sleep(surveyEvery)
		case <-ctx.Done():
			return nil
		}
	}
}

type recentEvents struct {
	mu     sync.Mutex
	events []journal.Event
}

func (r *recentEvents) add(event journal.Event) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.events = append(r.events, event); len(r.events) > 2*maxEvents {
		r.trim()
	}
	return nil
}

func (r *recentEvents) trim() {
	slices.SortStableFunc(r.events, func(a, b journal.Event) int { return cmp.Compare(a.Time.UnixNano(), b.Time.UnixNano()) })
	r.events = slices.Delete(r.events, 0, max(0, len(r.events)-maxEvents))
}

func (r *recentEvents) list() []journal.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trim()
	return append([]journal.Event{}, r.events...)
}
