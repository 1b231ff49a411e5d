//go:build linux

package container

import (
	"io/fs"
	"os"
	"path"

	"paddock/internal/boundary"
	"paddock/internal/fault"
	"paddock/internal/plan"
)

// pinsPath is a folder that nothing inside can enter.
const pinsPath = plan.RunDir + "/pins"

func (t *tree) cover(step plan.Step) error {
	source := t.onHost(step.Target)
	if t.image != "" && t.above(step.Target).Target == "/" {
		return fault.New("a rule cannot hide a part of an image", "leave that file out of the image")
	}
	info, err := os.Lstat(source)
	switch {
	case err != nil:
		return err
	case info.Mode()&fs.ModeSymlink != 0 && byPolicy(step):
		return Kind().Require(boundary.FixLinks, "that rule")
	case info.Mode()&fs.ModeSymlink != 0:
		t.Notef("%s is a link, which the container boundary cannot keep from being replaced", t.Env.Tilde(step.Target))
		return nil
	case step.Op == plan.Hide && info.IsDir():
		return t.put(mount{Source: path.Join(t.dir, blankFolder), Target: step.Target, ReadOnly: true}, true)
	case step.Op == plan.Hide:
		return t.put(mount{Source: path.Join(t.dir, blankFile), Target: step.Target, ReadOnly: true}, true)
	}
	if step.Op == plan.Pin {
		t.pins = append(t.pins, source)
		return nil
	}
	if err := t.put(mount{Source: source, Target: step.Target, ReadOnly: true}, false); err != nil {
		return err
	}
	return t.protectBelow(step.Target)
}

// hideEngines covers the engines' sockets where a shown folder holds them.
func (t *tree) hideEngines() error {
	for _, socket := range engineSockets(t.Env) {
		if _, err := os.Lstat(socket); err != nil || t.onHost(socket) != socket {
			continue
		}
		if err := t.cover(plan.Step{Op: plan.Hide, Target: socket}); err != nil {
			return err
		}
	}
	return nil
}

// pin makes folders mount points, which cannot be renamed. That holds if they are
// one anywhere in the container, so it is done in a second mount of each parent,
// out of reach: in the tree, renames into the folder would fail with EXDEV.
func (t *tree) pin() error {
	if len(t.pins) == 0 {
		return nil
	}
	// It can be listed but not entered, and its mount keeps that mode from being changed.
	if err := t.apply(plan.Step{Op: plan.Scratch, Target: pinsPath, Mode: 0o400}); err != nil {
		return err
	}
	t.above(pinsPath).ReadOnly = true
	twins := map[string]string{}
	for _, folder := range t.pins {
		parent := path.Dir(folder)
		if twins[parent] == "" {
			twins[parent] = path.Join(pinsPath, t.newName())
			if err := t.put(mount{Source: parent, Target: twins[parent], ReadOnly: true}, true); err != nil {
				return err
			}
		}
		if err := t.cover(plan.Step{Op: plan.Hide, Target: path.Join(twins[parent], path.Base(folder))}); err != nil {
			return err
		}
	}
	return nil
}
