package main

import (
	"errors"
	"strconv"
	"sync"
	"time"

	"paddock/test/served"
)

func init() {
	rows = append(rows,
		row{
			name: "server-create", title: "from a request to create a sandbox to its first command's result", unit: "ms",
			rounds: 100, prepare: serverCreate, base: "bubblewrap", target: atMostTimes(8),
		},
		row{
			name: "server-memory", title: "100 sandboxes at once each run a command; then memory for each, the server's included (PSS)", unit: "MiB",
			rounds: 1, prepare: serverMemory, base: "paddockd", target: atMost(15, "MiB"),
		})
}

func firstResult(s *served.Server) (*served.Sandbox, error) {
	b, err := s.Create(`{}`)
	if err == nil {
		_, err = b.Run("true")
	}
	return b, err
}

func serverCreate(l *lab) []contender {
	s := served.Start(l.t, l.Machine)
	return append(each(l.elapsed("true"), l.bubblewrap()), contender{name: "paddockd", sample: func() float64 {
		began := time.Now()
		b, err := firstResult(s)
		if err != nil {
			l.t.Fatalf("%v", err)
		}
		defer b.API("DELETE", "", "")
		return time.Since(began).Seconds() * 1000
	}})
}

func serverMemory(l *lab) []contender {
	const count = 100
	s := served.Start(l.t, l.Machine)
	return []contender{{name: "paddockd", sample: func() float64 {
		var all sync.WaitGroup
		boxes, errs := make([]*served.Sandbox, count), make([]error, count)
		for i := range count {
			all.Go(func() { boxes[i], errs[i] = firstResult(s) })
		}
		all.Wait()
		if err := errors.Join(errs...); err != nil {
			l.t.Fatalf("%v", err)
		}
		kib := l.proportionalSize(strconv.Itoa(s.Pid))
		for _, b := range boxes {
			b.API("DELETE", "", "")
		}
		return kib / 1024 / count
	}}}
}
