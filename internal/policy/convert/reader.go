package convert

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/policy"
)

// reader walks the JSON settings of srt and of Claude Code, and keeps the first error.
type reader struct {
	*Result
	name string
	err  error
}

// field is a value with its dotted key.
type field struct {
	policy.Node
	key string
}

// fields says what to do with each member of an object.
type fields map[string]func(field)

func (r *reader) fail(f field, cause, remedy string) {
	if r.err == nil {
		r.err = fault.New(fmt.Sprintf("%s:%d: %s: %s", r.name, f.Line, f.key, cause), remedy)
	}
}

func (r *reader) is(f field, kind policy.Kind) bool {
	if f.Kind != kind {
		r.fail(f, fmt.Sprintf("expected %s, found %s", kind, f.Kind), "write "+string(kind)+" there")
	}
	return f.Kind == kind
}

// object reads each member, and notes those that it does not know.
func (r *reader) object(f field, known fields) {
	if !r.is(f, policy.KindObject) {
		return
	}
	for _, member := range f.Items {
		inner := f.child(member)
		if read, ok := known[member.Key]; ok {
			read(inner)
			continue
		}
		nearest, _ := policy.Nearest(member.Key, slices.Sorted(maps.Keys(known)))
		r.unhonouredf(inner.key, "this key is unknown (line %d; the nearest is %q)", member.Line, nearest)
	}
}

func (f field) child(member policy.Node) field {
	return field{member, strings.TrimPrefix(fmt.Sprintf("%s.%.80s", f.key, member.Key), ".")}
}

func (f field) member(name string) (field, bool) {
	for _, member := range f.Items {
		if member.Key == name {
			return f.child(member), true
		}
	}
	return field{}, false
}

func (r *reader) each(read func(field)) func(field) {
	return func(f field) {
		if r.is(f, policy.KindList) {
			for _, item := range f.Items {
				read(field{item, f.key})
			}
		}
	}
}

func (r *reader) strings(read func(field)) func(field) {
	return r.each(func(f field) {
		if r.is(f, policy.KindString) {
			read(f)
		}
	})
}

func (r *reader) flag(to *bool) func(field) {
	return func(f field) { *to = r.is(f, policy.KindBool) && f.Text == "true" }
}

// cannot notes a setting that paddock has nothing for, unless it is off or empty.
func (r *reader) cannot(why string) func(field) {
	return func(f field) {
		if f.asksForSomething() {
			r.unhonouredf(f.key, "%s", why)
		}
	}
}

func (f field) asksForSomething() bool {
	if f.Kind == policy.KindList || f.Kind == policy.KindObject {
		return len(f.Items) > 0
	}
	return f.Kind != policy.KindNull && f.Text != "false" && f.Text != ""
}

// ignoring adds the keys that change nothing about what can be reached: paths
// of helper programs, wording, and settings for other systems.
func (known fields) ignoring(names ...string) fields {
	for _, name := range names {
		known[name] = func(field) {}
	}
	return known
}
