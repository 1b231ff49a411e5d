package gitrepo

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
)

// Entry is one setting in a configuration file. Section and Name are in lower
// case, as git compares them; Subsection keeps its case.
type Entry struct {
	Section, Subsection, Name string
	Value                     string
	// Bare is set for a name with no "=", which git reads as true.
	Bare bool
}

// Key is the entry's name as `git config` spells it.
func (e Entry) Key() string {
	if e.Subsection == "" {
		return e.Section + "." + e.Name
	}
	return e.Section + "." + e.Subsection + "." + e.Name
}

// True reports whether git would read the value as true.
func (e Entry) True() bool {
	switch strings.ToLower(e.Value) {
	case "true", "yes", "on":
		return true
	}
	n, _ := strconv.Atoi(e.Value)
	return e.Bare || n != 0
}

// Config is the entries of a file, in order.
type Config []Entry

// Last returns the entry that decides key, which is spelt as Entry.Key does.
func (c Config) Last(key string) (Entry, bool) {
	for i := len(c) - 1; i >= 0; i-- {
		if c[i].Key() == key {
			return c[i], true
		}
	}
	return Entry{}, false
}

// Get returns the value that decides key, or "".
func (c Config) Get(key string) string {
	entry, _ := c.Last(key)
	return entry.Value
}

// Format writes the entries so that git and ParseConfig read them back.
func (c Config) Format() []byte {
	inHeader := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	inValue := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`, "\b", `\b`)
	var b bytes.Buffer
	for i, e := range c {
		switch {
		case i > 0 && c[i-1].Section == e.Section && c[i-1].Subsection == e.Subsection:
		case e.Subsection == "":
			fmt.Fprintf(&b, "[%s]\n", e.Section)
		default:
			fmt.Fprintf(&b, "[%s \"%s\"]\n", e.Section, inHeader.Replace(e.Subsection))
		}
		switch value := inValue.Replace(e.Value); {
		case e.Bare:
			fmt.Fprintf(&b, "\t%s\n", e.Name)
		case strings.ContainsAny(value, "#;\r\v\f") || strings.Trim(value, " ") != value:
			fmt.Fprintf(&b, "\t%s = \"%s\"\n", e.Name, value)
		default:
			fmt.Fprintf(&b, "\t%s = %s\n", e.Name, value)
		}
	}
	return b.Bytes()
}

// ParseConfig reads git's configuration syntax, and follows no include. With an
// error it returns the entries before the bad line.
//
// Safety decisions rest on it, so it refuses the few oddities that git admits
// but that could be read in two ways: NUL bytes, and a name outside any section.
func ParseConfig(data []byte) (Config, error) {
	p := parser{text: strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")}
	text, _, hasNUL := strings.Cut(p.text, "\x00")
	p.text = text
	var config Config
	var header Entry
	for ok := true; ; {
		switch c := p.peek(); {
		case !ok || p.done() && hasNUL:
			return config, fmt.Errorf("bad syntax on line %d", 1+strings.Count(p.text[:max(min(p.at, len(p.text))-1, 0)], "\n"))
		case p.done():
			return config, nil
		case isSpace(c):
			p.at++
		case c == '#' || c == ';':
			p.while(func(c byte) bool { return c != '\n' })
		case c == '[':
			header, ok = p.header()
		case isLetter(c) && header.Section != "":
			entry := header
			if ok = p.entry(&entry); ok {
				config = append(config, entry)
			}
		default:
			p.at++
			ok = false
		}
	}
}

type parser struct {
	text string
	at   int
}

func (p *parser) done() bool { return p.at >= len(p.text) }

// peek gives a line break at the end of the text, which ends whatever is open.
func (p *parser) peek() byte {
	if p.done() {
		return '\n'
	}
	return p.text[p.at]
}

func (p *parser) next() byte {
	c := p.peek()
	p.at++
	return c
}

func (p *parser) while(match func(byte) bool) string {
	start := p.at
	for !p.done() && match(p.peek()) {
		p.at++
	}
	return p.text[start:p.at]
}

func (p *parser) header() (header Entry, ok bool) {
	p.at++
	name := strings.ToLower(p.while(func(c byte) bool { return isName(c) || c == '.' }))
	if p.while(func(c byte) bool { return isSpace(c) && c != '\n' }) != "" {
		subsection, ok := p.subsection()
		if !ok {
			return header, false
		}
		name += "." + subsection
	}
	var dotted bool
	header.Section, header.Subsection, dotted = strings.Cut(name, ".")
	if dotted && header.Subsection == "" {
		// To git, [a ""] is not [a]. The dot keeps them apart here too.
		header.Section += "."
	}
	return header, p.next() == ']' && header.Section != ""
}

func (p *parser) subsection() (string, bool) {
	if p.next() != '"' {
		return "", false
	}
	var b strings.Builder
	for c := p.next(); c != '"'; c = p.next() {
		if c == '\\' {
			c = p.next()
		}
		if c == '\n' {
			return "", false
		}
		b.WriteByte(c)
	}
	return b.String(), true
}

func (p *parser) entry(entry *Entry) (ok bool) {
	entry.Name = strings.ToLower(p.while(isName))
	p.while(func(c byte) bool { return c == ' ' || c == '\t' })
	switch p.next() {
	case '\n':
		entry.Bare = true
		return true
	case '=':
		entry.Value, ok = p.value()
	}
	return ok
}

func (p *parser) value() (string, bool) {
	var value, spaces []byte
	for quoted := false; ; {
		c := p.next()
		switch {
		case c == '\n':
			return string(value), !quoted
		case !quoted && isSpace(c):
			if len(value) > 0 {
				spaces = append(spaces, c)
			}
			continue
		case !quoted && (c == '#' || c == ';'):
			p.while(func(c byte) bool { return c != '\n' })
			continue
		}
		value, spaces = append(value, spaces...), nil
		switch c {
		case '"':
			quoted = !quoted
		case '\\':
			escape := p.next()
			if i := strings.IndexByte(`ntb\"`, escape); i >= 0 {
				value = append(value, "\n\t\b\\\""[i])
			} else if escape != '\n' {
				return "", false
			}
		default:
			value = append(value, c)
		}
	}
}

func isSpace(c byte) bool  { return c == ' ' || c == '\t' || c == '\n' || c == '\r' }
func isLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }
func isName(c byte) bool   { return isLetter(c) || c >= '0' && c <= '9' || c == '-' }
