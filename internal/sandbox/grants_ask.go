package sandbox

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"paddock/internal/policy"
	"paddock/internal/watch"
)

const (
	answerWait   = 30 * time.Second
	maxQuestions = 8
)

// questions are the connections that wait for the user. They are put only in
// `paddock watch`: in the agent's terminal, the agent could fake one.
type questions struct {
	mu       sync.Mutex
	open     []*question
	asked    int
	watchers int
}

// question is shared by all connections to one host and port.
type question struct {
	watch.Question
	timer *time.Timer
	// outcome may be read once settled is closed.
	settled chan struct{}
	outcome policy.Decision
}

// ask waits for the user's word on a host that the policy leaves to them.
func (s *Sandbox) ask(ctx context.Context, host string, port int) policy.Decision {
	q, refusal := s.grants.questions.put(host, port)
	if q != nil {
		// A grant may have come, and looked for questions, just before this one.
		s.settleGranted()
		select {
		case <-q.settled:
			refusal = q.outcome
		case <-ctx.Done():
		case <-s.ctx.Done():
		}
	}
	if !refusal.Allow {
		refusal.Remedy = s.Policy().DecideHost(host, port).Remedy
	}
	return refusal
}

// put returns the question for a connection, and the refusal that it gets unless that is answered.
func (qs *questions) put(host string, port int) (*question, policy.Decision) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	ended := policy.Decision{Rule: "it ended before an answer came"}
	if i := slices.IndexFunc(qs.open, func(q *question) bool { return q.Host == host && q.Port == port }); i >= 0 {
		return qs.open[i], ended
	}
	switch {
	case qs.watchers == 0:
		return nil, policy.Decision{Rule: "it is unlisted, and no `paddock watch` is open to ask in"}
	case len(qs.open) >= maxQuestions:
		return nil, policy.Decision{Rule: "it is unlisted, and " + strconv.Itoa(maxQuestions) + " questions are waiting already"}
	}
	qs.asked++
	q := &question{settled: make(chan struct{})}
	q.Question = watch.Question{ID: qs.asked, Host: host, Port: port, Deadline: time.Now().Add(answerWait)}
	q.timer = time.AfterFunc(answerWait, func() {
		qs.settle(q.ID, policy.Decision{Rule: "it is unlisted, and nobody answered in " + answerWait.String()})
	})
	qs.open = append(qs.open, q)
	return q, ended
}

// settle ends a question, and reports whether it was still open.
func (qs *questions) settle(id int, outcome policy.Decision) bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	i := slices.IndexFunc(qs.open, func(q *question) bool { return q.ID == id })
	if i < 0 {
		return false
	}
	q := qs.open[i]
	qs.open = slices.Delete(qs.open, i, i+1)
	q.timer.Stop()
	q.outcome = outcome
	close(q.settled)
	return true
}

func (qs *questions) list() []watch.Question {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	list := make([]watch.Question, len(qs.open))
	for i, q := range qs.open {
		list[i] = q.Question
	}
	return list
}

// attend counts a watcher who can answer. When the last leaves, so do the questions.
func (qs *questions) attend() (leave func()) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.watchers++
	return func() {
		qs.mu.Lock()
		qs.watchers--
		var abandoned []*question
		if qs.watchers == 0 {
			abandoned = slices.Clone(qs.open)
		}
		qs.mu.Unlock()
		for _, q := range abandoned {
			qs.settle(q.ID, policy.Decision{Rule: "it is unlisted, and `paddock watch` closed without an answer"})
		}
	}
}

// settleGranted answers the questions that a grant has made needless.
func (s *Sandbox) settleGranted() {
	for _, q := range s.grants.questions.list() {
		if decision := s.Policy().DecideHost(q.Host, q.Port); !decision.Ask {
			s.grants.questions.settle(q.ID, decision)
		}
	}
}
