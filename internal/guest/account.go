//go:build linux

package guest

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"paddock/internal/wire"
)

// handleAccount has the requests that come before the build, in a sandbox that
// is to run as another account.
func (g *guest) handleAccount(request wire.Request) ([]*os.File, error) {
	switch {
	case g.root != nil || g.otherUser:
		return nil, errors.New("the sandbox has its account already")
	case request.Op == wire.OpLend:
		return asFiles(g.lent.Take(request.Path))
	}
	// No thread may be in the middle of something while its ids change.
	if _, err := g.network(); err != nil {
		return nil, err
	}
	g.otherUser = true
	// The user's ids have no name in this namespace, so there is no way back.
	// Its capabilities stay, since neither id is the namespace's root.
	uid, gid := request.UID, request.GID
	if err := errors.Join(syscall.Setgroups(nil), syscall.Setresgid(gid, gid, gid), syscall.Setresuid(uid, uid, uid)); err != nil {
		return nil, err
	}
	// The change has reset both. Had the supervisor gone meanwhile, its channel would end the guest.
	return nil, errors.Join(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0))
}

// closedPipe reports whether a command could not open a stream anew, as
// /dev/stdout does, because it is a pipe of the user's.
func (g *guest) closedPipe(info fs.FileInfo) bool {
	return g.otherUser && info.Mode().Type() == fs.ModeNamedPipe
}
