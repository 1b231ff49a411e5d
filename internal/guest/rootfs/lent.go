//go:build linux

package rootfs

import (
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"paddock/internal/plan"
)

// Lent has trees of the host's mounts, by source, that were taken ahead of the
// steps that need them: by then the process may be another account's.
type Lent map[string][]int

// Take keeps a copy of the mounts at source, and returns another handle on it.
func (l Lent) Take(source string) (int, error) {
	tree, err := cloneSource(plan.Step{Source: source, Device: true})
	if err != nil {
		return -1, err
	}
	l[source] = append(l[source], tree)
	return unix.FcntlInt(uintptr(tree), unix.F_DUPFD_CLOEXEC, 0)
}

// give hands over the first tree that is left for source.
func (l Lent) give(source string) (tree int, ok bool) {
	if len(l[source]) == 0 {
		return -1, false
	}
	tree, l[source] = l[source][0], l[source][1:]
	return tree, true
}

// drop lets go of those that no step has used.
func (l Lent) drop() {
	for source, trees := range l {
		for _, tree := range trees {
			_ = unix.Close(tree)
		}
		delete(l, source)
	}
}

// bindSource returns the tree for a Bind.
func (r *Root) bindSource(step plan.Step) (int, error) {
	tree, ok := r.lent.give(step.Source)
	if !ok {
		return cloneSource(step)
	}
	if err := setAttributes(tree, attributesOf(step), unix.AT_RECURSIVE); err != nil {
		return -1, errors.Join(err, unix.Close(tree))
	}
	return tree, nil
}

// overlaySource returns the tree for an Overlay.
func (r *Root) overlaySource(step plan.Step) (int, error) {
	if len(r.lent[step.Source]) == 0 {
		return newOverlay(step, openSource)
	}
	// An overlay is made only of mounts that are attached, and keeps copies of them.
	trees := map[string]int{}
	for _, source := range step.Sources() {
		tree, _ := r.lent.give(source)
		defer unix.Close(tree)
		if err := r.stock.keep(tree); err != nil {
			return -1, err
		}
		defer unix.Unmount(fmt.Sprintf("/proc/self/fd/%d", tree), unix.MNT_DETACH) //nolint:errcheck // it is out of reach anyway
		trees[source] = tree
	}
	return newOverlay(step, func(dir string) (int, error) {
		if dir == step.Source {
			return openNoLinks(trees[dir], ".", unix.O_PATH)
		}
		return openNoLinks(trees[path.Dir(step.Upper)], path.Base(dir), unix.O_PATH)
	})
}

// CloneScratch returns a copy of the mount of a folder in scratch space, without
// the mounts below it. For any other folder it fails with EXDEV.
func (r *Root) CloneScratch(target string) (int, error) {
	at, err := r.open(target)
	if err != nil {
		return -1, err
	}
	defer unix.Close(at)
	stat, err := statOf(at)
	if err != nil {
		return -1, err
	}
	if _, scratch := r.scratch[stat.Dev]; !scratch {
		return -1, unix.EXDEV
	}
	return cloneMount(at)
}
