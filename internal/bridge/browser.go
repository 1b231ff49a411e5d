package bridge

import (
	"context"
	"errors"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"paddock/internal/profile"
)

// WebHost returns the host and port of an http or https address. Any other kind
// could start a program on the host.
func WebHost(unsafeAddress string) (string, bool) {
	host, ok := profile.HostOf(unsafeAddress)
	// A browser ends the host at a backslash, and Go does not.
	return host, ok && !strings.ContainsFunc(unsafeAddress, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII || r == '\\' })
}

// Open hands a web address to $BROWSER, or else to the desktop's opener. It does not wait.
func (h Host) Open(address string) error {
	openers := []string{"xdg-open", "wslview"}
	if runtime.GOOS == "darwin" {
		openers = []string{"open"}
	}
	for _, choice := range append(filepath.SplitList(h.Env.Get("BROWSER")), openers...) {
		words := strings.Fields(choice)
		if h.Command(context.Background(), choice).Err == nil {
			words = []string{choice} // a path with a space in it
		}
		if len(words) == 0 {
			continue
		}
		if at := slices.Index(words, "%s"); at > 0 {
			words[at] = address
		} else {
			words = append(words, address)
		}
		// In a session of its own it outlives paddock, and leaves the terminal alone.
		browser := h.Command(context.Background(), words[0], words[1:]...)
		browser.Dir, browser.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
		if browser.Start() == nil {
			go func() { _ = browser.Wait() }()
			return nil
		}
	}
	return errors.New("the host has no browser to call; set BROWSER, or install xdg-utils")
}
