package agentstate

import (
	"slices"

	"paddock/internal/keyfile"
)

// fromKeyring returns the changes that add the agent's keyring entry to the
// copy. What the file itself holds wins, since a sandbox saves its sign-in there.
// They are part of the copy's base, so none of them is written to the host's disk.
func (c *copied) fromKeyring() []keyfile.Change {
	entry := c.rule.Keyring
	if entry == nil || c.opts.Keyring == nil {
		return nil
	}
	text, err := c.opts.Keyring(entry.Service, entry.Account)
	if err != nil {
		return nil // there is no keyring, or no such entry; the agent will ask for a sign-in
	}
	c.lent, _ = keyfile.JSON.Parse([]byte(text))
	return slices.DeleteFunc(keyfile.Diff(nil, c.lent), func(change keyfile.Change) bool {
		_, inFile := c.base.Get(change.Key...)
		_, isText := change.Value.(string)
		return inFile || !isText
	})
}
