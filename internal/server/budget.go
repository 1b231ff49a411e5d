package server

import (
	"io"
	"net/http"
	"sync"
)

const (
	// freeBytes is what any request may hold. Beyond it, all of a team's requests
	// share teamBytes, so that slow clients cost a bounded amount, and only their own team.
	freeBytes = 64 << 10
	teamBytes = 128 << 20
)

// budgets has the bytes of bodies and answers that each team's requests hold.
type budgets struct {
	mu   sync.Mutex
	used map[string]int
}

// account is what one request holds.
type account struct {
	*budgets
	team string
	held int
}

// hold says that the request now holds size bytes, in place of what it did.
func (a *account) hold(size int) error {
	size = max(0, size-freeBytes)
	a.mu.Lock()
	defer a.mu.Unlock()
	used := a.used[a.team] + size - a.held
	if size > a.held && used > teamBytes {
		return refuse(exhausted, "the team's requests in progress hold %d MiB already; try again when some have finished", teamBytes>>20)
	}
	if a.used[a.team], a.held = used, size; used == 0 {
		delete(a.used, a.team)
	}
	return nil
}

func accountOf(w http.ResponseWriter) *account {
	if own, ok := w.(*response); ok {
		return &own.account
	}
	return &account{budgets: &budgets{used: map[string]int{}}}
}

// readHeld reads up to limit bytes. Room is taken as they come, and not for a length that is only claimed.
func readHeld(w http.ResponseWriter, from io.Reader, limit int) ([]byte, error) {
	data := make([]byte, 0, min(limit, 512))
	for len(data) < limit {
		if len(data) == cap(data) {
			room := min(limit, 2*len(data))
			// What it is decoded to takes as much again.
			if err := accountOf(w).hold(2 * room); err != nil {
				w.Header().Set("Connection", "close") // or the answer would wait for the rest
				return nil, err
			}
			data = append(make([]byte, 0, room), data...)
		}
		n, err := from.Read(data[len(data):cap(data)])
		if data = data[:len(data)+n]; err == io.EOF {
			break
		} else if err != nil {
			return nil, refuse(invalid, "the body was cut short: %v", err)
		}
	}
	return data, nil
}
