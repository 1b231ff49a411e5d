package agentstate

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"paddock/internal/keyfile"
)

// maxHeld and maxChanges bound what one hostile file costs the supervisor.
const (
	maxHeld    = 32
	maxChanges = 10_000
)

// verdict is where one changed key goes.
type verdict int

const (
	hold verdict = iota
	keep
	private
)

func (c *copied) judge(change keyfile.Change) verdict {
	matches := func(patterns []string) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool { return keyfile.Match(pattern, change.Key, change.Value) })
	}
	switch {
	case c.holdsStandIn(change.Value):
		return hold
	case c.opts.Configure:
		return keep
	case matches(c.rule.Hold), !change.Remove && active(change):
		return hold
	case matches(c.rule.Keep):
		return keep
	case matches(c.rule.Private):
		return private
	}
	return hold
}

// active reports whether an agent would do more with a change than read it,
// whatever its key: Pi runs a value that starts with "!", opencode and Gemini
// put files and variables in, and JavaScript's merges follow "__proto__".
func active(change keyfile.Change) bool {
	if slices.Contains(change.Key, "__proto__") || slices.Contains(change.Key, "constructor") {
		return true
	}
	all := fmt.Sprint(change.Key, change.Value)
	text, _ := change.Value.(string)
	text = strings.TrimSpace(text)
	return strings.Contains(all, "{file:") || strings.Contains(all, "{env:") ||
		strings.HasPrefix(text, "!") || strings.HasPrefix(text, "$") || strings.Contains(text, "${") || strings.Contains(text, "$(")
}

// holdsStandIn finds a key that would be worthless once the sandbox has ended.
func (c *copied) holdsStandIn(value any) bool {
	text, _ := value.(string)
	_, ok := c.opts.StandIns[text]
	return ok
}

// carry sends each change where it belongs.
func (c *copied) carry(changes []keyfile.Change) error {
	if len(changes) > maxChanges {
		return fmt.Errorf("more than %d keys changed at once", maxChanges)
	}
	// Half of a new sign-in would only make the agent fail on it.
	spoilt := map[string]bool{}
	for _, change := range changes {
		if _, known := c.base[change.Key[0]]; c.rule.Login && !known && c.judge(change) == hold {
			spoilt[change.Key[0]] = true
		}
	}
	var kept, remembered []keyfile.Change
	for _, change := range changes {
		switch verdict := c.judge(change); {
		case verdict != keep && c.filler(change):
		case verdict == hold || spoilt[change.Key[0]]:
			c.holdBack(change)
		case verdict == keep:
			kept = append(kept, c.realApproval(change))
		default:
			remembered = append(remembered, change)
		}
	}
	return errors.Join(c.edit(c.host, kept), c.remember(remembered))
}

// filler reports whether a change only spells a missing list out as an empty
// one, as agents do for every key that they know.
func (c *copied) filler(change keyfile.Change) bool {
	list, isList := change.Value.([]any)
	_, had := c.base.Get(change.Key...)
	return isList && len(list) == 0 && !had
}

func (c *copied) holdBack(change keyfile.Change) {
	if len(c.held) >= maxHeld {
		return
	}
	const parts, length = 3, 120
	name := change.Key[:min(len(change.Key), parts)].String()
	c.held[name[:min(len(name), length)]] = true
}

// edit applies changes to a host file as it is now, so that what others changed
// in the meantime stays. One change that does not fit does not stop the rest.
func (c *copied) edit(path string, changes []keyfile.Change) error {
	if len(changes) == 0 {
		return nil
	}
	return c.store.rewrite(path, func(text []byte) ([]byte, error) {
		if _, err := c.format.Parse(text); err != nil {
			return nil, err
		}
		edited, err := c.format.Edit(text, changes)
		if err == nil || len(changes) > maxHeld {
			return edited, err
		}
		for _, change := range changes {
			if edited, err := c.format.Edit(text, []keyfile.Change{change}); err == nil {
				text = edited
			} else {
				c.holdBack(change)
			}
		}
		return text, nil
	})
}

// signOut removes from the host the credentials that the sandbox had and
// deleted, unless they were renewed since, and the file if that empties it.
func (c *copied) signOut() error {
	emptied := false
	err := c.store.rewrite(c.host, func(text []byte) ([]byte, error) {
		if c.rule.Whole {
			emptied = slices.Equal(text, c.text)
			return text, nil
		}
		onHost, err := c.format.Parse(text)
		if err != nil || slices.ContainsFunc(keyfile.Diff(c.base, onHost), func(change keyfile.Change) bool { return c.judge(change) == keep }) {
			return text, err
		}
		all := keyfile.Diff(onHost, nil)
		removals := slices.DeleteFunc(slices.Clone(all), func(change keyfile.Change) bool { return c.judge(change) != keep })
		emptied = len(removals) == len(all)
		return c.format.Edit(text, removals)
	})
	if info, statErr := os.Lstat(c.named); err == nil && emptied && statErr == nil && info.Mode().IsRegular() {
		return os.Remove(c.named)
	}
	return err
}
