package main

import (
	"strings"
	"testing"
)

func TestMediansInterleaveAndSkipTheWarmUp(t *testing.T) {
	var order string
	playing := func(name string, samples ...float64) contender {
		return contender{name: name, sample: func() float64 {
			order += name
			return samples[strings.Count(order, name)-1]
		}}
	}
	got := medians([]contender{playing("a", 999, 1, 50, 3), playing("b", 999, 9, 7, 8)}, 3)
	if got[0] != 3 || got[1] != 8 || order != "ab"+"ab"+"ba"+"ab" {
		t.Errorf("medians = %v in order %s", got, order)
	}
}

func TestReportJudgesTheLastContender(t *testing.T) {
	contenders := []contender{{name: "other"}, {name: "floor"}, {name: "ours"}}
	for _, tt := range []struct {
		target target
		want   string
	}{
		{atMostTimes(3), ": met"}, {atMostTimes(2.9), ": MISSED"},
		{atLeastTimes(3), ": met"}, {atLeastTimes(3.1), ": MISSED"},
		{atMost(6, "ms"), ": met"}, {atMost(5, "ms"), ": MISSED"},
		{addsAtMost(4, "ms"), ": met"}, {addsAtMost(3, "ms"), ": MISSED"},
	} {
		var out strings.Builder
		report(&out, row{base: "floor", target: tt.target}, contenders, []float64{100, 2, 6})
		if !strings.Contains(out.String(), tt.want) || !strings.Contains(out.String(), "3.00 times floor") {
			t.Errorf("%s: want %q in\n%s", tt.target.text, tt.want, &out)
		}
	}
}
