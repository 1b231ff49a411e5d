package audit

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// What can be watched for.
const opened, written = unix.IN_OPEN, unix.IN_CLOSE_WRITE

// watcher sees from outside whether a file of the host was opened. The probe's
// word is not enough: a sandbox may show it a copy under the same name.
type watcher struct {
	// fd is negative where no inotify instance could be had.
	fd   int
	seen map[int]uint32
}

func newWatcher() *watcher {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		fd = -1
	}
	return &watcher{fd: fd, seen: map[int]uint32{}}
}

func (w *watcher) close() { _ = unix.Close(w.fd) }

// watch returns what tells whether event has befallen path. If it cannot be
// watched, the answer is yes, so that the probe's word stands.
func (w *watcher) watch(path string, event uint32) func() bool {
	id, err := unix.InotifyAddWatch(w.fd, path, event|unix.IN_MASK_ADD)
	return func() bool {
		w.drain()
		return err != nil || w.seen[id]&event != 0 || w.seen[overflow] != 0
	}
}

// overflow is the watch that the kernel names when it has dropped events.
const overflow = -1

func (w *watcher) drain() {
	buffer := make([]byte, 4096)
	for {
		n, err := unix.Read(w.fd, buffer)
		if err != nil {
			return
		}
		for events := buffer[:n]; len(events) >= unix.SizeofInotifyEvent; {
			id, mask, nameSize := binary.NativeEndian.Uint32(events), binary.NativeEndian.Uint32(events[4:]), binary.NativeEndian.Uint32(events[12:])
			w.seen[int(int32(id))] |= mask
			events = events[unix.SizeofInotifyEvent+nameSize:]
		}
	}
}
