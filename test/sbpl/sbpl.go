// Package sbpl reads the part of Seatbelt's profile language that paddock writes,
// and judges operations by it. It shares no code with the generator.
//
// It is a model of published behaviour, not the kernel: of the rules that name an
// operation the last that matches decides, then those of its wildcard, then the default.
package sbpl

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// node is a word, a string, or a list.
type node struct {
	text string
	list []node
}

// filter says whether a rule is about an access.
type filter func(Access) bool

type rule struct {
	allow      bool
	operations []string
	filters    []filter
}

// Profile is a parsed profile with its parameters filled in.
type Profile struct {
	// Paths are the folders and files at which some rule begins, and Patterned
	// the folders in which an expression can match.
	Paths, Patterned []string

	rules  []rule
	params map[string]string
	used   map[string]bool
}

// Access is what an operation is done to. Fields that do not apply stay empty.
type Access struct {
	Path string
	// Facts are what other filters compare with, as "global-name" or "remote tcp".
	Facts map[string]string
}

var tokens = regexp.MustCompile(`;[^\n]*|"[^"\\]*"|[()]|[^\s()";]+|\S`)

// Parse fails for all that it does not know, and for a parameter that is missing
// or unused. Each parameter is NAME=VALUE.
func Parse(text string, params []string) (*Profile, error) {
	p := &Profile{params: map[string]string{}, used: map[string]bool{}}
	for _, param := range params {
		name, value, _ := strings.Cut(param, "=")
		p.params[name] = value
	}
	stack := []node{{}}
	for _, token := range tokens.FindAllString(text, -1) {
		top := len(stack) - 1
		switch {
		case token[0] == ';':
		case token == "(":
			stack = append(stack, node{})
		case token == `"` || token == ")" && top == 0:
			return nil, fmt.Errorf("a stray %s", token)
		case token == ")":
			stack[top-1].list = append(stack[top-1].list, stack[top])
			stack = stack[:top]
		default:
			stack[top].list = append(stack[top].list, node{text: strings.Trim(token, `"`)})
		}
	}
	forms := stack[0].list
	if len(stack) > 1 || len(forms) == 0 || words(forms[0].list) != "version 1" {
		return nil, errors.New("it is cut short, or does not begin with (version 1)")
	}
	for _, form := range forms[1:] {
		if err := p.add(form.list); err != nil {
			return nil, err
		}
	}
	if len(p.used) != len(params) {
		return nil, errors.New("a parameter is unused, or given twice")
	}
	return p, nil
}

func words(nodes []node) string {
	texts := make([]string, len(nodes))
	for i, n := range nodes {
		texts[i] = n.text
	}
	return strings.Join(texts, " ")
}

func (p *Profile) add(form []node) error {
	if len(form) < 2 || form[0].text != "allow" && form[0].text != "deny" {
		return fmt.Errorf("(%s) is no rule", words(form))
	}
	r := rule{allow: form[0].text == "allow"}
	for _, n := range form[1:] {
		if n.list == nil {
			r.operations = append(r.operations, n.text)
		} else if words(n.list) != "with no-log" {
			f, err := p.filter(n.list)
			if err != nil {
				return err
			}
			r.filters = append(r.filters, f)
		}
	}
	p.rules = append(p.rules, r)
	return nil
}

func (p *Profile) filter(form []node) (filter, error) {
	if len(form) < 2 {
		return nil, fmt.Errorf("(%s) is no filter", words(form))
	}
	kind, args := form[0].text, form[1:]
	switch kind {
	case "subpath", "literal", "regex":
		return p.pathFilter(kind, args[0].list)
	case "require-all", "require-not":
		var parts []filter
		for _, arg := range args {
			part, err := p.filter(arg.list)
			if err != nil {
				return nil, err
			}
			parts = append(parts, part)
		}
		return func(a Access) bool {
			return slices.ContainsFunc(parts, func(f filter) bool { return !f(a) }) == (kind == "require-not")
		}, nil
	case "remote", "local":
		return func(a Access) bool {
			fact, known := a.Facts[kind+" "+args[0].text]
			matched, _ := path.Match(args[len(args)-1].text, fact)
			return known && matched
		}, nil
	case "sysctl-name-prefix", "xpc-service-name-prefix":
		return func(a Access) bool {
			fact, known := a.Facts[strings.TrimSuffix(kind, "-prefix")]
			return known && strings.HasPrefix(fact, args[0].text)
		}, nil
	case "target", "sysctl-name", "global-name", "vnode-type", "extension", "socket-domain", "fcntl-command", "ioctl-command", "iokit-registry-entry-class":
		return func(a Access) bool {
			return slices.ContainsFunc(args, func(n node) bool { return n.text == a.Facts[kind] })
		}, nil
	}
	return nil, fmt.Errorf("the filter %q is unknown", kind)
}

// plainStart is the part of an expression that names a folder.
var plainStart = regexp.MustCompile(`(?s)^\^((?:\\.|[^\\\[(])*)/`)

var escaped = regexp.MustCompile(`(?s)\\(.)`)

func (p *Profile) pathFilter(kind string, arg []node) (filter, error) {
	if len(arg) != 2 || arg[0].text != "param" {
		return nil, fmt.Errorf("the argument of %s is not a parameter", kind)
	}
	value, known := p.params[arg[1].text]
	if p.used[arg[1].text] = true; !known {
		return nil, fmt.Errorf("the parameter %s is missing", arg[1].text)
	}
	if kind == "regex" {
		expression, err := regexp.Compile(byteWise(value))
		if start := plainStart.FindStringSubmatch(value); start != nil {
			p.Patterned = append(p.Patterned, cmp.Or(escaped.ReplaceAllString(start[1], "$1"), "/"))
		}
		return func(a Access) bool { return expression.MatchString(byteWise(a.Path)) }, err
	}
	if value != path.Clean("/"+value) {
		return nil, fmt.Errorf("%q is not an absolute, clean path", value)
	}
	p.Paths = append(p.Paths, value)
	return func(a Access) bool {
		return a.Path == value || kind == "subpath" && strings.HasPrefix(a.Path, strings.TrimSuffix(value, "/")+"/")
	}, nil
}

// byteWise makes each byte a character, as the kernel's matcher takes it.
func byteWise(text string) string {
	runes := make([]rune, len(text))
	for i, b := range []byte(text) {
		runes[i] = rune(b)
	}
	return string(runes)
}

// Allows judges one operation, such as "file-read-data".
func (p *Profile) Allows(operation string, a Access) bool {
	for _, names := range []func(string) bool{
		func(name string) bool { return name == operation },
		func(name string) bool {
			return name[len(name)-1] == '*' && strings.HasPrefix(operation, name[:len(name)-1])
		},
		func(name string) bool { return name == "default" },
	} {
		for _, r := range slices.Backward(p.rules) {
			if slices.ContainsFunc(r.operations, names) && (r.filters == nil || slices.ContainsFunc(r.filters, func(f filter) bool { return f(a) })) {
				return r.allow
			}
		}
	}
	return true
}

// AllowsFile is Allows for a path alone.
func (p *Profile) AllowsFile(operation, path string) bool {
	return p.Allows(operation, Access{Path: path})
}
