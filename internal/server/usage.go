package server

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"paddock/internal/server/driver"
)

const (
	sampleEvery = 5 * time.Second
	// maxSamples is an hour's.
	maxSamples = 720
)

type sample struct {
	at time.Time
	driver.Usage
	// busy is the percentage of its processors that it has used since the sample before.
	busy float64
}

// history is a sandbox's latest samples, oldest first.
type history []sample

// sample adds one, unless the last is too recent for a rate to mean much.
func (s *Server) sample(b *sandbox) {
	if b.run == nil || b.record.Paused {
		return
	}
	last := sample{at: b.record.Resumed}
	now := s.Clock.Now()
	if len(b.history) > 0 {
		if last = b.history[len(b.history)-1]; now.Sub(last.at) < time.Second {
			return
		}
	}
	next := sample{at: now, Usage: b.run.Usage()}
	if capacity := float64(now.Sub(last.at)) * float64(s.templates[b.record.Template].CPUs); capacity > 0 {
		next.busy = math.Round(min(max(float64(next.CPU-last.CPU)/capacity, 0), 1)*1e4) / 100
	}
	b.history = append(slices.Delete(b.history, 0, max(0, len(b.history)+1-maxSamples)), next)
}

func (c call) usage() error {
	query := c.r.URL.Query()
	start, badStart := strconv.ParseInt(cmp.Or(query.Get("start"), "0"), 10, 64)
	end, badEnd := strconv.ParseInt(cmp.Or(query.Get("end"), strconv.FormatInt(math.MaxInt64, 10)), 10, 64)
	if badStart != nil || badEnd != nil {
		return refuse(invalid, "start and end are seconds since 1970")
	}
	return c.own(c.r.PathValue("id"), func(b *sandbox) (int, any, error) {
		c.sample(b)
		all, limits := []object{}, c.templates[b.record.Template]
		for _, each := range b.history {
			if at := each.at.Unix(); at >= start && at <= end {
				all = append(all, object{
					"timestamp": each.at, "timestampUnix": at, "cpuCount": limits.CPUs, "cpuUsedPct": each.busy,
					"memUsed": each.Memory, "memTotal": limits.Memory, "memCache": 0, "diskUsed": each.Disk, "diskTotal": limits.Disk,
				})
			}
		}
		return http.StatusOK, all, nil
	})
}
