package bridge

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"paddock/internal/userenv"
)

// Signer is the name under which paddock stands in for gpg.
const Signer = "paddock-gpg"

// Programs lists the desktop's programs that paddock stands in for.
func Programs() []string {
	return []string{"xdg-open", "x-www-browser", "sensible-browser", "wl-paste", "xclip"}
}

// Main is the program of that name inside a sandbox.
func Main(name string, args []string) error {
	request, err := parse(name, args, os.Stdin)
	switch {
	case name == Signer && request.Op == "":
		return become("gpg", args) // Verifying needs no secret.
	case name != Signer && os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != "":
		// The sandbox has a display of its own, such as Xvfb's.
		_ = become(name, args)
	}
	if err != nil {
		return err
	}
	reply, err := call(request)
	if err != nil && request.Op == Open {
		return fmt.Errorf("%s was not opened: %w", request.Data, err)
	} else if err != nil {
		return err
	}
	_, _ = os.Stderr.Write(reply.Stderr)
	_, err = os.Stdout.Write(reply.Stdout)
	return err
}

func call(request Request) (reply Reply, err error) {
	conn, err := net.Dial("unix", userenv.RunPath(Socket))
	if err != nil {
		return reply, Off(request.Op)
	}
	defer func() { _ = conn.Close() }()
	if err = json.NewEncoder(conn).Encode(request); err == nil {
		err = json.NewDecoder(conn).Decode(&reply)
	}
	if reply.Error != "" {
		err = errors.New(reply.Error)
	}
	return reply, err
}

// become runs the real program in this one's place.
func become(name string, args []string) error {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if file, err := exec.LookPath(dir + "/" + name); err == nil && filepath.Clean(dir) != Dir {
			return syscall.Exec(file, append([]string{name}, args...), os.Environ())
		}
	}
	return fmt.Errorf("%s: %w", name, exec.ErrNotFound)
}

// parse reads the command lines with which agents and git call these programs.
func parse(name string, args []string, stdin io.Reader) (Request, error) {
	has := func(flags ...string) bool {
		return slices.ContainsFunc(args, func(arg string) bool { return slices.Contains(flags, arg) })
	}
	mediaType := "image/png"
	for i, arg := range args {
		if value, ok := strings.CutPrefix(arg, "--type="); ok {
			mediaType = value
		} else if slices.Contains([]string{"-t", "--type", "-target"}, arg) && i+1 < len(args) && args[i+1] != "image" {
			mediaType = args[i+1]
		}
	}
	typed := slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--type") }) || has("-t", "-target")
	switch {
	case name == Signer && !has("-bsau"):
		return Request{}, nil
	case name == Signer:
		object, err := io.ReadAll(io.LimitReader(stdin, MaxRequest))
		return Request{Op: Sign, Data: object}, err
	case name == "xclip" && !has("-o", "-out"):
		return Request{}, errors.New("a sandbox cannot change the clipboard")
	case name == "xclip" && mediaType == "TARGETS", name == "wl-paste" && has("-l", "--list-types"):
		return Request{Op: ListTypes}, nil
	case (name == "xclip" || name == "wl-paste") && !typed:
		return Request{}, errors.New("only images are pasted into a sandbox; paste text through the terminal")
	case name == "xclip" || name == "wl-paste":
		return Request{Op: Paste, Data: []byte(mediaType)}, nil
	case len(args) == 0:
		return Request{}, errors.New("usage: " + name + " URL")
	}
	return Request{Op: Open, Data: []byte(args[len(args)-1])}, nil
}
