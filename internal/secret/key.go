package secret

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
)

// Where a store's key is kept.
const (
	inKeychain = "keychain"
	inFile     = "file"
)

type storeKey struct {
	identity *age.X25519Identity
	place    string
}

func (s *Store) keyPath() string { return filepath.Join(s.env.DataDir(), "secrets.key") }

// newKey returns the key for a new store, once it has been saved.
func (s *Store) newKey() (*storeKey, error) {
	// A key file is never replaced: a store that was moved aside may need it.
	if _, err := os.Lstat(s.keyPath()); !errors.Is(err, fs.ErrNotExist) {
		return s.loadKey(envelope{Key: inFile})
	}
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, err
	}
	account := identity.Recipient().String()
	if s.keychain.set(account, identity.String()) == nil {
		if kept, err := s.keychain.get(account); err == nil && kept == identity.String() {
			return &storeKey{identity, inKeychain}, nil
		}
	}
	if err := fsutil.WriteAtomic(s.keyPath(), []byte(identity.String()+"\n"), 0o600); err != nil {
		return nil, s.unwritable(err)
	}
	return &storeKey{identity, inFile}, nil
}

func (s *Store) loadKey(file envelope) (*storeKey, error) {
	var text string
	var err error
	where := s.env.Tilde(s.keyPath())
	if file.Key == inKeychain {
		where = "the keychain"
		if text, err = s.keychain.get(file.Recipient); err != nil {
			return nil, fault.Wrap(err, "cannot get the secret store's key from the keychain",
				"run this in your desktop session, with its keyring unlocked")
		}
	} else if text, err = s.readKeyFile(); err != nil {
		return nil, err
	}
	identity, err := age.ParseX25519Identity(strings.TrimSpace(text))
	if err != nil {
		return nil, fault.New(fmt.Sprintf("the secret store's key in %s is damaged, and was left as it is", where),
			"restore it from a backup, or move the key and the store aside and set each secret again")
	}
	return &storeKey{identity, file.Key}, nil
}

func (s *Store) readKeyFile() (string, error) {
	path := s.keyPath()
	if info, err := os.Stat(path); err == nil && info.Mode().Perm()&0o077 != 0 {
		return "", fault.New(fmt.Sprintf("the secret store's key %s is open to other users", s.env.Tilde(path)),
			"chmod 600 "+fault.ShellWord(s.env.Tilde(path)))
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", fault.Wrap(err, "cannot read the secret store's key", startOver)
	}
	return string(data), nil
}
