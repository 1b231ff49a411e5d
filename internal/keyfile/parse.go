package keyfile

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"
)

// maxBrackets bounds the text given to parsers that recurse with no limit of
// their own. It counts every opening bracket, so no quoting can hide one.
const maxBrackets = 200_000

func parseJSON(text []byte) (Tree, error) {
	if !json.Valid(text) {
		if tooManyBrackets(text) {
			return nil, errTooDeep
		}
		standard, err := hujson.Standardize(append(bytes.Clone(text), '\n'))
		if err != nil {
			return nil, err
		}
		text = standard
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	return asTree(value, err)
}

func parseTOML(text []byte) (Tree, error) {
	if tooManyBrackets(text) || bytes.Count(text, []byte(".")) > maxBrackets {
		return nil, errTooDeep
	}
	table := map[string]any{}
	err := toml.Unmarshal(text, &table)
	return asTree(table, err)
}

func parseYAML(text []byte) (Tree, error) {
	var value any
	err := yaml.Unmarshal(text, &value)
	if value == nil {
		value = map[string]any{} // only comments
	}
	return asTree(value, err)
}

func tooManyBrackets(text []byte) bool {
	return bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxBrackets
}

func asTree(value any, err error) (Tree, error) {
	table, ok := value.(map[string]any)
	switch {
	case err != nil:
		return nil, err
	case !ok:
		return nil, errNotTable
	case tooDeep(table, maxDepth):
		return nil, errTooDeep
	}
	return table, nil
}

// parseDotenv reads one-line assignments; the last of a name wins.
func parseDotenv(text []byte) Tree {
	tree := Tree{}
	for line := range strings.Lines(string(text)) {
		line = strings.TrimPrefix(strings.TrimSpace(line), "export ")
		name, value, ok := strings.Cut(line, "=")
		if !ok || strings.HasPrefix(name, "#") {
			continue
		}
		if value = strings.TrimSpace(value); value != "" && (value[0] == '"' || value[0] == '\'') {
			value, _, _ = strings.Cut(value[1:], value[:1])
		} else {
			value, _, _ = strings.Cut(value, " #")
			value = strings.TrimSpace(value)
		}
		tree[strings.TrimSpace(name)] = value
	}
	return tree
}
