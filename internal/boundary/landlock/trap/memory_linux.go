package trap

import (
	"bytes"
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Memory is the broker's way into its callers' memory.
type Memory struct {
	// own is the broker's own /proc/self/mem where the memory must be reached
	// through such files, because a container's filter refuses process_vm_readv.
	own *os.File
}

// NewMemory finds the way. The process must not have made itself undumpable yet.
func NewMemory() (m Memory, err error) {
	if _, refused := unix.ProcessVMReadv(os.Getpid(), nil, nil, 0); refused != nil {
		m.own, err = os.OpenFile("/proc/self/mem", os.O_RDWR, 0)
	}
	return m, err
}

func (c *Call) transfer(address uint64, data []byte, write bool) error {
	if len(data) == 0 {
		return nil
	}
	move := c.byCall
	if c.listener.memory.own != nil {
		move = c.byFile
	}
	size, err := move(address, data, write)
	if err == nil && size < len(data) || errors.Is(err, unix.EIO) {
		return unix.EFAULT
	}
	return err
}

func (c *Call) byCall(address uint64, data []byte, write bool) (int, error) {
	move := unix.ProcessVMReadv
	if write {
		move = unix.ProcessVMWritev
	}
	return move(c.Thread(), []unix.Iovec{{Base: &data[0], Len: uint64(len(data))}}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0)
}

func (c *Call) byFile(address uint64, data []byte, write bool) (int, error) {
	fd := int(c.listener.memory.own.Fd())
	if c.Thread() != c.listener.installer {
		var err error
		if fd, err = unix.Open(c.Proc("mem"), unix.O_RDWR|unix.O_CLOEXEC, 0); err != nil {
			return 0, err
		}
		defer unix.Close(fd)
	}
	if write {
		return unix.Pwrite(fd, data, int64(address))
	}
	return unix.Pread(fd, data, int64(address))
}

// Read fills data from the caller's memory.
func (c *Call) Read(address uint64, data []byte) error { return c.transfer(address, data, false) }

// Write copies data to the caller's memory.
func (c *Call) Write(address uint64, data []byte) error {
	// A dead caller's id may be another's by now.
	if !c.Waiting() {
		return unix.ESRCH
	}
	return c.transfer(address, data, true)
}

// Bytes returns the memory of a value that holds no pointer.
func Bytes[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// String reads a path, or a name no longer than one, from the caller's memory.
func (c *Call) String(address uint64) (string, error) {
	const piece, page = 256, 4096
	var text []byte
	var buffer [piece]byte
	for len(text) < unix.PathMax {
		// The next page may not be mapped.
		part := buffer[:min(piece, page-address%page)]
		if err := c.Read(address, part); err != nil {
			return "", err
		}
		before, _, ended := bytes.Cut(part, []byte{0})
		if text = append(text, before...); ended && len(text) < unix.PathMax {
			return string(text), nil
		}
		address += uint64(len(part))
	}
	return "", unix.ENAMETOOLONG
}
