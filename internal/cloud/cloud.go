// Package cloud lends a sandbox the user's Bedrock or Vertex login. The sandbox
// holds made-up credentials, and the gateway authenticates its calls to models.
//
// No real credential, short-lived or not, goes inside, and no other API of the
// cloud is served. What the calls cost is not bounded.
package cloud

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/keyfile"
	"paddock/internal/userenv"
)

const (
	// patience bounds getting a credential.
	patience = time.Minute
	// margin is how long before its end a credential is renewed.
	margin = 2 * time.Minute
	// unknownLife is how long a credential that names no end is used before it is read again.
	unknownLife = 5 * time.Minute
)

// Host is the user's side of a loan.
type Host struct {
	Env   userenv.Env
	Roots func() *x509.CertPool
	// Writable reports whether a sandbox could have written a file.
	Writable func(file string) bool
	// Command prepares a program of the host's.
	Command func(ctx context.Context, name string, args ...string) *exec.Cmd
}

// Loan is what one sandbox is given.
type Loan struct {
	// Hosts, as "host:port", are where Sign must see the requests.
	Hosts   []string
	StandIn string
	Env     map[string]string
	// File is the path inside of made-up credentials, and Data its content.
	File string
	Data []byte
	// Sign authenticates a request that carries the stand-in, and leaves others alone.
	Sign func(out *http.Request, rawTarget string) (Signed, error)
	// Check reports whether the user has a login at all.
	Check func() error
}

// Signed is what Sign did: it sent these credentials, or made the answer itself.
type Signed struct {
	Sent   []string
	Answer []byte
}

// Service is one cloud's model API.
type Service struct {
	Name string
	// Lend reads no credential. The loan's file lies in dir.
	Lend func(host Host, dir string) (*Loan, error)
	// switches are the variables that make an agent use it.
	switches []string
}

// Services lists the clouds.
func Services() []Service {
	return []Service{
		{"bedrock", lendBedrock, []string{"CLAUDE_CODE_USE_BEDROCK"}},
		{"vertex", lendVertex, []string{"CLAUDE_CODE_USE_VERTEX", "GOOGLE_GENAI_USE_VERTEXAI"}},
	}
}

// ChosenBy returns the variable by which the user has chosen the service, or "".
func (s Service) ChosenBy(env userenv.Env) string {
	for _, name := range s.switches {
		if value := env.Get(name); value == "1" || strings.EqualFold(value, "true") {
			return name
		}
	}
	return ""
}

// passed returns the user's variables whose names match.
func (h Host) passed(patterns ...string) map[string]string {
	vars := map[string]string{}
	for _, variable := range h.Env.Vars {
		name, _, _ := strings.Cut(variable, "=")
		if slices.ContainsFunc(patterns, func(pattern string) bool { matched, _ := path.Match(pattern, name); return matched }) {
			vars[name] = h.Env.Get(name)
		}
	}
	return vars
}

// read returns a file of credentials, which may name a program to run or a server
// to send a key to. A sandbox must have had no hand in it.
func (h Host) read(file string) ([]byte, error) {
	if !path.IsAbs(file) || h.Writable(file) || h.Writable(fsutil.Resolve(file)) {
		return nil, fault.New(h.Env.Tilde(file)+" lies where a sandbox can write", "move it out of the project")
	}
	return keyfile.ReadFile(file)
}

func (h Host) output(name string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return h.Command(ctx, name, args...).Output()
}

func checkRegion(region string) error {
	if strings.Trim(region, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return fmt.Errorf("%q is not the name of a region", region)
	}
	return nil
}

// plainPath decodes a target's path, unless a server could take it for another.
func plainPath(rawTarget string) string {
	raw, _, _ := strings.Cut(rawTarget, "?")
	decoded, err := url.PathUnescape(raw)
	if err != nil || strings.ContainsAny(decoded, `\;%#?`) || path.Clean(decoded) != decoded {
		return ""
	}
	return decoded
}

// renewed returns a function that fetches a credential again shortly before its end.
func renewed[T any](fetch func() (T, time.Time, error)) func() (T, error) {
	var mu sync.Mutex
	var value T
	var until time.Time
	return func() (T, error) {
		mu.Lock()
		defer mu.Unlock()
		// By the wall clock, which runs on while the machine sleeps.
		if time.Now().Round(0).Add(margin).Before(until) {
			return value, nil
		}
		var err error
		if value, until, err = fetch(); err != nil {
			until = time.Time{}
		} else if until.IsZero() {
			until = time.Now().Add(unknownLife)
		}
		return value, err
	}
}
