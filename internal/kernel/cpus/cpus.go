//go:build linux

// Package cpus puts work on another processor than the one that gave it out.
//
// The kernel often leaves a new thread or process behind its busy parent for a
// millisecond or two, above all in a virtual machine, where a processor that is
// idle looks taken. Like package spawn, this one imports nothing that needs os or time.
package cpus

import (
	"strconv"
	"syscall"
	"unsafe"
)

// Set is the processors that a thread may run on. The zero value means unknown.
type Set [16]uint64

// Of returns the set of a thread; 0 is the calling one.
func Of(thread int) (set Set) {
	if _, _, errno := syscall.RawSyscall(syscall.SYS_SCHED_GETAFFINITY, uintptr(thread), unsafe.Sizeof(set), uintptr(unsafe.Pointer(&set))); errno != 0 {
		return Set{}
	}
	return set
}

// Give makes this the set of a thread; 0 is the calling one.
func (s Set) Give(thread int) error {
	if _, _, errno := syscall.RawSyscall(syscall.SYS_SCHED_SETAFFINITY, uintptr(thread), unsafe.Sizeof(s), uintptr(unsafe.Pointer(&s))); errno != 0 {
		return errno
	}
	return nil
}

// GiveAll makes this the set of a process's first thread, and then of the others
// that /proc lists. A thread that cannot be given it has ended.
func (s Set) GiveAll(pid int) {
	_ = s.Give(pid)
	dir, err := syscall.Open("/proc/"+strconv.Itoa(pid)+"/task", syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer syscall.Close(dir)
	entries := make([]byte, 2048)
	for n, _ := syscall.ReadDirent(dir, entries); n > 0; n, _ = syscall.ReadDirent(dir, entries) {
		_, _, names := syscall.ParseDirent(entries[:n], -1, nil)
		for _, name := range names {
			// A /proc of another namespace lists other ids, which must be left alone.
			if thread, err := strconv.Atoi(name); err == nil && thread != pid && syscall.Tgkill(pid, thread, 0) == nil {
				_ = s.Give(thread)
			}
		}
	}
}

// Current returns the processor that the calling thread is on.
func Current() (processor uint32) {
	_, _, _ = syscall.RawSyscall(sysGetcpu, uintptr(unsafe.Pointer(&processor)), 0, 0) // a wrong answer costs only time
	return processor
}

// Leave keeps the calling thread, which must be locked, off one processor if it has
// others. Its children inherit that. The result, unless zero, is to be given back to each.
func Leave(processor uint32) (back Set) {
	had := Of(0)
	others := had
	others[processor/64%uint32(len(had))] &^= 1 << (processor % 64)
	if others == (Set{}) {
		return Set{}
	}
	// The kernel remembers a set that was asked for. A thread that had none must get
	// back all, or it would miss a processor that its container is given later.
	for i := range back {
		back[i] = ^uint64(0)
	}
	if back.Give(0) != nil {
		return Set{}
	}
	if Of(0) != had {
		back = had
	}
	_ = others.Give(0) // if they are gone by now, it stays
	return back
}
