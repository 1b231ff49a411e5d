package link

import "sync"

// tally counts work in progress. Unlike a WaitGroup it may grow during a wait.
type tally struct {
	mu      sync.Mutex
	count   int
	waiters []chan struct{}
}

// add counts one piece of work, until done is first called.
func (t *tally) add() (done func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count++
	return sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.count--
		t.wake()
	})
}

// none returns a channel that is closed when no work is left.
func (t *tally) none() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	waiter := make(chan struct{})
	t.waiters = append(t.waiters, waiter)
	t.wake()
	return waiter
}

func (t *tally) wake() {
	if t.count == 0 {
		for _, waiter := range t.waiters {
			close(waiter)
		}
		t.waiters = nil
	}
}
