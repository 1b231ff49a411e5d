package agentstate

import (
	"errors"
	"reflect"
	"slices"

	"paddock/internal/keyfile"
)

// overSuffix names the stored file that has the host's values from the time when
// the private ones were laid over them.
const overSuffix = ".over"

// remember saves changes for this project's later sandboxes.
func (c *copied) remember(changes []keyfile.Change) error {
	if len(changes) == 0 {
		return nil
	}
	if err := c.store.create(); err != nil {
		return err
	}
	over := make([]keyfile.Change, len(changes))
	for i, change := range changes {
		value, set := c.hostAtStart.Get(change.Key...)
		_, isTable := value.(map[string]any)
		over[i] = keyfile.Change{Key: change.Key, Value: value, Remove: !set || isTable}
	}
	path := c.store.settings(c.rule.Path)
	return errors.Join(c.edit(path, changes), c.edit(path+overSuffix, over))
}

// recall returns what remember saved, as far as the profile still allows it. A
// value that the user has changed on the host since then wins.
func (c *copied) recall() []keyfile.Change {
	if len(c.rule.Private) == 0 || c.opts.Configure {
		return nil
	}
	load := func(suffix string) keyfile.Tree {
		text, _ := keyfile.ReadFile(c.store.settings(c.rule.Path) + suffix)
		tree, _ := c.format.Parse(text) // a damaged one only means that the agent asks again
		return tree
	}
	over := load(overSuffix)
	return slices.DeleteFunc(keyfile.Diff(nil, load("")), func(change keyfile.Change) bool {
		then, _ := over.Get(change.Key...)
		now, _ := c.hostAtStart.Get(change.Key...)
		return c.judge(change) != private || !reflect.DeepEqual(then, now)
	})
}
