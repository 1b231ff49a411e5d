package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"
)

// watch reports changes until it is hung up.
func (r Request) watch() error {
	if info, err := os.Stat(r.Path); err != nil {
		return err
	} else if !info.IsDir() {
		return fmt.Errorf("%s: %w", r.Path, unix.ENOTDIR)
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer watcher.Close()
	if err := r.add(watcher, r.Path, false); err != nil {
		return err
	}
	for err = reply(object{"start": object{}}); err == nil; {
		select {
		case err = <-watcher.Errors:
		case event := <-watcher.Events:
			err = r.report(event)
			if info, gone := os.Lstat(event.Name); err == nil && r.Recursive && event.Has(fsnotify.Create) && gone == nil && info.IsDir() {
				err = r.add(watcher, event.Name, true)
			}
		}
	}
	return err
}

// add watches a folder. In a new one, it reports what was made before the watch began.
func (r Request) add(watcher *fsnotify.Watcher, dir string, isNew bool) error {
	err := watcher.Add(dir)
	if dir != r.Path && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
		return nil
	}
	if err != nil || !r.Recursive {
		return err
	}
	entries, _ := os.ReadDir(dir) // it may have gone
	for _, each := range entries {
		path := filepath.Join(dir, each.Name())
		if isNew {
			err = r.report(fsnotify.Event{Name: path, Op: fsnotify.Create})
		}
		if err == nil && each.IsDir() {
			err = r.add(watcher, path, isNew)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r Request) report(event fsnotify.Event) error {
	name, err := filepath.Rel(r.Path, event.Name)
	for _, op := range []fsnotify.Op{fsnotify.Create, fsnotify.Write, fsnotify.Remove, fsnotify.Rename, fsnotify.Chmod} {
		if err != nil || !event.Has(op) {
			continue
		}
		change := object{"name": name, "type": "EVENT_TYPE_" + op.String()}
		if r.IncludeEntry && op != fsnotify.Remove && op != fsnotify.Rename {
			if found, err := describe(event.Name); err == nil {
				change["entry"] = found
			}
		}
		err = reply(object{"filesystem": change})
	}
	return err
}
