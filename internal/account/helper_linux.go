package account

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"paddock/internal/wire"
)

// version is that of the requests. Root's copy of the helper outlives upgrades.
const version = 1

const (
	opGreet = "greet"
	opAdmit = "admit"
	opSwap  = "swap"
)

// holdArgument has the helper do nothing until its input ends. No account has such a name.
const holdArgument = ":hold"

type request struct {
	Version int
	Op      string
	PID     int  `json:",omitempty"`
	Deep    bool `json:",omitempty"`
}

type reply struct {
	Error string
	Errno int
}

// Serve is the helper. It runs as root for whoever called sudo, and answers on
// its stdin until that ends. It takes no path, and runs nothing of the caller's.
func Serve(args []string) error {
	if len(args) == 1 && args[0] == holdArgument {
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	}
	if len(args) != 1 || os.Geteuid() != 0 {
		return errors.New(HelperName + " is started by paddock, through sudo")
	}
	owner, err := caller()
	if err != nil {
		return err
	}
	found, err := Find(args[0], owner)
	if err != nil {
		return err
	}
	channel, err := wire.HostEnd(os.Stdin)
	if err != nil {
		return fmt.Errorf("%s is started by paddock, through sudo: %w", HelperName, err)
	}
	s := service{owner: owner, account: found.IDs}
	if s.swapped, err = swappingNamespace(owner, found.IDs); err != nil {
		return fmt.Errorf("make a user namespace: %w", err)
	}
	for {
		var unsafeRequest request
		files, err := channel.Receive(&unsafeRequest)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var answer reply
		if err := s.handle(unsafeRequest, files); err != nil {
			errno, _ := errors.AsType[syscall.Errno](err)
			answer = reply{strings.TrimSuffix(err.Error(), ": "+errno.Error()), int(errno)}
		}
		wire.CloseAll(files)
		if err := channel.Send(answer); err != nil {
			return err
		}
	}
}

// caller returns who ran sudo, or root if none did. The kernel must agree on who
// made the channel: where sudo does not reset the environment, its variables are the caller's to set.
func caller() (IDs, error) {
	peer, err := unix.GetsockoptUcred(unix.Stdin, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return IDs{}, fmt.Errorf("%s is started by paddock, through sudo: %w", HelperName, err)
	}
	maker := IDs{int(peer.Uid), int(peer.Gid)}
	uid, gid := cmp.Or(os.Getenv("SUDO_UID"), "0"), cmp.Or(os.Getenv("SUDO_GID"), strconv.Itoa(os.Getgid()))
	if uid != strconv.Itoa(maker.UID) || gid != strconv.Itoa(maker.GID) {
		return IDs{}, errors.New(HelperName + " answers only whoever ran sudo, and its input is another's")
	}
	return maker, nil
}

type service struct {
	owner, account IDs
	// swapped is a user namespace in which the two have changed places.
	swapped *os.File
}

func (s service) handle(r request, files []*os.File) error {
	switch {
	case r.Version != version:
		return fmt.Errorf("%s is from another release of paddock", HelperPath)
	case r.Op == opGreet:
		return nil
	case r.Op == opAdmit:
		return s.admit(r.PID)
	case r.Op == opSwap && len(files) == 1:
		flags := uint(unix.AT_EMPTY_PATH)
		if r.Deep {
			flags |= unix.AT_RECURSIVE
		}
		// The kernel does this only to mounts that are attached nowhere.
		attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP | unix.MOUNT_ATTR_NOSUID, Userns_fd: uint64(s.swapped.Fd())}
		return os.NewSyscallError("mount_setattr", unix.MountSetattr(int(files[0].Fd()), "", flags, &attr))
	}
	return errors.New("unknown request")
}

func (s service) admit(pid int) error {
	// The folder stays that of one process, even if its id is given out again.
	process, err := os.OpenRoot("/proc/" + strconv.Itoa(pid))
	if err != nil {
		return err
	}
	defer process.Close()
	dir, err := process.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	namespace, err := unix.Openat(int(dir.Fd()), "ns/user", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("open the namespace", err)
	}
	defer unix.Close(namespace)
	if maker, err := unix.IoctlGetUint32(namespace, unix.NS_GET_OWNER_UID); err != nil || int(maker) != s.owner.UID {
		return fmt.Errorf("process %d is not in a user namespace of yours", pid)
	}
	// The kernel takes each map once, and only from the namespace's parent.
	for file, id := range map[string]int{"uid_map": s.account.UID, "gid_map": s.account.GID} {
		if err := process.WriteFile(file, fmt.Appendf(nil, "%d %[1]d 1\n", id), 0); err != nil {
			return err
		}
	}
	return nil
}

func swappingNamespace(a, b IDs) (*os.File, error) {
	gids, gidErr := os.ReadFile("/proc/self/gid_map")
	// No other user is mapped. The caller can give the files of a tmpfs of their
	// own any id, and must not get a mount on which they pass for root's.
	uids := swapping("", a.UID, b.UID)
	// A namespace can only be made with a process in it.
	holder := &exec.Cmd{Path: "/proc/self/exe", Args: []string{HelperName, holdArgument}, Env: []string{}, SysProcAttr: &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER,
		UidMappings: uids, GidMappings: swapping(string(gids), a.GID, b.GID),
	}}
	input, err := holder.StdinPipe()
	if err = errors.Join(gidErr, err); err != nil {
		return nil, err
	}
	if err := holder.Start(); err != nil {
		return nil, err
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", holder.Process.Pid))
	_, _, _ = holder.Process.Kill(), input.Close(), holder.Wait()
	return namespace, err
}

// swapping maps a and b to each other, and every other id of ownMap to itself.
func swapping(ownMap string, a, b int) []syscall.SysProcIDMap {
	all := []syscall.SysProcIDMap{{ContainerID: a, HostID: b, Size: 1}, {ContainerID: b, HostID: a, Size: 1}}
	for line := range strings.Lines(ownMap) {
		var first, outside, count int
		if _, err := fmt.Sscan(line, &first, &outside, &count); err != nil {
			continue
		}
		end := first + count
		for _, cut := range []int{min(a, b), max(a, b), end} {
			if cut < first || cut > end {
				continue
			}
			if cut > first {
				all = append(all, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: cut - first})
			}
			first = cut + 1
		}
	}
	return all
}
