package keyfile

import (
	"bytes"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

func editYAML(text []byte, changes []Change) ([]byte, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	var head []byte
	if len(document.Content) == 0 {
		// The parser drops the comments of a file that has nothing else.
		if head = bytes.TrimSpace(text); len(head) > 0 {
			head = slices.Concat(head, []byte("\n"))
		}
		document = yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	}
	if patched, ok := patchYAML(text, document.Content[0], changes); ok {
		return patched, nil
	}
	for _, change := range changes {
		if err := changeYAML(document.Content[0], change.Key, change); err != nil {
			return nil, err
		}
	}
	out := bytes.NewBuffer(head)
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	if err := encoder.Encode(&document); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return out.Bytes(), err
}

// patchYAML replaces values that each end a line of their own, which is the
// usual change. Encoding the file anew would lose its blank lines.
func patchYAML(text []byte, root *yaml.Node, changes []Change) ([]byte, bool) {
	lines := strings.SplitAfter(string(text), "\n")
	for _, change := range changes {
		node := root
		for _, name := range change.Key {
			at := findYAML(node, name)
			if at < 0 || node.Style&yaml.FlowStyle != 0 {
				return nil, false
			}
			node = node.Content[at+1]
		}
		value, err := yaml.Marshal(change.Value)
		if _, isList := change.Value.([]any); err != nil || isList || change.Remove ||
			node.Kind != yaml.ScalarNode || node.Line > len(lines) || bytes.Count(value, []byte("\n")) != 1 {
			return nil, false
		}
		line := []rune(lines[node.Line-1])
		start := min(node.Column-1, len(line))
		old := strings.TrimRight(strings.TrimSuffix(strings.TrimRight(string(line[start:]), " \n"), node.LineComment), " ")
		if node.Value == "" || strings.Trim(old, `"'`) != node.Value {
			return nil, false
		}
		lines[node.Line-1] = string(line[:start]) + strings.TrimSpace(string(value)) + string(line[start:])[len(old):]
	}
	return []byte(strings.Join(lines, "")), true
}

// findYAML returns the index of a name in a mapping, or -1.
func findYAML(mapping *yaml.Node, name string) int {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			return i
		}
	}
	return -1
}

func changeYAML(mapping *yaml.Node, key Key, change Change) error {
	if mapping.Kind != yaml.MappingNode || len(mapping.Content) == 0 {
		*mapping = yaml.Node{Kind: yaml.MappingNode}
	}
	at := findYAML(mapping, key[0])
	if change.Remove && len(key) == 1 {
		if at >= 0 {
			mapping.Content = slices.Delete(mapping.Content, at, at+2)
		}
		return nil
	}
	if at < 0 {
		name := &yaml.Node{}
		if err := name.Encode(key[0]); err != nil {
			return err
		}
		at = len(mapping.Content)
		mapping.Content = append(mapping.Content, name, &yaml.Node{})
	}
	value := mapping.Content[at+1]
	if len(key) > 1 {
		return changeYAML(value, key[1:], change)
	}
	comment := value.LineComment
	err := value.Encode(change.Value)
	value.LineComment = comment
	return err
}
