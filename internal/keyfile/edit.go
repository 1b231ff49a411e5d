package keyfile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

// Edit returns text with the changes made. Comments, the order of keys and all
// other keys stay. A table that loses its last value goes with it.
func (f Format) Edit(text []byte, changes []Change) ([]byte, error) {
	want, err := f.Parse(text)
	if err != nil || len(changes) == 0 {
		return text, err
	}
	var steps []Change
	for _, change := range changes {
		key, err := apply(want, change.Key, change)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", change.Key, err)
		}
		if key != nil {
			steps = append(steps, Change{Key: key, Value: change.Value, Remove: change.Remove})
		}
	}
	body, marked := bytes.CutPrefix(text, []byte(byteOrderMark))
	crlf := bytes.Contains(body, []byte("\r\n")) && bytes.Count(body, []byte("\r\n")) == bytes.Count(body, []byte("\n"))
	if crlf {
		body = bytes.ReplaceAll(body, []byte("\r\n"), []byte("\n"))
	}
	if body, err = f.rewrite(body, steps); err != nil {
		return nil, err
	}
	if crlf {
		body = bytes.ReplaceAll(body, []byte("\n"), []byte("\r\n"))
	}
	if got, err := f.Parse(body); err != nil || len(Diff(want, got)) > 0 {
		return nil, errors.New("its layout cannot be edited without changing other keys")
	}
	if marked {
		body = append([]byte(byteOrderMark), body...)
	}
	return body, nil
}

func (f Format) rewrite(text []byte, changes []Change) ([]byte, error) {
	switch f {
	case JSON:
		return editJSON(text, changes)
	case TOML:
		return editTOML(text, changes)
	case YAML:
		return editYAML(text, changes)
	default:
		return nil, errors.New("this kind of file is only read")
	}
}

// apply makes a change in a parsed table, and returns the key that the text
// must change at: shorter where tables were emptied, nil if there is no need.
func apply(table map[string]any, key Key, change Change) (Key, error) {
	old, exists := table[key[0]]
	child, isTable := old.(map[string]any)
	switch {
	case change.Remove && (!exists || len(key) > 1 && !isTable):
		return nil, nil
	case len(key) == 1 && len(child) > 0:
		return nil, errors.New("it holds other keys")
	case len(key) == 1 && change.Remove:
		delete(table, key[0])
		return key, nil
	case len(key) == 1:
		table[key[0]] = change.Value
		return key, nil
	case old == nil:
		child = map[string]any{}
		table[key[0]] = child
	case !isTable:
		return nil, fmt.Errorf("%q is not a set of keys", key[0])
	}
	rest, err := apply(child, key[1:], change)
	if rest == nil {
		return nil, err
	}
	if len(child) == 0 {
		delete(table, key[0])
		return key[:1], nil
	}
	return slices.Concat(key[:1], rest), nil
}
