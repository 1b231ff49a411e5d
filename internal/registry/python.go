package registry

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// index is an address as the user wrote it, with its registry if it is on the web.
type index struct {
	written string
	*Registry
}

func (i index) String() string { return i.link(i.written) }

func (s *Settings) addIndex(tool, address, from string) index {
	r := s.add(tool, address, from)
	if r != nil {
		s.useNetrc(r)
		// An index's files lie beside its pages.
		for _, pages := range []string{"/simple/", "/+simple/"} {
			if before, ok := strings.CutSuffix(r.Path, pages); ok {
				r.Path = before + "/"
			}
		}
		if strings.HasSuffix(r.address.Path, "+simple/") || strings.HasSuffix(r.address.Path, "+simple") {
			r.Path = "/" // devpi serves an inherited package's files from another index
		}
	}
	return index{address, r}
}

// setValue is a setting and where it is from.
type setValue struct{ text, from string }

func (s *Settings) readPip() {
	values, readable := map[string]setValue{}, true
	files := []string{"/etc/pip.conf", s.home(".pip/pip.conf"), s.config("pip/pip.conf")}
	if named := s.path("", "PIP_CONFIG_FILE"); named == "/dev/null" {
		files = nil
	} else if named != "" {
		files = []string{files[0], named}
	}
	for _, file := range files {
		text, ok := s.read("pip", file)
		if err := readPipFile(string(text), file, values); err != nil {
			s.Problems, ok = append(s.Problems, Problem{"pip", file, err}), false
		}
		readable = readable && ok
	}
	if !readable {
		s.onWrite(func(in *Inside) {
			in.Env["PIP_INDEX_URL"] = "https://" + Nowhere + "/"
			if slices.ContainsFunc(s.Wanted, func(w *Wanted) bool { return w.Tool == "pip" }) {
				in.Env["PIP_NO_INDEX"] = "1"
			}
		})
		return
	}
	setting := func(key, variable string) setValue {
		return cmp.Or(s.variable(variable), values["install."+key], values["global."+key])
	}
	var first index
	if value := setting("index-url", "PIP_INDEX_URL"); value.text != "" {
		first = s.addIndex("pip", value.text, value.from)
	}
	var extras []index
	extra := setting("extra-index-url", "PIP_EXTRA_INDEX_URL")
	for address := range strings.FieldsSeq(extra.text) {
		extras = append(extras, s.addIndex("pip", address, extra.from))
	}
	trusted := strings.Join(strings.Fields(setting("trusted-host", "PIP_TRUSTED_HOST").text), " ")
	s.onWrite(func(in *Inside) {
		first, extras := first, extras
		// pip passes over an index that fails and takes the name from the others.
		all := append([]index{first}, extras...)
		s.stopPip(in, all)
		if at := slices.IndexFunc(all, func(i index) bool { return i.Registry != nil && i.Closed }); at >= 0 && len(extras) > 0 {
			first, extras = all[at], all[at:at+1]
		}
		in.set("PIP_INDEX_URL", first.String())
		in.set("PIP_EXTRA_INDEX_URL", joinIndexes(extras))
		in.set("PIP_TRUSTED_HOST", trusted)
	})
}

func (s *Settings) variable(name string) setValue {
	if value := s.env.Get(name); value != "" {
		return setValue{value, name}
	}
	return setValue{}
}

func (in *Inside) set(variable, value string) {
	if value != "" {
		in.Env[variable] = value
	}
}

func joinIndexes(indexes []index) string {
	var links []string
	for _, i := range indexes {
		links = append(links, i.String())
	}
	return strings.Join(links, " ")
}

// readPipFile adds an INI file's values under "section.key".
func readPipFile(text, file string, values map[string]setValue) error {
	var section, key string
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		at := strings.IndexAny(trimmed, "=:")
		switch {
		case trimmed == "" || trimmed[0] == '#' || trimmed[0] == ';':
		case key != "" && (line[0] == ' ' || line[0] == '\t'):
			values[key] = setValue{strings.TrimSpace(values[key].text + " " + trimmed), file}
		case trimmed[0] == '[':
			section, key = strings.Trim(trimmed, "[]"), ""
		case section == "" || at < 0:
			return errors.New("it is not a valid INI file")
		default:
			key = section + "." + strings.ReplaceAll(strings.ToLower(strings.TrimSpace(trimmed[:at])), "_", "-")
			values[key] = setValue{strings.TrimSpace(trimmed[at+1:]), file}
		}
	}
	return nil
}

// readUV carries uv's indexes. Unlike pip, it stops at one that fails.
func (s *Settings) readUV() {
	for _, variable := range []string{"UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"} {
		var names []string
		var indexes []index
		for word := range strings.FieldsSeq(s.env.Get(variable)) {
			name, address, named := strings.Cut(word, "=")
			if !named || strings.Contains(name, "/") {
				name, address = "", word
			}
			names, indexes = append(names, name), append(indexes, s.addUV(name, address, variable))
		}
		if len(indexes) == 0 {
			continue
		}
		s.onWrite(func(in *Inside) {
			words := make([]string, len(indexes))
			for i, each := range indexes {
				words[i] = strings.TrimPrefix(names[i]+"="+each.String(), "=")
			}
			in.Env[variable] = strings.Join(words, " ")
		})
	}
	usual := s.config("uv/uv.toml")
	file := s.path(usual, "UV_CONFIG_FILE")
	tree, ok := s.readTOML("uv", file)
	if !ok {
		s.onWrite(func(in *Inside) { in.Env["UV_DEFAULT_INDEX"] = "https://" + Nowhere + "/" })
		return
	}
	kept := s.uvTable(tree, file)
	if pip, isTable := tree["pip"].(map[string]any); isTable {
		kept["pip"] = s.uvTable(pip, file)
	}
	if tree != nil {
		// UV_CONFIG_FILE would make uv pass over the project's own settings.
		s.onWrite(func(in *Inside) { in.Files[usual], _ = toml.Marshal(kept) })
	}
}

// MarshalText lets an index stand in a table until its stand-in is known.
func (i index) MarshalText() ([]byte, error) { return []byte(i.String()), nil }

func (s *Settings) uvTable(table map[string]any, file string) map[string]any {
	kept := pick(table, "index-strategy", "native-tls", "system-certs", "exclude-newer", "no-index", "python-preference")
	if address, ok := table["index-url"].(string); ok {
		kept["index-url"] = s.addUV("", address, file)
	}
	var extras []index
	for _, address := range listOf[string](table["extra-index-url"]) {
		extras = append(extras, s.addUV("", address, file))
		kept["extra-index-url"] = extras
	}
	var indexes []map[string]any
	for _, entry := range listOf[map[string]any](table["index"]) {
		name, _ := entry["name"].(string)
		address, _ := entry["url"].(string)
		one := pick(entry, "name", "default", "explicit", "format", "authenticate")
		one["url"] = s.addUV(name, address, file)
		indexes = append(indexes, one)
		kept["index"] = indexes
	}
	return kept
}

func (s *Settings) addUV(name, address, from string) index {
	i := s.addIndex("uv", address, from)
	if password := s.env.Get("UV_INDEX_" + variableName(name) + "_PASSWORD"); i.Registry != nil && name != "" && password != "" {
		i.user, i.Token = cmp.Or(s.env.Get("UV_INDEX_"+variableName(name)+"_USERNAME"), "__token__"), password
	}
	return i
}

func variableName(name string) string {
	return strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(name))
}

func pick(table map[string]any, keys ...string) map[string]any {
	kept := map[string]any{}
	for _, key := range keys {
		if value, ok := table[key]; ok {
			kept[key] = value
		}
	}
	return kept
}

// listOf returns those entries of a list that have the type.
func listOf[T any](value any) (list []T) {
	entries, _ := value.([]any)
	for _, entry := range entries {
		if typed, ok := entry.(T); ok {
			list = append(list, typed)
		}
	}
	return list
}
