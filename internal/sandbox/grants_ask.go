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
	answerWait      = 30 * time.Second
	maxQuestions    = 8
	attendanceEvery = 500 * time.Millisecond
)

// questions are the connections that wait for the user. They are put only in
// `paddock watch`: in the agent's terminal, the agent could fake one.
type questions struct {
	mu    sync.Mutex
	open  []*question
	asked int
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
	decision := s.awaitAnswer(ctx, host, port)
	if !decision.Allow {
		decision.Remedy = s.Policy().DecideHost(host, port).Remedy
	}
	return decision
}

func (s *Sandbox) awaitAnswer(ctx context.Context, host string, port int) policy.Decision {
	unlisted := func(and string) policy.Decision { return policy.Decision{Rule: "it is unlisted, and " + and} }
	if !watch.Attended(s.Env) {
		return unlisted("no `paddock watch` is open to ask in")
	}
	questions := &s.grants.questions
	q := questions.put(host, port)
	if q == nil {
		return unlisted(strconv.Itoa(maxQuestions) + " questions are waiting already")
	}
	// A grant may have come, and looked for questions, just before this one.
	s.settleGranted()
	check := time.NewTicker(attendanceEvery)
	defer check.Stop()
	for {
		select {
		case <-q.settled:
			return q.outcome
		case <-ctx.Done():
			return unlisted("the connection ended before an answer came")
		case <-s.ctx.Done():
			return unlisted("the sandbox ended before an answer came")
		case <-check.C:
			if !watch.Attended(s.Env) {
				questions.settle(q.ID, unlisted("`paddock watch` was closed without an answer"))
			}
		}
	}
}

// put returns the question for a connection, or nil if too many are open.
func (qs *questions) put(host string, port int) *question {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if i := slices.IndexFunc(qs.open, func(q *question) bool { return q.Host == host && q.Port == port }); i >= 0 {
		return qs.open[i]
	}
	if len(qs.open) >= maxQuestions {
		return nil
	}
	qs.asked++
	q := &question{settled: make(chan struct{})}
	q.Question = watch.Question{ID: qs.asked, Host: host, Port: port, Deadline: time.Now().Add(answerWait)}
	q.timer = time.AfterFunc(answerWait, func() {
		qs.settle(q.ID, policy.Decision{Rule: "it is unlisted, and nobody answered in " + answerWait.String()})
	})
	qs.open = append(qs.open, q)
	return q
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

// serveAnswer reports whether the question was still open.
func (s *Sandbox) serveAnswer(answer watch.Answer) (bool, error) {
	outcome := policy.Decision{Allow: answer.Allow, Rule: "the user said no in `paddock watch`"}
	if answer.Allow {
		outcome.Rule = "the user allowed it once in `paddock watch`"
	}
	return s.grants.questions.settle(answer.ID, outcome), nil
}

// settleGranted answers the questions that a grant has made needless.
func (s *Sandbox) settleGranted() {
	for _, q := range s.grants.questions.list() {
		if decision := s.Policy().DecideHost(q.Host, q.Port); !decision.Ask {
			s.grants.questions.settle(q.ID, decision)
		}
	}
}
