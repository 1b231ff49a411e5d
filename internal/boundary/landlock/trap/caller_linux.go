package trap

import (
	"bytes"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Int returns an argument as the kernel reads an int.
func (c *Call) Int(argument int) int { return int(int32(c.Args[argument])) }

// Thread is the caller's thread id.
func (c *Call) Thread() int { return int(c.thread) }

// Proc returns the path of one of the calling thread's entries in /proc.
func (c *Call) Proc(name string) string { return "/proc/" + strconv.Itoa(c.Thread()) + "/" + name }

// Descriptor returns the path in /proc of a descriptor of the caller's, or of its folder for AT_FDCWD.
func (c *Call) Descriptor(fd int) string {
	if fd == unix.AT_FDCWD {
		return c.Proc("cwd")
	}
	return c.Proc("fd/" + strconv.Itoa(fd))
}

// Process is the id of the caller's process.
func (c *Call) Process() int { return c.status("\nTgid:\t", 10, c.Thread()) }

// Umask is the caller's.
func (c *Call) Umask() uint32 { return uint32(c.status("\nUmask:\t", 8, 0o077)) }

func (c *Call) status(key string, base, fallback int) int {
	fd, err := unix.Open(c.Proc("status"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fallback
	}
	defer unix.Close(fd)
	var head [256]byte
	size, _ := unix.Read(fd, head[:])
	_, rest, _ := bytes.Cut(head[:max(size, 0)], []byte(key))
	text, _, _ := bytes.Cut(rest, []byte("\n"))
	value, err := strconv.ParseInt(string(text), base, 32)
	if err != nil {
		return fallback
	}
	return int(value)
}

// Stat returns a field of the caller's stat, numbered as in proc_pid_stat(5), or zero.
func (c *Call) Stat(field int) uint64 {
	text, _ := os.ReadFile(c.Proc("stat"))
	fields := bytes.Fields(text[bytes.LastIndexByte(text, ')')+1:]) // the name may hold anything
	if field-3 >= len(fields) {
		return 0
	}
	value, _ := strconv.ParseUint(string(fields[field-3]), 10, 64)
	return value
}
