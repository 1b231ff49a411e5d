package agentstate

import (
	"slices"
	"strings"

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
	account := entry.Account
	for _, part := range strings.Split(entry.Account, "{")[1:] {
		key, _, _ := strings.Cut(part, "}")
		value := c.base.Text(strings.Split(key, ".")...)
		if value == "" {
			return nil
		}
		account = strings.Replace(account, "{"+key+"}", value, 1)
	}
	text, err := c.opts.Keyring(entry.Service, account)
	if err != nil {
		return nil // there is no keyring, or no such entry; the agent will ask for a sign-in
	}
	if c.lent = (keyfile.Tree{entry.Under: map[string]any{account: text}}); entry.Under == "" {
		c.lent, _ = keyfile.JSON.Parse([]byte(text))
	}
	return slices.DeleteFunc(keyfile.Diff(nil, c.lent), func(change keyfile.Change) bool {
		_, inFile := c.base.Get(change.Key...)
		_, isText := change.Value.(string)
		return inFile || !isText
	})
}
