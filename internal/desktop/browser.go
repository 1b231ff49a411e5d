package desktop

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"paddock/internal/userenv"
)

// OpenInBrowser hands a web address to $BROWSER, or else to the desktop's
// opener. It does not wait, and says nothing if there is neither: the caller
// prints the address too.
func OpenInBrowser(env userenv.Env, address string) {
	for _, choice := range append(filepath.SplitList(env.Get("BROWSER")), "xdg-open", "wslview") {
		words := strings.Fields(choice)
		if _, err := exec.LookPath(choice); err == nil {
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
		browser := exec.Command(words[0], words[1:]...)
		browser.Dir, browser.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
		if browser.Start() == nil {
			go func() { _ = browser.Wait() }()
			return
		}
	}
}
