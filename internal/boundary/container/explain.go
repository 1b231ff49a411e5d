//go:build linux

package container

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/link"
)

const subordinateRemedy = "install uidmap, give yourself ids that nobody else has " +
	"(`sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 $USER`), and run `podman system migrate`"

var errNoImage = errors.New("the image is not on this machine")

// Explain implements link.Machine.
func (in *instance) Explain(lost error) error {
	said, name, image := in.client.said(), in.engine.name, fault.ShellWord(in.tree.image)
	switch {
	case errors.Is(lost, link.ErrSilent):
		return fault.Wrap(lost, "the container was ended", fmt.Sprintf("see whether `%s info` answers", name))
	case in.client.lackedImage():
		return fault.Wrap(errNoImage, "cannot use "+image, fmt.Sprintf("get it with `%s pull %s`; paddock pulls nothing itself", name, image))
	case mentions(said, "invalid reference format", "must be lowercase"):
		return fault.New(image+" is not the name of an image", fmt.Sprintf("write one such as debian:12; `%s images` lists yours", name))
	case said == "":
		return fault.New("the container ended unexpectedly", "see whether something killed it, such as a lack of memory")
	}
	return in.engine.failure(said)
}

// failure adds a remedy to an engine's last words.
func (e engine) failure(said string) error {
	cause := fmt.Sprintf("%s failed: %s", e.name, fault.Escape(said))
	switch {
	case mentions(said, "cannot clone", "cannot setres", "cannot re-exec"):
		return fault.New(cause, "rootless podman needs a user namespace: run paddock outside any other, and see `paddock doctor`; or use Docker, or --boundary landlock")
	case mentions(said, "subuid", "subgid", "newuidmap", "newgidmap", "not enough IDs", "insufficient UIDs", "keep-id requires"):
		return fault.New(cause, subordinateRemedy)
	}
	return fault.New(cause, fmt.Sprintf("see whether `%s run` works for you; or use --boundary native", e.name))
}

func mentions(said string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(strings.ToLower(said), strings.ToLower(phrase)) })
}
