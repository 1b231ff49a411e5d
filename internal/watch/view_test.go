package watch

import (
	"strings"
	"testing"
	"time"

	"paddock/internal/journal"
)

func asking(questions ...Question) Snapshot {
	return Snapshot{Sandboxes: []Sandbox{{Name: "box", Status: Status{Questions: questions}}}}
}

func TestOnlyALoneKeyAnswers(t *testing.T) {
	for input, want := range map[string]bool{"a": true, "n\r": true, "\x1b[A": false, "a pasted line": false, "\r": false} {
		var v view
		v.update(asking(Question{ID: 1}), time.Now())
		if _, got := v.press(input, time.Now()); got != want {
			t.Errorf("%q answers = %v, want %v", input, got, want)
		}
	}
}

func TestAKeyNeverAnswersTheQuestionThatSlidUnderIt(t *testing.T) {
	var v view
	first, second, now := Question{ID: 1, Host: "a.test", Port: 443}, Question{ID: 2, Host: "b.test", Port: 22}, time.Now()
	v.update(asking(first, second), now)
	v.update(asking(second), now)
	if c, answers := v.press("a", now); answers {
		t.Errorf("the key answered for %s", c.Host)
	}
	if c, _ := v.press("a", now.Add(settleFor)); c.lasting == nil || c.lasting.Host != "b.test:22" {
		t.Errorf("a later key gave %+v", c)
	}
	if v.update(asking(second), now); len(v.queue) > 0 {
		t.Error("a stale snapshot brought the question back")
	}
}

func TestScreenEscapesAndFitsButShowsTheWholeHost(t *testing.T) {
	host := "github.com." + strings.Repeat("x.", 50) + "evil.test"
	snapshot := asking(Question{ID: 1, Host: host, Port: 443})
	for range 50 {
		snapshot.Events = append(snapshot.Events, journal.Event{Target: "\x1b[2J\n"})
	}
	var v view
	v.update(snapshot, time.Now())
	lines := v.lines(time.Now(), 20, 70)
	all := strings.Join(lines, "")
	if !strings.Contains(all, host) || !strings.Contains(all, `\x1b[2J\n (50 times)`) || strings.ContainsAny(all, "\x1b\n") {
		t.Errorf("the screen is:\n%q", lines)
	}
	for _, size := range []int{1, 3, 20} {
		lines := v.lines(time.Now(), size, size)
		if len(lines) > size || len([]rune(lines[0])) > size {
			t.Errorf("a screen of %d shows %q", size, lines)
		}
	}
}
