package journal

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"paddock/internal/fault"
)

func smallStore(t *testing.T) Store {
	return Store{Dir: t.TempDir(), PartSize: 4 << 10, TotalSize: 1 << 20, Logs: 100}
}

func must[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func record(t *testing.T, w *Writer, events ...Event) {
	t.Helper()
	for _, event := range events {
		if err := w.Record(event); err != nil {
			t.Fatal(err)
		}
	}
}

func latest(t *testing.T, s Store) (Log, []Event) {
	t.Helper()
	logs := must[[]Log](t)(s.List())
	var events []Event
	log := logs[len(logs)-1]
	if err := log.Read(func(e Event) error { events = append(events, e); return nil }); err != nil {
		t.Fatal(err)
	}
	return log, events
}

func TestFormatOneStillOpens(t *testing.T) {
	log, events := latest(t, Store{Dir: "testdata/v1"})
	if log.Sandbox != "my_app.v2" || len(events) != 2 || events[1].Target != "api.test:443" || events[1].Decision != Deny {
		t.Errorf("got %+v with %+v", log, events)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	s := smallStore(t)
	if err := os.WriteFile(s.Dir+"/1_p_n.0.jsonl", []byte(`{"version":2}`+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	err := must[[]Log](t)(s.List())[0].Read(func(Event) error { return nil })
	if fault.Remedy(err) != "upgrade paddock" {
		t.Errorf("got %v", err)
	}
}

func TestAFloodIsBoundedAndPushesNoProtectedEventOut(t *testing.T) {
	s := smallStore(t)
	w := must[*Writer](t)(s.Create("/p", "n"))
	defer w.Close()
	record(t, w, Event{Kind: KindStart})
	for i := range 2000 {
		record(t, w, Event{Kind: KindNetwork, Target: strconv.Itoa(i)})
		if i == 500 {
			record(t, w, Event{Kind: KindProtected, Target: ".envrc"})
		}
	}
	log, events := latest(t, s)
	kinds := map[Kind]int{}
	for _, e := range events {
		kinds[e.Kind]++
	}
	if log.Size() > 4*s.PartSize || kinds[KindStart] != 1 || kinds[KindProtected] != 1 || kinds[KindDropped] == 0 {
		t.Errorf("%d bytes hold %v", log.Size(), kinds)
	}
	if last := events[len(events)-1]; last.Target != "1999" {
		t.Errorf("the last event is %+v", last)
	}
}

func TestALineCutShortHidesNoOther(t *testing.T) {
	s := smallStore(t)
	w := must[*Writer](t)(s.Create("/p", "n"))
	defer w.Close()
	record(t, w, Event{Kind: KindStart, Target: strings.Repeat("x", 2*maxField)})
	must[int](t)(w.current.WriteString(`{"time":"20`))
	if _, events := latest(t, s); len(events) != 1 || len(events[0].Target) > maxField+len("…") {
		t.Errorf("got %+v", events)
	}
}

func TestPruneKeepsTheNewestAndTheRunning(t *testing.T) {
	s := smallStore(t)
	for _, name := range []string{"running", "old", "newer", "newest"} {
		w := must[*Writer](t)(s.Create("/p", name))
		record(t, w, Event{Kind: KindStart})
		if name == "running" {
			defer w.Close()
		} else if err := w.Close(); err != nil {
			t.Fatal(err)
		}
	}
	s.Logs = 2
	if err := s.Prune(); err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, log := range must[[]Log](t)(s.List()) {
		names = append(names, log.Sandbox)
	}
	if got := strings.Join(names, " "); got != "running newer newest" {
		t.Errorf("kept %s", got)
	}
}

func TestFollowReadsOnUntilTheRunEnds(t *testing.T) {
	s := smallStore(t)
	w := must[*Writer](t)(s.Create("/p", "n"))
	record(t, w, Event{Kind: KindStart})
	log, _ := latest(t, s)
	var kinds []Kind
	err := log.Follow(t.Context(), func(e Event) error {
		if kinds = append(kinds, e.Kind); e.Kind != KindStart {
			return nil
		}
		record(t, w, Event{Kind: KindExit})
		return w.Close()
	})
	if err != nil || len(kinds) != 2 || kinds[1] != KindExit {
		t.Errorf("got %v, %v", kinds, err)
	}
}
