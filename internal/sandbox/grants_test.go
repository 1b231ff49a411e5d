package sandbox

import (
	"testing"

	"paddock/internal/policy"
)

func TestEntryCovers(t *testing.T) {
	tests := []struct {
		outer, inner string
		want         bool
	}{
		{"a.test", "a.test:22", true}, {"a.test:22", "a.test", false},
		{"*.test", "a.test", true}, {"*.a.test", "a.test", false}, {"*.test", "*.a.test", true}, {"a.test", "*.a.test", false},
		{"10.0.0.0/8", "10.1.0.0/16", true}, {"10.0.0.0/16", "10.0.0.0/8", false}, {"localhost", "127.0.0.1:80", true},
	}
	for _, tt := range tests {
		outer, _ := policy.ParseHost(tt.outer, policy.Origin{})
		inner, _ := policy.ParseHost(tt.inner, policy.Origin{})
		if got := covers(outer, inner); got != tt.want {
			t.Errorf("covers(%s, %s) = %v", tt.outer, tt.inner, got)
		}
	}
}

func TestQuestionsAreSharedAndBounded(t *testing.T) {
	var qs questions
	for port := range maxQuestions {
		qs.put("a.test", port)
	}
	first := qs.put("a.test", 0)
	if first == nil || first.ID != 1 || qs.put("b.test", 0) != nil {
		t.Fatalf("open questions: %v", qs.list())
	}
	for _, q := range qs.list() {
		if !qs.settle(q.ID, policy.Decision{}) || qs.settle(q.ID, policy.Decision{Allow: true}) {
			t.Errorf("question %d was not settled exactly once", q.ID)
		}
	}
	if <-first.settled; first.outcome.Allow {
		t.Error("a late answer counted")
	}
}
