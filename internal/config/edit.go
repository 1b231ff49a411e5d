package config

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/tailscale/hujson"
)

// appendToList adds value to the list under these nested keys, making what is
// missing. It only ever inserts text, laid out like its neighbours.
func appendToList(text []byte, keys []string, value string) ([]byte, error) {
	root, err := hujson.Parse(append(slices.Clip(text), '\n'))
	if err != nil {
		return nil, err
	}
	container := &root
	for len(keys) > 0 {
		inner := container.Find("/" + keys[0])
		if inner == nil {
			break
		}
		container, keys = inner, keys[1:]
	}
	for i, key := range slices.Backward(keys) {
		if i == len(keys)-1 {
			value = fmt.Sprintf("%q: [%s]", key, value)
		} else {
			value = fmt.Sprintf("%q: {%s}", key, value)
		}
	}
	return insertLast(text, container, value), nil
}

// insertLast makes item the last thing in a list or an object.
func insertLast(text []byte, container *hujson.Value, item string) []byte {
	first, last := lastItem(container)
	// hujson marks a trailing comma by giving the last value an AfterExtra.
	trailingComma := last != nil && last.AfterExtra != nil
	if trailingComma {
		item += ","
	}
	closing := container.EndOffset - 1
	at := len(bytes.TrimRight(text[:closing], " \t"))
	switch {
	case text[at-1] == '\n':
		indent := string(text[at:closing]) + "  "
		if first != nil {
			lineStart := bytes.LastIndexByte(text[:first.StartOffset], '\n') + 1
			if before := text[lineStart:first.StartOffset]; len(bytes.TrimSpace(before)) == 0 {
				indent = string(before)
			}
		}
		if bytes.HasSuffix(text[:at], []byte("\r\n")) {
			item += "\r"
		}
		item = indent + item + "\n"
	case last != nil:
		item = " " + item
	}
	text = slices.Concat(text[:at], []byte(item), text[at:])
	if last != nil && !trailingComma {
		text = slices.Insert(text, last.EndOffset, ',')
	}
	return text
}

// lastItem returns the values that start and end the last entry or member.
func lastItem(container *hujson.Value) (first, last *hujson.Value) {
	switch v := container.Value.(type) {
	case *hujson.Array:
		if n := len(v.Elements); n > 0 {
			return &v.Elements[n-1], &v.Elements[n-1]
		}
	case *hujson.Object:
		if n := len(v.Members); n > 0 {
			return &v.Members[n-1].Name, &v.Members[n-1].Value
		}
	}
	return nil, nil
}
