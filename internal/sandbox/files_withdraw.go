package sandbox

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"paddock/internal/kernel"
	"paddock/internal/plan"
)

// holdMountPoint keeps hold of the host's file that a grant is about to be mounted
// on. The mount falls off if the host removes or replaces that file.
func (s *Sandbox) holdMountPoint(target string) {
	if dir := filepath.Dir(target); !s.plan.Read(dir).Allow || s.plan.Private(dir) {
		return
	}
	if s.files.points == nil {
		s.files.points = map[string]*os.File{}
	}
	if fd, err := unix.Open(target, kernel.PathOnly|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
		s.files.points[target] = os.NewFile(uintptr(fd), target)
	}
}

// unmountGrant takes a grant's mount away, and leaves its path as made wants it.
func (s *Sandbox) unmountGrant(target string, made *plan.Plan) error {
	point := s.files.points[target]
	if point == nil {
		return s.instance.Unmount(target)
	}
	delete(s.files.points, target)
	defer point.Close()
	var stat unix.Stat_t
	fallen := unix.Fstat(int(point.Fd()), &stat) == nil && stat.Nlink == 0
	if !fallen {
		if err := s.instance.Unmount(target); err != nil {
			return err
		}
	}
	// Nothing covers a file that the host has made or changed during the grant.
	info, err := os.Lstat(target)
	if err != nil || !info.Mode().IsRegular() && !info.IsDir() {
		return nil //nolint:nilerr // nothing there to cover
	}
	steps := made.Cover(target, info.IsDir())
	if steps == nil {
		return nil
	}
	cover := steps[len(steps)-1]
	// A second cover on a folder would bury the parts of it that other rules grant.
	if info.IsDir() && !fallen && (cover.Op != plan.Hide || s.partlyHidden(target)) {
		return nil
	}
	return s.instance.Mount([]plan.Step{cover})
}
