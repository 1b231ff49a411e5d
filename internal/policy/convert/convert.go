// Package convert turns the policies of srt, Claude Code and OpenShell into
// paddock's. It does no I/O.
//
// What cannot be said exactly is narrowed, and named in a note. The few things
// that paddock has no means to refuse are named too.
package convert

import (
	"fmt"
	"slices"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/policy"
)

// Format is another tool's kind of file.
type Format string

// The formats that can be read.
const (
	Srt       Format = "srt"
	Claude    Format = "claude"
	OpenShell Format = "openshell"
)

// Source is a file to convert.
type Source struct {
	Name string
	Data []byte
	// UserSettings marks Claude Code's settings in ~/.claude, where its relative paths start.
	UserSettings bool
}

// Result is a converted policy.
type Result struct {
	Format Format
	Draft
	Notes []Note
}

// Note names a place where the result differs from the original.
type Note struct {
	// Key is the original's setting; it is empty for the file as a whole.
	Key  string
	Text string
	// Unhonoured means that the result does not do what the setting asks for.
	Unhonoured bool
}

func (n Note) String() string {
	if n.Key == "" {
		return n.Text
	}
	return n.Key + ": " + n.Text
}

func (r *Result) notef(key, format string, args ...any) {
	r.Notes = append(r.Notes, Note{Key: key, Text: fmt.Sprintf(format, args...)})
}

func (r *Result) unhonouredf(key, format string, args ...any) {
	r.Notes = append(r.Notes, Note{Key: key, Text: fmt.Sprintf(format, args...), Unhonoured: true})
}

// Import converts a file of the given format, or of the one that it has if that is empty.
func Import(source Source, format Format) (*Result, error) {
	var err error
	if format == "" {
		if format, err = detect(source); err != nil {
			return nil, err
		}
	}
	var result *Result
	switch format {
	case Srt:
		result, err = importSrt(source)
	case Claude:
		result, err = importClaude(source)
	case OpenShell:
		result, err = importOpenShell(source)
	default:
		err = fault.New(fmt.Sprintf("there is no format %q", format), "use --from srt, claude or openshell")
	}
	if err != nil {
		return nil, err
	}
	if result.Format = format; len(result.Network.AllowedDomains) == 0 {
		result.notef("", `the result allows no host at all, not even the built-in ones; add hosts to "allowedDomains" if it should`)
	}
	result.notef("", "whatever the original says, a sandbox can write its own /tmp, home and package caches, and an agent its state; "+
		"your other policy files still add to this one")
	return result, result.check(source.Name)
}

func detect(source Source) (Format, error) {
	text, err := policy.Text(source.Name, source.Data)
	if err != nil {
		return "", err
	}
	keys, jsonErr := jsonKeys(source)
	if jsonErr != nil {
		if looksLikeJSON(text) || strings.HasSuffix(source.Name, ".json") {
			return "", jsonErr
		}
		if keys, err = yamlKeys(source.Name, text); err != nil {
			return "", err
		}
	}
	has := func(names ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(names, key) })
	}
	switch {
	case has("network_policies", "filesystem_policy", "network_middlewares", "landlock"):
		return OpenShell, nil
	case jsonErr == nil && has("sandbox", "permissions"):
		return Claude, nil
	case jsonErr == nil && has("network", "filesystem"):
		return Srt, nil
	case has("version"):
		return OpenShell, nil
	}
	return "", fault.New(source.Name+" is not a policy of srt, Claude Code or OpenShell", "check the file, or name its format with --from")
}

func jsonKeys(source Source) ([]string, error) {
	root, err := policy.ReadJSON(source.Name, source.Data)
	var keys []string
	for _, member := range root.Items {
		keys = append(keys, member.Key)
	}
	return keys, err
}

func looksLikeJSON(text []byte) bool {
	i := slices.IndexFunc(text, func(c byte) bool { return c > ' ' })
	return i < 0 || text[i] == '{' || text[i] == '/' || text[i] == '['
}
