// Package bridge lets a sandbox have three things done on the host: a link opened,
// an image pasted, and a commit signed by gpg. Inside, paddock stands in for the
// usual programs. The display, the bus and gpg's agent stay out of reach.
package bridge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"time"

	"paddock/internal/plan"
	"paddock/internal/secretref"
)

const (
	// Dir holds the stand-in programs inside, and Socket is where they ask.
	Dir    = plan.RunDir + "/bridge"
	Socket = plan.RunDir + "/bridge.sock"
	// MaxRequest bounds a request as it is sent.
	MaxRequest = 2 << 20

	maxOutput = 32 << 20
	// patience leaves time to type a passphrase.
	patience = 2 * time.Minute
)

// Op is what a Request asks for.
type Op string

// The operations.
const (
	Open      Op = "open"
	ListTypes Op = "types"
	Paste     Op = "paste"
	Sign      Op = "sign"
)

// Request comes from inside, and is hostile.
type Request struct {
	Op Op
	// Data is an address, a media type, or the object to sign.
	Data []byte
}

// Reply is what the stand-in prints.
type Reply struct {
	Stdout, Stderr []byte
	Error          string
}

// Off is the refusal of an operation that the user has not opted into.
func Off(op Op) error {
	switch op {
	case Open:
		return errors.New(`links are not opened from this sandbox; start it with --open-links, or set "desktop": {"openLinks": true}`)
	case Sign:
		return errors.New("this sandbox cannot sign; run outside, then start again: paddock connect signing")
	default:
		return errors.New(`images are not pasted into this sandbox; start it with --paste-images, or set "desktop": {"pasteImages": true}`)
	}
}

// Host does the work outside.
type Host struct{ *secretref.Resolver }

func isImage(mediaType string) bool {
	return slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp"}, mediaType)
}

// Types lists the kinds of image that the clipboard holds, one on a line.
func (h Host) Types(ctx context.Context) ([]byte, error) {
	all, err := h.clipboard(ctx, []string{"--list-types"}, "TARGETS")
	types := slices.DeleteFunc(strings.Fields(string(all)), func(each string) bool { return !isImage(each) })
	if err == nil && len(types) == 0 {
		err = errNoImage
	}
	return []byte(strings.Join(types, "\n") + "\n"), err
}

var errNoImage = errors.New("the clipboard holds no such image")

// Image returns the clipboard's image. Text is never handed over: it is often a password.
func (h Host) Image(ctx context.Context, unsafeType string) ([]byte, error) {
	if !isImage(unsafeType) {
		return nil, errors.New("only images are pasted, as PNG, JPEG, GIF, WebP or BMP")
	}
	types, err := h.Types(ctx)
	if err != nil || !slices.Contains(strings.Fields(string(types)), unsafeType) {
		return nil, cmp.Or(err, errNoImage)
	}
	// Some programs give their text whichever type is asked for.
	image, err := h.clipboard(ctx, []string{"--no-newline", "--type", unsafeType}, unsafeType)
	if err != nil || http.DetectContentType(image) != unsafeType {
		return nil, cmp.Or(err, errNoImage)
	}
	return image, nil
}

func (h Host) clipboard(ctx context.Context, wayland []string, target string) (out []byte, err error) {
	err = exec.ErrNotFound
	if h.Env.Get("WAYLAND_DISPLAY") != "" {
		out, _, err = h.run(ctx, nil, "wl-paste", wayland...)
	}
	if errors.Is(err, exec.ErrNotFound) {
		out, _, err = h.run(ctx, nil, "xclip", "-selection", "clipboard", "-t", target, "-o")
	}
	if errors.Is(err, exec.ErrNotFound) {
		return nil, errors.New("the host has neither wl-paste nor xclip; install wl-clipboard or xclip")
	} else if err != nil {
		return nil, errors.New("the clipboard is empty, cannot be read, or holds more than 32 MiB")
	}
	return out, nil
}

// SignObject has gpg sign a commit or a tag with key. Nothing else is signed, so
// that the signature cannot pass for that of a release or a message.
func (h Host) SignObject(ctx context.Context, program, key string, unsafeObject []byte) (signature, status []byte, err error) {
	first, rest, _ := strings.Cut(string(unsafeObject), "\n")
	kind, id, _ := strings.Cut(first, " ")
	head, _, _ := strings.Cut(rest, "\n\n")
	isID := (len(id) == 40 || len(id) == 64) && strings.Trim(id, "0123456789abcdef") == ""
	if by := map[string]string{"tree": "\ncommitter ", "object": "\ntagger "}[kind]; !isID || by == "" || !strings.Contains(head, by) {
		return nil, nil, errors.New("only commits and tags are signed")
	}
	signature, status, err = h.run(ctx, unsafeObject, program, "--status-fd=2", "-bsau", key)
	if err != nil {
		err = fmt.Errorf("gpg failed on the host (%w); sign something outside first, so that its agent has the passphrase", err)
	}
	return signature, status, err
}

func (h Host) run(ctx context.Context, stdin []byte, name string, args ...string) (stdout, stderr []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var out, said bounded
	cmd := h.Command(ctx, name, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(stdin), &out, &said
	if err = cmd.Run(); errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	return out, said, err
}

type bounded []byte

func (b *bounded) Write(p []byte) (int, error) {
	if len(*b)+len(p) > maxOutput {
		return 0, io.ErrShortBuffer
	}
	*b = append(*b, p...)
	return len(p), nil
}
