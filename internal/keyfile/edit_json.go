package keyfile

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/tailscale/hujson"
)

func editJSON(text []byte, changes []Change) ([]byte, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}\n")
	}
	// The parser wants a line comment to be ended.
	root, err := hujson.Parse(append(bytes.Clone(text), '\n'))
	if err != nil {
		return nil, err
	}
	object, ok := root.Value.(*hujson.Object)
	if !ok {
		return nil, errNotTable
	}
	editor := jsonEditor{unit: "  "}
	if len(object.Members) > 0 {
		editor.unit, editor.flat = indentOf(object.Members[0])
	}
	for _, change := range changes {
		if err := editor.change(object, "", change.Key, change); err != nil {
			return nil, err
		}
	}
	return bytes.TrimSuffix(root.Pack(), []byte("\n")), nil
}

// jsonEditor writes new members in the style of the file's first.
type jsonEditor struct {
	unit string
	// flat is a file on one line.
	flat bool
}

func indentOf(member hujson.ObjectMember) (indent string, flat bool) {
	before := member.Name.BeforeExtra
	line := bytes.LastIndexByte(before, '\n')
	before = before[line+1:]
	return string(before[:len(before)-len(bytes.TrimLeft(before, " \t"))]), line < 0
}

func (e jsonEditor) change(object *hujson.Object, indent string, key Key, change Change) error {
	// Of two members with one name, readers take the last.
	at := -1
	for i, member := range object.Members {
		if name, _ := member.Name.Value.(hujson.Literal); name.String() == key[0] {
			at = i
		}
	}
	if change.Remove && len(key) == 1 {
		removeMember(object, at)
		return nil
	}
	if at < 0 {
		at = e.addMember(object, indent, key[0])
	}
	value := &object.Members[at].Value
	if len(key) == 1 {
		text, err := e.render(change.Value, indent+e.unit)
		value.Value = hujson.Literal(text)
		return err
	}
	child, ok := value.Value.(*hujson.Object)
	if !ok {
		child = &hujson.Object{}
		value.Value = child
	}
	return e.change(child, indent+e.unit, key[1:], change)
}

func (e jsonEditor) addMember(object *hujson.Object, indent, name string) int {
	member := hujson.ObjectMember{Name: hujson.Value{Value: hujson.String(name)}}
	if !e.flat {
		// A comment that ends the last line stays on it.
		comments := bytes.TrimRight(object.AfterExtra, " \t\n")
		member.Name.BeforeExtra = slices.Concat(comments, []byte("\n"+indent+e.unit))
		member.Value.BeforeExtra = []byte(" ")
		object.AfterExtra = []byte("\n" + indent)
	}
	object.Members = append(object.Members, member)
	return len(object.Members) - 1
}

func removeMember(object *hujson.Object, at int) {
	comments := bytes.TrimRight(object.Members[at].Name.BeforeExtra, " \t\n")
	object.Members = slices.Delete(object.Members, at, at+1)
	next := &object.AfterExtra
	if at < len(object.Members) {
		next = &object.Members[at].Name.BeforeExtra
	} else if at > 0 {
		// Any space left after the last value would be written with a comma.
		object.Members[at-1].Value.AfterExtra = nil
	}
	if len(comments) > 0 && !bytes.HasPrefix(*next, []byte("\n")) {
		comments = slices.Concat(comments, []byte("\n"))
	}
	*next = slices.Concat(comments, *next)
	if len(object.Members) == 0 && len(bytes.TrimSpace(object.AfterExtra)) == 0 {
		object.AfterExtra = nil
	}
}

func (e jsonEditor) render(value any, indent string) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if !e.flat {
		encoder.SetIndent(indent, e.unit)
	}
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}
