//go:build linux

package guest

import (
	"os"

	"paddock/internal/guest/rootfs"
	"paddock/internal/plan"
	"paddock/internal/wire"
)

// MounterName is what the binary is called when it is started as the mounter.
const MounterName = "paddock-mounter"

// Mounter builds one tree of mounts for a running sandbox, hands it over and
// ends. It runs in namespaces of its own that still show the host, so that the
// guest never has to keep a way back there.
func Mounter() error {
	channel, err := wire.GuestEnd(os.NewFile(channelFD, "channel"))
	if err != nil {
		return err
	}
	var steps []plan.Step
	if _, err := channel.Receive(&steps); err != nil {
		return err
	}
	var files []*os.File
	root, err := rootfs.New(plan.Layout{Steps: steps})
	if err == nil {
		files, err = asFiles(root.Clone(steps[0].Target))
	}
	return respond(channel, wire.Reply{}, files, err)
}
