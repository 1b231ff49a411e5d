//go:build linux

package guest

import "paddock/internal/wire"

type commands struct{}

func (g *guest) serveCommand(conn *wire.Conn) { _ = conn.Close() }
func (g *guest) reap()                        {}
func (g *guest) killAll()                     {}
