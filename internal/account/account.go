// Package account lets a sandbox run as another account of this machine, for
// "process.user".
//
// The account's commands see the user's granted files through mounts that swap
// the two ids. So what they write is the user's on the disk from the first byte,
// whatever its mode, and there is nothing to hand back after a crash.
//
// Only root can map another account's id or make such a mount. A helper that
// sudo starts does those two things and nothing else. It gives the user all of
// the account's rights, and the account none of the user's.
package account

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path"
	"strconv"
	"strings"

	"paddock/internal/fault"
)

const (
	// HelperName is the role of the binary's copy that runs as root.
	HelperName = "paddock-account"
	// HelperPath is where root keeps that copy, out of the user's reach.
	HelperPath = "/usr/local/libexec/" + HelperName
	// noHome is the home of an account that the steps make.
	noHome = "/nonexistent"
)

// IDs are a user and a group.
type IDs struct{ UID, GID int }

// Account is the account that commands run as.
type Account struct {
	Name string
	IDs
}

// Find returns the account with that name, if a sandbox of owner's gains
// something by running as it.
func Find(name string, owner IDs) (Account, error) {
	entry, err := user.Lookup(name)
	if _, unknown := errors.AsType[user.UnknownUserError](err); unknown {
		return Account{}, notSetUp(fmt.Errorf("/etc/passwd has no account %s", name), name, owner)
	} else if err != nil {
		return Account{}, fault.Wrap(err, "cannot look up process.user", "see that /etc/passwd can be read")
	}
	uid, uidErr := strconv.Atoi(entry.Uid)
	gid, gidErr := strconv.Atoi(entry.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return Account{}, fault.Wrap(err, "the entry of "+name+" in /etc/passwd is broken", "mend it with vipw")
	}
	found := Account{name, IDs{uid, gid}}
	if flaw := found.flaw(owner); flaw != "" {
		return Account{}, fault.New(fmt.Sprintf("process.user names %s, which %s", name, flaw),
			`name an account that is only for sandboxes, such as "paddock-agent"; `+"`paddock doctor` then says how to make it")
	}
	return found, nil
}

func (a Account) flaw(owner IDs) string {
	// The kernel shows an id that has no mapping as this one.
	const overflow = 65534
	switch {
	case a.UID == owner.UID:
		return "is your own account"
	case a.UID == 0 || a.GID == 0:
		return "has root's user or group"
	case a.GID == owner.GID:
		return "shares your group"
	case a.UID == overflow || a.GID == overflow:
		return "has the user or group of nobody, as other services do"
	}
	return ""
}

// notSetUp gives a cause the one-time steps as its remedy.
func notSetUp(cause error, name string, owner IDs) error {
	remedy := "once, as root:\n" + strings.Join(steps(name, owner, executable()), "\n")
	if entry, err := user.Lookup(name); err == nil && entry.HomeDir != noHome {
		remedy = name + " has a home, so it may be a person's or a service's, and these steps give you all of its rights. " +
			"Name a new account; or, if it is only for sandboxes, " + remedy
	}
	return fault.Wrap(cause, "process.user is not set up", remedy)
}

// steps are lines of sh. To take them again does no harm.
func steps(name string, owner IDs, binary string) []string {
	word := fault.ShellWord(name)
	all := []string{fmt.Sprintf("getent passwd %s >/dev/null || "+
		"useradd --system --user-group --no-create-home --home-dir %s --shell /usr/sbin/nologin %[1]s", word, noHome)}
	if owner.UID == 0 {
		return all
	}
	// The rule names the argument, so it is good for that account only, and takes no variables.
	rule := fmt.Sprintf("#%d ALL=(root) NOPASSWD:NOSETENV: %s %s", owner.UID, HelperPath, name)
	return append(all,
		fmt.Sprintf("install -d -m 755 %s && install -m 755 %s %s", path.Dir(HelperPath), fault.ShellWord(binary), HelperPath),
		fmt.Sprintf("(umask 227; echo %s > %s)", fault.ShellWord(rule), fault.ShellWord(fmt.Sprintf("/etc/sudoers.d/paddock-%d-%s", owner.UID, name))))
}

func executable() string {
	if file, err := os.Executable(); err == nil {
		return file
	}
	return "/usr/bin/paddock"
}
