package hosted

import (
	"os"
	"slices"

	"paddock/internal/wire"
)

// farTerminal stands for the master of a terminal that is reached over a link.
type farTerminal struct {
	*os.File
	packet, unread []byte
}

func (t *farTerminal) Read(p []byte) (int, error) {
	for len(t.unread) == 0 {
		if t.packet == nil {
			t.packet = make([]byte, wire.MaxPacket)
		}
		n, err := t.File.Read(t.packet)
		if err != nil {
			return 0, err
		}
		// Its modes are of no use to a client of the API.
		if n > 0 && t.packet[0] == wire.PacketData {
			t.unread = t.packet[1:n]
		}
	}
	n := copy(p, t.unread)
	t.unread = t.unread[n:]
	return n, nil
}

func (t *farTerminal) Write(p []byte) (n int, err error) {
	for piece := range slices.Chunk(p, wire.MaxPacket-1) {
		if _, err := t.File.Write(wire.Packet(wire.PacketData, piece)); err != nil {
			return n, err
		}
		n += len(piece)
	}
	return n, nil
}
