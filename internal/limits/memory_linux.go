package limits

import (
	"iter"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxDescriptors bounds how many of a process's open files are looked at.
const maxDescriptors = 256

// memory returns the bytes that the sandbox holds and the kernel cannot just
// drop: not address space, and not cached files. Well below the limit it gives
// a cheap figure that errs high.
func (e *Enforcer) memory(processes []process, limit int64) int64 {
	files := e.scratchSize() + memfdSize(processes)
	rough := files
	for _, p := range processes {
		rough += p.resident
		if p.resident == 0 && p.threads > 1 {
			// Its first thread has ended, and took the figure along.
			rough += limit
		}
	}
	if rough <= limit {
		return rough
	}
	var private, shared int64
	for _, p := range processes {
		if p.pid != e.target.PID {
			own, mapped := shareOf(p.pid)
			private, shared = private+own, shared+mapped
		}
	}
	// Shared memory is mostly those same files, mapped.
	return private + max(shared, files)
}

// shareOf divides each page among the processes that map it, so that a fork
// does not count twice.
func shareOf(pid int) (private, shared int64) {
	for _, thread := range numbered(procFile(pid, "task")) {
		if sizes := kilobytes(procFile(thread, "smaps_rollup")); len(sizes) > 0 {
			return sizes["Pss_Anon"] + sizes["SwapPss"], sizes["Pss_Shmem"]
		}
		// A process can forbid the first file, but not this one.
		if sizes := kilobytes(procFile(thread, "status")); len(sizes) > 0 {
			return sizes["RssAnon"] + sizes["VmSwap"], sizes["RssShmem"]
		}
	}
	return 0, 0
}

// kilobytes returns, in bytes, the lines of a file that read "Name: N kB".
func kilobytes(file string) map[string]int64 {
	text, _ := os.ReadFile(file)
	sizes := map[string]int64{}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[2] == "kB" && fields[0] != "Name:" {
			size, _ := strconv.ParseInt(fields[1], 10, 64)
			sizes[strings.TrimSuffix(fields[0], ":")] = size << 10
		}
	}
	return sizes
}

func (e *Enforcer) scratchSize() (size int64) {
	// inodeCost is about what the kernel keeps for an empty file.
	const inodeCost = 1 << 10
	for _, dir := range e.target.Scratch {
		var fs unix.Statfs_t
		if unix.Fstatfs(int(dir.Fd()), &fs) == nil {
			size += int64(fs.Blocks-fs.Bfree)*fs.Bsize + int64(fs.Files-fs.Ffree)*inodeCost
		}
	}
	return size
}

// memfdSize adds up the files in memory that have no name.
func memfdSize(processes []process) (size int64) {
	const blockSize = 512
	seen := map[uint64]bool{}
	for _, p := range processes {
		for file := range openFiles(p.pid) {
			var st unix.Stat_t
			if target, _ := os.Readlink(file); strings.HasPrefix(target, "/memfd:") && unix.Stat(file, &st) == nil && !seen[st.Ino] {
				seen[st.Ino] = true
				size += st.Blocks * blockSize
			}
		}
	}
	return size
}

// openFiles yields a link in /proc for each of a process's files.
func openFiles(pid int) iter.Seq[string] {
	first := func(dir string) []int {
		descriptors := numbered(procFile(pid, dir))
		return descriptors[:min(len(descriptors), maxDescriptors)]
	}
	return func(yield func(string) bool) {
		descriptors := first("fd")
		for _, fd := range descriptors {
			if !yield(procFile(pid, "fd/"+strconv.Itoa(fd))) {
				return
			}
		}
		if len(descriptors) > 0 {
			return
		}
		// That folder is closed if the process is another account's. The owner of
		// its user namespace may still borrow the files.
		process, err := unix.PidfdOpen(pid, 0)
		if err != nil {
			return
		}
		defer unix.Close(process)
		for _, fd := range first("fdinfo") {
			if borrowed, err := unix.PidfdGetfd(process, fd, 0); err == nil {
				more := yield("/proc/self/fd/" + strconv.Itoa(borrowed))
				if _ = unix.Close(borrowed); !more {
					return
				}
			}
		}
	}
}
