package agentstate

import (
	"slices"

	"paddock/internal/keyfile"
)

// Claude Code asks once whether to use the key in its environment, and files the
// answer under the key's last characters. A stand-in is new in every sandbox, so
// the copy lists the stand-in's ending wherever the host lists the real one's.
const endingLength = 20

// approvals returns the changes that turn the host's lists into the copy's.
func (c *copied) approvals() (changes []keyfile.Change) {
	if c.rule.KeyEndings == "" || len(c.opts.StandIns) == 0 {
		return nil
	}
	for _, key := range c.base.Find(c.rule.KeyEndings) {
		list, _ := c.base.Get(key...)
		changes = append(changes, keyfile.Change{Key: key, Value: c.swapEndings(list, false)})
	}
	return changes
}

// realApproval turns a change to the copy's lists into one to the host's.
func (c *copied) realApproval(change keyfile.Change) keyfile.Change {
	if c.rule.KeyEndings != "" && keyfile.Match(c.rule.KeyEndings, change.Key, change.Value) {
		change.Value = c.swapEndings(change.Value, true)
	}
	return change
}

func (c *copied) swapEndings(value any, outward bool) any {
	list, ok := value.([]any)
	if !ok {
		return value
	}
	list = slices.Clone(list)
	for standIn, real := range c.opts.StandIns {
		from, to := ending(real), ending(standIn)
		if outward {
			from, to = to, from
		}
		for i, item := range list {
			if real != "" && item == from {
				list[i] = to
			}
		}
	}
	return list
}

func ending(key string) string { return key[max(0, len(key)-endingLength):] }
