package watch

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"paddock/internal/control"
)

// settleFor is how long keys are ignored after a question has taken the place
// of one that the user did not answer: a key on its way was meant for that one.
const settleFor = time.Second

// Lasting is a yes that goes beyond the connections that wait.
type Lasting struct {
	Host string
	// For is zero if the host is saved: for the sandbox's project, or else for all.
	For     time.Duration
	Project bool
}

// pending is a question with the sandbox that it comes from.
type pending struct {
	Question
	from control.Record
}

func (p pending) is(other pending) bool { return p.ID == other.ID && p.from.PID == other.from.PID }

// view is what the screen shows, and what keys mean. It does no I/O.
type view struct {
	lasting  time.Duration
	snapshot Snapshot
	// queue has the question on the screen first.
	queue []pending
	// answered are kept until their sandboxes stop listing them.
	answered  []pending
	deafUntil time.Time
	notice    string
}

func (v *view) update(snapshot Snapshot, now time.Time) {
	var open []pending
	for _, box := range snapshot.Sandboxes {
		for _, q := range box.Questions {
			open = append(open, pending{q, box.record})
		}
		// A sandbox that is slow to answer has not dropped its questions.
		for _, p := range slices.Concat(v.queue, v.answered) {
			if box.Trouble != "" && p.from.PID == box.record.PID && now.Before(p.Deadline) {
				open = append(open, p)
			}
		}
	}
	gone := func(p pending) bool { return !slices.ContainsFunc(open, p.is) }
	if len(v.queue) > 0 && gone(v.queue[0]) {
		v.deafUntil = now.Add(settleFor)
	}
	v.snapshot, v.queue, v.answered = snapshot, slices.DeleteFunc(v.queue, gone), slices.DeleteFunc(v.answered, gone)
	for _, p := range open {
		if !slices.ContainsFunc(v.queue, p.is) && !slices.ContainsFunc(v.answered, p.is) {
			v.queue = append(v.queue, p)
		}
	}
}

// choice is a key's meaning. Lasting is nil for once and for no.
type choice struct {
	pending
	allow   bool
	lasting *Lasting
}

// press takes what one read of the terminal gave. Only a lone key answers, so
// that an arrow key's letters, or pasted text, cannot.
func (v *view) press(input string, now time.Time) (c choice, answers bool) {
	if len(v.queue) == 0 || now.Before(v.deafUntil) {
		return c, false
	}
	c = choice{pending: v.queue[0], allow: true}
	switch strings.ToLower(strings.TrimRight(input, "\r\n")) {
	case "o", "y":
	case "t":
		c.lasting = &Lasting{Host: c.entry(), For: v.lasting}
	case "p":
		c.lasting = &Lasting{Host: c.entry(), Project: true}
	case "a":
		c.lasting = &Lasting{Host: c.entry()}
	case "n":
		c.allow = false
	default:
		return c, false
	}
	v.queue, v.answered = v.queue[1:], append(v.answered, c.pending)
	return c, true
}

// lines fills a screen. The question comes first, so that a small one shows it too.
func (v *view) lines(now time.Time, rows, columns int) []string {
	lines := []string{"paddock watch: questions appear here; q quits", ""}
	if len(v.queue) > 0 && !now.Before(v.deafUntil) {
		q := v.queue[0]
		lines = slices.Concat(
			wrap(fmt.Sprintf("Allow %s to connect to %s?", q.from.Name, q.target()), columns),
			wrap(fmt.Sprintf("[o] once  [t] for %s  [a] always  [p] always in this project  [n] no", brief(v.lasting)), columns),
			[]string{fmt.Sprintf("No answer in %s is a no; %d more waiting.", brief(q.Deadline.Sub(now)), len(v.queue)-1), ""})
	}
	if v.notice != "" {
		lines = slices.Concat(lines, wrap(v.notice, columns), []string{""})
	}
	lines = append(lines, v.snapshot.Lines(now, rows-len(lines))...)
	lines = lines[:min(len(lines), rows)]
	for i, line := range lines {
		lines[i] = clip(line, columns)
	}
	return lines
}
