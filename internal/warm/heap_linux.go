package warm

import (
	"syscall"
	"unsafe"
)

// frontier is large enough to lie where the heap is about to grow.
var frontier *[8 << 10]byte

// fillHeap has the kernel supply the heap's next pages, each of which would cost
// a fault. It changes no content, and stops at the end of what is mapped.
func fillHeap() {
	const populateWrite, size = 23, 800 << 10
	frontier = new([8 << 10]byte)
	page := uintptr(unsafe.Pointer(frontier)) &^ uintptr(syscall.Getpagesize()-1)
	_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, page, size, populateWrite)
}
