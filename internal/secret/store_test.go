package secret

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"paddock/internal/userenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fakeKeychain is absent while it is nil.
type fakeKeychain map[string]string

func (k fakeKeychain) get(account string) (string, error) {
	if text, ok := k[account]; ok {
		return text, nil
	}
	return "", errors.New("not found")
}

func (k fakeKeychain) set(account, text string) error {
	if k == nil {
		return errNoBus
	}
	k[account] = text
	return nil
}

func newStore(t *testing.T, chain fakeKeychain) *Store {
	t.Helper()
	return &Store{env: userenv.Env{Home: t.TempDir()}, keychain: chain}
}

// fixtureStore holds testdata/v1, whose key was made for it and guards nothing.
func fixtureStore(t *testing.T) *Store {
	t.Helper()
	s := newStore(t, nil)
	if err := errors.Join(os.CopyFS(s.env.DataDir(), os.DirFS("testdata/v1")), os.Chmod(s.keyPath(), 0o600)); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestVersion1Opens(t *testing.T) {
	if got := must(fixtureStore(t).All())["github"]; got.Value != "made-up-value" || fmt.Sprint(got.Hosts) != "[api.github.com]" {
		t.Errorf("got %+v", got)
	}
}

func TestKeyGoesToTheKeychainIfThereIsOne(t *testing.T) {
	for _, chain := range []fakeKeychain{nil, {}} {
		s := newStore(t, chain)
		if err := s.Set("a", Entry{Value: "made-up-value"}); err != nil || must(s.All())["a"].Value != "made-up-value" {
			t.Fatalf("the value did not come back: %v", err)
		}
		info, err := os.Stat(s.keyPath())
		if hasFile := err == nil; hasFile != (chain == nil) || hasFile && info.Mode().Perm() != 0o600 {
			t.Errorf("with the keychain %v, the key file is %v, %v", chain != nil, info, err)
		}
	}
}

func TestALostKeyIsNotReplaced(t *testing.T) {
	chain := fakeKeychain{}
	s := newStore(t, chain)
	_ = s.Set("a", Entry{Value: "1"})
	s.keychain = fakeKeychain{}
	if err := s.Set("b", Entry{Value: "2"}); err == nil || !strings.Contains(err.Error(), "keychain") {
		t.Errorf("got %v", err)
	}
	if s.keychain = chain; len(must(s.All())) != 1 {
		t.Error("the store changed")
	}
}

func TestWritersAtOnceLoseNothing(t *testing.T) {
	s := newStore(t, nil)
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() {
			if err := s.Set(fmt.Sprint(i), Entry{Value: "v"}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if got := must(s.All()); len(got) != 8 {
		t.Errorf("%d of 8 are stored", len(got))
	}
}

func TestAStoreThatCannotBeReadIsLeftAlone(t *testing.T) {
	good := string(must(os.ReadFile("testdata/v1/secrets.json")))
	tests := []struct{ name, content, want string }{
		{"empty", "", "damaged"},
		{"cut short", good[:len(good)/2], "damaged"},
		{"changed", good[:len(good)-24] + "AAAAAAAA" + good[len(good)-16:], "damaged"},
		{"newer", `{"version": 2, "secrets": {}}`, "version 2"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			s := fixtureStore(t)
			_ = os.WriteFile(s.Path(), []byte(tt.content), 0o600)
			_, listErr := s.All()
			for _, err := range []error{listErr, s.Set("a", Entry{Value: "v"}), s.Remove("github")} {
				if err == nil || !strings.Contains(err.Error(), tt.want) {
					t.Errorf("got %v, want %q", err, tt.want)
				}
			}
			if !bytes.Equal(must(os.ReadFile(s.Path())), []byte(tt.content)) {
				t.Error("the file changed")
			}
		})
	}
}

func TestAKeyThatOthersCanReadIsRefused(t *testing.T) {
	s := fixtureStore(t)
	_ = os.Chmod(s.keyPath(), 0o644)
	if _, err := s.All(); err == nil || !strings.Contains(err.Error(), "other users") {
		t.Errorf("got %v", err)
	}
}

func TestReadValue(t *testing.T) {
	longest := strings.Repeat("x", MaxValue)
	for in, want := range map[string]string{
		"key": "key", "key\n": "key", "key\r\n": "key", "a b é": "a b é", longest + "\r\n": longest,
		"": "", "\n": "", "key\n\n": "", "key\r": "", "k\tey": "", "key\x00": "", "\x1b[200~key": "", longest + "x": "", longest + "\r\nx": "",
	} {
		if got, err := ReadValue(strings.NewReader(in)); got != want || (err == nil) != (want != "") {
			t.Errorf("%.20q gave %.20q, %v", in, got, err)
		}
	}
}
