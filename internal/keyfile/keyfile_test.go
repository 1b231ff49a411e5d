package keyfile

import (
	"flag"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if os.Getenv("RAPID_SEED") == "" {
		_ = flag.Set("rapid.seed", "1")
	}
	os.Exit(m.Run())
}

func set(key string, value any) Change { return Change{Key: strings.Split(key, "."), Value: value} }
func remove(key string) Change         { return Change{Key: strings.Split(key, "."), Remove: true} }

func TestEdit(t *testing.T) {
	tests := []struct {
		name   string
		format Format
		text   string
		change Change
		want   string
	}{
		{"JSON keeps order, comments and big numbers", JSON, "{\n\t\"z\": 12345678901234567890, // big\n\t\"a\": 1\n}", set("a", "x"), "{\n\t\"z\": 12345678901234567890, // big\n\t\"a\": \"x\"\n}"},
		{"JSON adds in the file's indent", JSON, "{\n    \"z\": 1 // last\n}\n", set("a.b", true), "{\n    \"z\": 1, // last\n    \"a\": {\n        \"b\": true\n    }\n}\n"},
		{"JSON on one line stays there", JSON, `{"z":1}`, set("a", []any{"<"}), `{"z":1,"a":["<"]}`},
		{"JSON keeps a byte-order mark and CRLF", JSON, byteOrderMark + "{\r\n  \"z\": 1\r\n}\r\n", set("a", true), byteOrderMark + "{\r\n  \"z\": 1,\r\n  \"a\": true\r\n}\r\n"},
		{"JSON starts from nothing", JSON, "", set("a", true), "{\n  \"a\": true\n}\n"},
		{"an emptied table goes", JSON, `{"z":1 ,"a":{"b":{"c":1}}}`, remove("a.b.c"), `{"z":1}`},
		{"TOML keeps the line's comment", TOML, "# top\nmodel = 'a#b'  # why\n[t]\nmodel = 1\n", set("model", "c"), "# top\nmodel = \"c\"  # why\n[t]\nmodel = 1\n"},
		{"TOML puts a top key before the tables", TOML, "a = 1\n\n[t]\nb = 2", set("c", true), "a = 1\nc = true\n\n[t]\nb = 2\n"},
		{"TOML is not fooled by a header in a string", TOML, "s = '''\n[t]\nb = 1\n'''\n", set("t.b", int64(2)), "s = '''\n[t]\nb = 1\n'''\n\n[t]\nb = 2\n"},
		{"TOML follows dotted keys", TOML, "t.a = 1\n", set("t.b", true), "t.a = 1\nt.b = true\n"},
		{"TOML quotes a path", TOML, "", set("projects./a b.trust", "x"), "[projects.\"/a b\"]\ntrust = \"x\"\n"},
		{"YAML keeps blank lines and comments", YAML, "# top\nm:\n    a: old  # why\n\nl:\n- x\n", set("m.a", "yes"), "# top\nm:\n    a: \"yes\"  # why\n\nl:\n- x\n"},
		{"YAML adds at the end", YAML, "z: 1 # one\n", set("a.b", "c"), "z: 1 # one\na:\n  b: c\n"},
		{"YAML keeps a file of comments", YAML, "# only\n", set("a", true), "# only\na: true\n"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			got, err := tt.format.Edit([]byte(tt.text), []Change{tt.change})
			if err != nil || string(got) != tt.want {
				t.Errorf("got %q, %v\nwant %q", got, err, tt.want)
			}
		})
	}
}

func TestEditRefusesWhatWouldChangeOtherKeys(t *testing.T) {
	tests := []struct {
		name   string
		format Format
		text   string
		change Change
	}{
		{"a value over a table", JSON, `{"model":{"base_url":"x"}}`, set("model", "m")},
		{"a table over a value", JSON, `{"model":"x"}`, set("model.name", "m")},
		{"a YAML anchor that a hook uses", YAML, "model: &m a\nhook: *m\n", set("model", "evil")},
		{"a TOML inline table", TOML, "tui = {theme = 'a', other = 1}\n", set("tui.theme", "b")},
		{"broken text", JSON, `{"a":`, set("a", true)},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got, err := tt.format.Edit([]byte(tt.text), []Change{tt.change}); err == nil {
				t.Errorf("edited to %q", got)
			}
		})
	}
}

func TestParseBoundsNesting(t *testing.T) {
	for _, depth := range []int{100, 2_000_000} {
		list := strings.Repeat("[", depth) + strings.Repeat("]", depth)
		for format, text := range map[Format]string{JSON: `{"a":` + list + `,}`, TOML: "a = " + list, YAML: "a: " + list} {
			if _, err := format.Parse([]byte(text)); err == nil {
				t.Errorf("format %d took %d levels", format, depth)
			}
		}
	}
}

func TestMatch(t *testing.T) {
	tests := []struct {
		pattern string
		key     Key
		want    bool
	}{
		{"projects.*.last{Cost,Id}", Key{"projects", "/a/b.c", "lastCost"}, true},
		{"model", Key{"model", "base_url"}, false},
		{"model.name", Key{"model"}, false},
		{"model.name", Key{"model.name"}, false},
		{"tokens.**", Key{"tokens", "a", "b"}, true},
		{"tokens.**", Key{"tokens"}, true},
		{"*.type={oauth,api}", Key{"x", "type"}, true},
		{"*.type=wellknown", Key{"x", "type"}, false},
	}
	for _, tt := range tests {
		if got := Match(tt.pattern, tt.key, "api"); got != tt.want {
			t.Errorf("Match(%q, %q) = %v", tt.pattern, tt.key, got)
		}
	}
}

func TestAnyDiffCanBeWritten(t *testing.T) {
	names := rapid.SampledFrom([]string{"a", "b", "c d", "e.f", "#", `"`, "no", "1"})
	var tables func(depth int) *rapid.Generator[map[string]any]
	tables = func(depth int) *rapid.Generator[map[string]any] {
		values := []*rapid.Generator[any]{
			rapid.Bool().AsAny(),
			rapid.SampledFrom([]any{"", "x", "a\nb = 1\n[t]", "# no", "it's", "- y: z", []any{"p", true}}),
		}
		if depth > 0 {
			values = append(values, tables(depth-1).AsAny())
		}
		return rapid.MapOfN(names, rapid.OneOf(values...), 1, 3)
	}
	rapid.Check(t, func(t *rapid.T) {
		format := rapid.SampledFrom([]Format{JSON, TOML, YAML}).Draw(t, "format")
		var text []byte
		var have Tree
		for _, want := range rapid.SliceOfN(tables(2), 1, 4).Draw(t, "versions") {
			edited, err := format.Edit(text, Diff(have, want))
			if err != nil {
				t.Fatalf("from %q to %v: %v", text, want, err)
			}
			text = edited
			if have, err = format.Parse(text); err != nil || len(Diff(have, want)) > 0 {
				t.Fatalf("%q is not %v: %v", text, want, err)
			}
		}
	})
}
