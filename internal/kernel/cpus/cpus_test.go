//go:build linux

package cpus

import (
	"math/bits"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func (s Set) count() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

func TestAThreadLeavesOneProcessorAndGetsItBack(t *testing.T) {
	runtime.LockOSThread() // the thread ends with the test
	had, busy := Of(0), Current()
	if sysGetcpu != unix.SYS_GETCPU || had[busy/64]>>(busy%64)&1 == 0 {
		t.Fatalf("processor %d, by call %d, is not among %x", busy, sysGetcpu, had)
	}
	if back := Leave(busy); had.count() > 1 {
		if Current() == busy || Of(0).count() != had.count()-1 {
			t.Errorf("it is on %d, and has %x of %x", Current(), Of(0), had)
		}
		if err := back.Give(0); err != nil {
			t.Error(err)
		}
	}
	if Of(0) != had {
		t.Errorf("it has %x, and had %x", Of(0), had)
	}

	var only Set
	only[busy/64] = 1 << (busy % 64)
	if err := only.Give(0); err != nil {
		t.Fatal(err)
	}
	if back := Leave(busy); back != (Set{}) || Of(0) != only {
		t.Errorf("with only %x, it has %x and is to get %x", only, Of(0), back)
	}
	if back := Leave(busy + 1); back.Give(0) != nil || Of(0) != only {
		t.Errorf("it was kept to %x, and now has %x", only, Of(0))
	}
}

func TestEveryThreadGetsItsProcessorsBack(t *testing.T) {
	had := Of(0)
	narrowed, done := make(chan int), make(chan struct{})
	defer close(done)
	for range 3 {
		go func() {
			runtime.LockOSThread() // the thread ends with the test
			Leave(Current())
			narrowed <- unix.Gettid()
			<-done
		}()
	}
	threads := []int{<-narrowed, <-narrowed, <-narrowed}
	if had.count() > 1 && Of(threads[0]) == had {
		t.Fatal("the thread has left no processor")
	}
	had.GiveAll(unix.Getpid())
	for _, thread := range threads {
		if Of(thread) != had {
			t.Errorf("thread %d has %x of %x", thread, Of(thread), had)
		}
	}
}
