package secret

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/zalando/go-keyring"

	"paddock/internal/userenv"
)

const (
	keychainService = "paddock"
	// keychainTimeout leaves time to answer the keyring's own prompt.
	keychainTimeout = time.Minute
)

var errNoBus = errors.New("there is no D-Bus session")

// keychain keeps a short text under a name.
type keychain interface {
	get(account string) (string, error)
	set(account, text string) error
}

// systemKeychain is the Secret Service. Its library starts dbus-launch when it
// finds no bus, which would leave a daemon behind, so it is not called then.
type systemKeychain struct{ env userenv.Env }

func (k systemKeychain) announced() bool {
	return runtime.GOOS != "linux" || strings.HasPrefix(k.env.Get("DBUS_SESSION_BUS_ADDRESS"), "unix:")
}

func (k systemKeychain) get(account string) (string, error) {
	return FromKeychain(k.env, keychainService, account)
}

// FromKeychain returns any program's entry in the user's keychain.
func FromKeychain(env userenv.Env, service, account string) (string, error) {
	k := systemKeychain{env}
	// cron is not told of the user's bus, but the library finds it here.
	if !k.announced() {
		if info, err := os.Stat(fmt.Sprintf("/run/user/%d/bus", k.env.UID)); err != nil || info.Mode().Type() != fs.ModeSocket {
			return "", errNoBus
		}
	}
	return inTime(func() (string, error) { return keyring.Get(service, account) })
}

func (k systemKeychain) set(account, text string) error {
	if !k.announced() {
		return errNoBus
	}
	_, err := inTime(func() (string, error) { return "", keyring.Set(keychainService, account, text) })
	return err
}

// inTime gives up on a call that cannot be cancelled.
func inTime(call func() (string, error)) (string, error) {
	type result struct {
		text string
		err  error
	}
	done := make(chan result, 1)
	go func() {
		text, err := call()
		done <- result{text, err}
	}()
	select {
	case r := <-done:
		return r.text, r.err
	case <-time.After(keychainTimeout):
		return "", errors.New("it did not answer")
	}
}
