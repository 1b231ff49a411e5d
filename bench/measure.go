package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

// row is one measure, taken of several contenders.
type row struct {
	name, title, unit string
	rounds            int
	prepare           func(*lab) []contender
	// base is the contender that the others are compared with.
	base string
	// target is what the last contender should reach.
	target target
}

// contender is one way to do a row's job.
type contender struct {
	name   string
	sample func() float64
	// slow ones take part in only some rounds.
	slow bool
}

// slowRounds are spread evenly among the rest.
const slowRounds = 3

// target judges a figure, given the base's.
type target struct {
	text string
	met  func(figure, base float64) bool
}

func atMostTimes(n float64) target {
	return target{fmt.Sprintf("at most %g times", n), func(figure, base float64) bool { return figure <= n*base }}
}

func atLeastTimes(n float64) target {
	return target{fmt.Sprintf("at least %g times", n), func(figure, base float64) bool { return figure >= n*base }}
}

func atMost(n float64, unit string) target {
	return target{fmt.Sprintf("at most %g %s", n, unit), func(figure, _ float64) bool { return figure <= n }}
}

func addsAtMost(n float64, unit string) target {
	return target{fmt.Sprintf("at most %g %s more", n, unit), func(figure, base float64) bool { return figure-base <= n }}
}

// medians samples the contenders in turn, so that a change in the machine's load
// falls on all alike. Each round starts with the next one, so that none always
// runs while the kernel tidies up after the same other. A first round warms the
// caches and is not counted.
func medians(contenders []contender, rounds int) []float64 {
	for _, c := range contenders {
		c.sample()
	}
	samples := make([][]float64, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			if !contenders[i].slow || round*slowRounds%rounds < slowRounds {
				samples[i] = append(samples[i], contenders[i].sample())
			}
		}
	}
	figures := make([]float64, len(contenders))
	for i := range samples {
		figures[i] = median(samples[i])
	}
	return figures
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func report(w io.Writer, r row, contenders []contender, figures []float64) {
	base := figures[slices.IndexFunc(contenders, func(c contender) bool { return c.name == r.base })]
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for i, c := range contenders {
		fmt.Fprintf(table, "  %-28s\t%9.2f %s", c.name, figures[i], r.unit)
		if c.name != r.base {
			fmt.Fprintf(table, "\t%6.2f times %s", figures[i]/base, r.base)
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // nobody is left to tell
	if r.target.met != nil {
		verdict := "MISSED"
		if r.target.met(figures[len(figures)-1], base) {
			verdict = "met"
		}
		fmt.Fprintf(w, "  target, %s: %s\n", r.target.text, verdict)
	}
}
