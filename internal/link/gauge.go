//go:build linux

package link

import (
	"errors"
	"slices"

	"github.com/hashicorp/yamux"
)

// maxFigure leaves room for sums.
const maxFigure = 1 << 60

// Gauge returns the guest's word on something that the host cannot measure. Even
// with an error there are count figures, and none is negative.
func (h *Host) Gauge(name string, count int) ([]int64, error) {
	reply, err := h.ask(call{Op: opGauge, Gauge: name})
	absurd := func(figure int64) bool { return figure < 0 || figure > maxFigure }
	if err == nil && (len(reply.Figures) != count || slices.ContainsFunc(reply.Figures, absurd)) {
		err = errors.New("the guest gave figures that cannot be")
	}
	if err != nil {
		return make([]int64, count), err
	}
	return reply.Figures, nil
}

func (s *server) gauge(stream *yamux.Stream, name string) {
	if s.Gauge == nil {
		finish(stream, answer{}, errors.New("this guest measures nothing"))
		return
	}
	figures, err := s.Gauge(name)
	finish(stream, answer{Figures: figures}, err)
}
