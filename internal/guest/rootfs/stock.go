//go:build linux

package rootfs

import (
	"errors"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"paddock/internal/plan"
)

const (
	blankFile = "file"
	blankDir  = "dir"
)

// stock is scratch space for what is mounted over other files. A mount can be
// cloned only while it is attached, so the stock lies under /proc, where no
// path leads to it.
type stock struct {
	fd    int
	names int
}

func (r *Root) newStock() (*stock, error) {
	fd, err := newFilesystem("tmpfs", unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV, "mode", "0")
	if err != nil {
		return nil, err
	}
	return &stock{fd: fd}, errors.Join(
		r.Attach(fd, "/proc"),
		unix.Mknodat(fd, blankFile, unix.S_IFREG, 0),
		unix.Mkdirat(fd, blankDir, 0),
	)
}

func (s *stock) newName() string {
	s.names++
	return strconv.Itoa(s.names)
}

// blank returns a mount to go over at that can be neither read nor written.
func (s *stock) blank(at int) (int, error) {
	if isDir(at) {
		return cloneTree(s.fd, blankDir, unix.MOUNT_ATTR_RDONLY)
	}
	return cloneTree(s.fd, blankFile, unix.MOUNT_ATTR_RDONLY)
}

// file returns a mount of the step's data.
func (s *stock) file(step plan.Step) (int, error) {
	name := s.newName()
	if err := writeFile(s.fd, name, step); err != nil {
		return -1, err
	}
	return cloneTree(s.fd, name, attributesOf(step))
}

// keep moves a tree of mounts in here, behind a folder that nothing inside can enter.
func (s *stock) keep(tree int) error {
	closed := s.newName()
	point := path.Join(closed, "withdrawn")
	if err := unix.Mkdirat(s.fd, closed, 0); err != nil {
		return err
	}
	if err := pointFor(tree)(s.fd, point); err != nil {
		return err
	}
	return unix.MoveMount(tree, "", s.fd, point, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// pin mounts over a second, unreachable mount of the folder at.
func (s *stock) pin(at int) error {
	twin, err := cloneMount(at)
	if errors.Is(err, unix.EINVAL) {
		// The host's mounts below it are locked to it.
		twin, err = cloneTree(at, "", 0)
	}
	if err != nil {
		return err
	}
	defer unix.Close(twin)
	if err := s.keep(twin); err != nil {
		return err
	}
	cover, err := s.blank(twin)
	if err != nil {
		return err
	}
	defer unix.Close(cover)
	return move(cover, twin)
}
