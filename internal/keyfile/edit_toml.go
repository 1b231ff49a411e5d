package keyfile

import (
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// statement is a header, an assignment, or a blank or comment line.
type statement struct {
	text string
	// table is the header that it is, or stands under.
	table Key
	// key is the full key of an assignment, or of a header; otherwise nil.
	key    Key
	header bool
}

func editTOML(text []byte, changes []Change) ([]byte, error) {
	statements := splitTOML(string(text))
	for _, change := range changes {
		if change.Remove {
			statements = slices.DeleteFunc(statements, func(s statement) bool { return hasPrefix(s.key, change.Key) })
			continue
		}
		value, err := tomlValue(change.Value)
		if err != nil {
			return nil, err
		}
		statements = setTOML(statements, change.Key, value)
	}
	var out []byte
	for _, s := range statements {
		out = append(out, s.text...)
	}
	return out, nil
}

// splitTOML cuts valid text into statements: each is the fewest lines that
// parse on their own, which leaves quoting and nesting to the real parser.
func splitTOML(text string) (statements []statement) {
	var pending string
	var table Key
	for line := range strings.Lines(text) {
		pending += strings.TrimSuffix(line, "\n") + "\n"
		if !validTOML(pending) {
			continue
		}
		s := statement{text: pending, table: table}
		switch trimmed := strings.TrimSpace(pending); {
		case trimmed == "" || trimmed[0] == '#':
		case trimmed[0] == '[':
			table = onlyKey(pending)
			s.table, s.key, s.header = table, table, true
		default:
			s.key = slices.Concat(table, onlyKey(pending[:equalsSign(pending)]+"=0"))
		}
		statements, pending = append(statements, s), ""
	}
	return statements
}

func setTOML(statements []statement, key Key, value string) []statement {
	table := key[:len(key)-1]
	after, under := -1, Key(nil)
	for i, s := range statements {
		if !s.header && slices.Equal(s.key, key) {
			statements[i].text = s.text[:equalsSign(s.text)] + "= " + value + finalComment(s.text) + "\n"
			return statements
		}
		// The new line follows the last of its table's, be that made by a
		// header or by dotted keys.
		if s.key != nil && hasPrefix(table, s.table) && hasPrefix(s.key, table) {
			after, under = i, s.table
		}
	}
	if after < 0 && len(table) > 0 {
		header := "[" + tomlKey(table) + "]\n"
		if len(statements) > 0 {
			statements = append(statements, statement{text: "\n"})
		}
		statements = append(statements, statement{text: header, table: table, key: table, header: true})
		after, under = len(statements)-1, table
	}
	line := statement{text: tomlKey(key[len(under):]) + " = " + value + "\n", table: under, key: key}
	return slices.Insert(statements, after+1, line)
}

func hasPrefix(key, prefix Key) bool {
	return len(key) >= len(prefix) && slices.Equal(key[:len(prefix)], prefix)
}

func validTOML(text string) bool {
	return toml.Unmarshal([]byte(text), &map[string]any{}) == nil
}

// onlyKey returns the key of a text that has just one.
func onlyKey(text string) (key Key) {
	table, _ := parseTOML([]byte(text))
	for len(table) > 0 {
		for name, value := range table {
			key = append(key, name)
			table, _ = value.(map[string]any)
		}
	}
	return key
}

func equalsSign(assignment string) int {
	for i := range assignment {
		if assignment[i] == '=' && validTOML(assignment[:i]+"=0") {
			return i
		}
	}
	return 0
}

func finalComment(assignment string) string {
	for i := range assignment {
		if assignment[i] == '#' && validTOML(assignment[:i]) {
			return strings.TrimSuffix(assignment[len(strings.TrimRight(assignment[:i], " \t")):], "\n")
		}
	}
	return ""
}

func tomlKey(key Key) string {
	const bare = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	parts := slices.Clone(key)
	for i, part := range parts {
		if part == "" || strings.Trim(part, bare) != "" {
			parts[i], _ = tomlValue(part) // a string always encodes
		}
	}
	return strings.Join(parts, ".")
}

func tomlValue(value any) (string, error) {
	if _, ok := value.(string); ok {
		// JSON's strings are TOML's too, in the double quotes that people write.
		text, err := jsonEditor{flat: true}.render(value, "")
		return string(text), err
	}
	var text strings.Builder
	err := toml.NewEncoder(&text).SetTablesInline(true).Encode(map[string]any{"v": value})
	return strings.TrimSpace(strings.TrimPrefix(text.String(), "v = ")), err
}
