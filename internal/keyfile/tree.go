package keyfile

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Tree is a file's content. A value is a map[string]any, a []any or a scalar.
type Tree map[string]any

// Key is the way down a tree to one value.
type Key []string

func (k Key) String() string { return strings.Join(k, ".") }

// Change sets or removes one value.
type Change struct {
	Key    Key
	Value  any
	Remove bool
}

// Get returns the value at key.
func (t Tree) Get(key ...string) (any, bool) {
	var value any = map[string]any(t)
	for _, part := range key {
		table, _ := value.(map[string]any)
		child, ok := table[part]
		if !ok {
			return nil, false
		}
		value = child
	}
	return value, true
}

// Text returns the string at key, or "".
func (t Tree) Text(key ...string) string {
	value, _ := t.Get(key...)
	text, _ := value.(string)
	return text
}

// Find lists the keys of the values, tables aside, that match pattern.
func (t Tree) Find(pattern string) (keys []Key) {
	for _, leaf := range Diff(nil, t) {
		if Match(pattern, leaf.Key, leaf.Value) {
			keys = append(keys, leaf.Key)
		}
	}
	return keys
}

// Match reports whether a key fits a pattern of dotted globs, such as
// "projects.*.{cost,duration}". A last part "**" is any number of parts, even
// none. A final "=GLOB" asks for a string value that fits it.
func Match(pattern string, key Key, value any) bool {
	pattern, values, limited := strings.Cut(pattern, "=")
	if text, _ := value.(string); limited && !doublestar.MatchUnvalidated(values, text) {
		return false
	}
	for part := range strings.SplitSeq(pattern, ".") {
		if part == "**" {
			return true
		}
		// A part of a key may be a path, whose slashes mean nothing here.
		if len(key) == 0 || !doublestar.MatchUnvalidated(part, strings.ReplaceAll(key[0], "/", "|")) {
			return false
		}
		key = key[1:]
	}
	return len(key) == 0
}

// Diff lists the changes that lead from one tree to another, value by value.
// A list is one value, and an empty table is none.
func Diff(from, to Tree) []Change { return diff(nil, nil, from, to) }

func diff(changes []Change, at Key, from, to map[string]any) []Change {
	names := slices.AppendSeq(slices.Collect(maps.Keys(from)), maps.Keys(to))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		before, had := from[name]
		after, has := to[name]
		if had == has && reflect.DeepEqual(before, after) {
			continue
		}
		key := append(slices.Clip(at), name)
		beforeTable, wasTable := before.(map[string]any)
		afterTable, isTable := after.(map[string]any)
		if had && !wasTable && (!has || isTable) {
			changes = append(changes, Change{Key: key, Value: before, Remove: true})
		}
		changes = diff(changes, key, beforeTable, afterTable)
		if has && !isTable {
			changes = append(changes, Change{Key: key, Value: after})
		}
	}
	return changes
}

// tooDeep reports whether a value has more than room levels.
func tooDeep(value any, room int) bool {
	deeper := func(child any) bool { return tooDeep(child, room-1) }
	switch v := value.(type) {
	case map[string]any:
		return room == 0 || slices.ContainsFunc(slices.Collect(maps.Values(v)), deeper)
	case []any:
		return room == 0 || slices.ContainsFunc(v, deeper)
	}
	return false
}
