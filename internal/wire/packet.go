package wire

import (
	"encoding/binary"
	"io/fs"
	"syscall"
)

// A terminal on another kernel has no master to hand over. A socket of packets
// stands for it, each of which begins with one of these bytes.
const (
	// PacketData is output, or input.
	PacketData byte = iota + 1
	// PacketModes is the terminal's new unix.Termios, and comes from inside.
	PacketModes
	// PacketSize is the unix.Winsize to give it.
	PacketSize

	// MaxPacket bounds a packet.
	MaxPacket = 16 << 10
)

// Packet returns a packet that holds bytes or a struct of fixed size.
func Packet(kind byte, content any) []byte {
	packet, _ := binary.Append([]byte{kind}, binary.LittleEndian, content) // fails only for other content
	return packet
}

// Unpack fills content, and reports whether packet is a whole one of this kind.
func Unpack(packet []byte, kind byte, content any) bool {
	if len(packet) != 1+binary.Size(content) || packet[0] != kind {
		return false
	}
	_, err := binary.Decode(packet[1:], binary.LittleEndian, content)
	return err == nil
}

// IsNull reports whether a file is the null device.
func IsNull(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.Mode()&fs.ModeCharDevice != 0 && stat.Rdev == nullDevice
}
