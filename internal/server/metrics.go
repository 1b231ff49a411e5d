package server

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"paddock/internal/server/store"
)

// metrics name no team or sandbox, since any team may read them.
type metrics struct {
	registry        *prometheus.Registry
	requests, ended *prometheus.CounterVec
	halted, panics  prometheus.Counter
	creation        prometheus.Histogram
}

func newMetrics(s *Server) *metrics {
	m := &metrics{
		registry: prometheus.NewRegistry(),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "paddockd_requests_total", Help: "Requests that were answered."},
			[]string{"plane", "status"}),
		ended: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "paddockd_sandboxes_ended_total", Help: "Sandboxes that are gone."},
			[]string{"reason"}),
		halted: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "paddockd_sandboxes_halted_total", Help: "Times that a limit or a fault ended a sandbox's processes.",
		}),
		panics:   prometheus.NewCounter(prometheus.CounterOpts{Name: "paddockd_panics_total", Help: "Bugs that were caught; the log has their stacks."}),
		creation: prometheus.NewHistogram(prometheus.HistogramOpts{Name: "paddockd_create_seconds", Help: "Time to create a sandbox."}),
	}
	m.registry.MustRegister(m.requests, m.ended, m.halted, m.panics, m.creation,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	for state, paused := range map[string]bool{"running": false, "paused": true} {
		options := prometheus.GaugeOpts{Name: "paddockd_sandboxes", Help: "Sandboxes that exist.", ConstLabels: prometheus.Labels{"state": state}}
		m.registry.MustRegister(prometheus.NewGaugeFunc(options, func() float64 {
			return float64(len(s.records(func(record *store.Sandbox) bool { return record.Paused == paused })))
		}))
	}
	return m
}

func (m *metrics) count(plane string, status int) {
	m.requests.WithLabelValues(plane, strconv.Itoa(status)).Inc()
}

func (c call) prometheus() error {
	promhttp.HandlerFor(c.metrics.registry, promhttp.HandlerOpts{}).ServeHTTP(c.w, c.r)
	return nil
}
