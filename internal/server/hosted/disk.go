package hosted

import (
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
)

const (
	// maxDepth bounds the descriptors that one walk holds.
	maxDepth = 256
	// leastSize is what any name costs, so that empty files are not free.
	leastSize = 512
)

var errTooDeep = fmt.Errorf("folders are nested more than %d deep", maxDepth)

// watchDisk ends the sandbox's processes when its files grow beyond the limit.
// One that starts above the limit may still run, so that it can delete some.
func (b *Box) watchDisk() {
	measured := sync.OnceFunc(func() { close(b.measured) })
	defer measured()
	defer fault.Contain(b.Panicked)
	for allowed := int64(-1); ; {
		began := time.Now()
		used, err := b.place.Disk()
		b.disk.Store(used)
		measured()
		if err != nil {
			_ = b.End(fmt.Errorf("the disk limit cannot be held: %w", err)) // Close kills again, and reports
			return
		}
		if allowed >= 0 && used > allowed {
			cause := fmt.Errorf("the disk limit of %d MiB was reached, with %d MiB in use", b.diskLimit>>20, used>>20)
			_ = b.End(cause) // Close kills again, and reports
			return
		}
		allowed = max(b.diskLimit, used)
		select {
		case <-b.Context().Done():
			return
		// A large tree must not take a whole processor.
		case <-time.After(max(b.place.DiskEvery, 10*time.Since(began))):
		}
	}
}

// largestFile is the most that a new command may write to one file. Above the
// limit it is nothing, or each new start could add to the excess.
func (b *Box) largestFile() uint64 {
	<-b.measured
	if b.disk.Load() > b.diskLimit {
		return 0
	}
	return uint64(b.diskLimit) //nolint:gosec // it is above zero
}

// TreeSize adds up a folder that a sandbox may be changing. It follows no link.
func TreeSize(dir string) (int64, error) { return treeSize(unix.AT_FDCWD, dir, 0) }

func treeSize(parent int, name string, depth int) (size int64, err error) {
	if depth > maxDepth {
		return 0, errTooDeep
	}
	dir, restore := enter(parent, name)
	if dir == nil {
		return 0, nil // it has just gone
	}
	defer restore()
	for fd := int(dir.Fd()); ; {
		names, _ := dir.Readdirnames(1024)
		if len(names) == 0 {
			return size, nil
		}
		for _, name := range names {
			var stat unix.Stat_t
			if unix.Fstatat(fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
				continue
			}
			if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
				size += max(leastSize, stat.Blocks*512/max(1, int64(stat.Nlink))) //nolint:gosec // a count of links is small
				continue
			}
			below, err := treeSize(fd, name, depth+1)
			if size += max(leastSize, stat.Blocks*512) + below; err != nil {
				return size, err
			}
		}
	}
}

// enter opens a folder, lifting for a moment a mode that would hide what is in it.
func enter(parent int, name string) (dir *os.File, leave func()) {
	handle, err := unix.Openat(parent, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil
	}
	defer unix.Close(handle)
	var stat unix.Stat_t
	path := fmt.Sprintf("/proc/self/fd/%d", handle)
	closed := unix.Fstat(handle, &stat) == nil && stat.Mode&0o500 != 0o500 && unix.Chmod(path, stat.Mode&0o7777|0o500) == nil
	if dir, err = os.Open(path); err != nil {
		return nil, nil
	}
	return dir, func() {
		if closed {
			_ = unix.Fchmod(int(dir.Fd()), stat.Mode&0o7777)
		}
		_ = dir.Close()
	}
}
