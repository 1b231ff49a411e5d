package seatbelt

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"
)

// These expressions only ever deny. They keep to what every dialect has, mean the
// same over bytes as over characters, and where they cannot be exact match more.
const (
	// foreign is a piece of a character that is not printable ASCII.
	foreign = "[^ -~]"
	// andBelow ends an expression. A dot might stop at a line break in a name.
	andBelow = "(/|$)"
)

// nameRegex matches any spelling of a name in dir.
func nameRegex(dir, name string) string {
	return below(dir) + anySpelling(strings.TrimPrefix(name, "/")) + andBelow
}

// globRegex matches, in any spelling, what a valid glob without braces does from dir on.
func globRegex(dir, glob string) string {
	var regex strings.Builder
	for segment := range strings.SplitSeq(glob, "/") {
		if segment == "**" {
			regex.WriteString("([^/]+/)*")
		} else {
			regex.WriteString(segmentRegex(segment) + "/")
		}
	}
	return below(dir) + strings.TrimSuffix(regex.String(), "/") + andBelow
}

func below(dir string) string { return "^" + quote(strings.TrimSuffix(dir, "/")) + "/" }

func segmentRegex(segment string) string {
	if strings.Trim(segment, "*") == "" {
		return "[^/]+"
	}
	var regex, plain strings.Builder
	wild := func(text string) {
		regex.WriteString(anySpelling(plain.String()) + text)
		plain.Reset()
	}
	for i := 0; i < len(segment); i++ {
		switch segment[i] {
		case '*':
			wild("[^/]*")
		case '?':
			wild("[^/]" + foreign + "*")
		case '[':
			start := i
			for ; i < len(segment) && segment[i] != ']'; i++ {
				if segment[i] == '\\' {
					i++
				}
			}
			wild(classRegex(segment[start:min(i+1, len(segment))]))
		case '\\':
			i = min(i+1, len(segment)-1)
			fallthrough
		default:
			plain.WriteByte(segment[i])
		}
	}
	wild("")
	return regex.String()
}

// classRegex spells a class out, since dialects differ on what needs escaping in one.
func classRegex(class string) string {
	var letters string
	choices := []string{foreign + "+"}
	// In either case, "all but a" would be all.
	negated := strings.HasPrefix(class, "[!") || strings.HasPrefix(class, "[^")
	for c := ' '; c <= '~'; c++ {
		matches := func(r rune) bool { return doublestar.MatchUnvalidated(class, string(r)) }
		switch {
		case c == '/' || negated && !matches(c) || !matches(unicode.ToLower(c)) && !matches(unicode.ToUpper(c)):
		case unicode.IsLetter(c) || unicode.IsDigit(c):
			letters += string(c)
		default:
			choices = append(choices, quote(string(c)))
		}
	}
	if letters != "" {
		choices = append(choices, "["+letters+"]")
	}
	return "(" + strings.Join(choices, "|") + ")" + foreign + "*"
}

// anySpelling matches text in either case, and with accents joined or apart, as
// APFS does. It also takes the long s for s, and the Kelvin sign for k.
func anySpelling(text string) string {
	if !utf8.ValidString(text) {
		return quote(text)
	}
	var regex strings.Builder
	for _, r := range norm.NFC.String(text) {
		var forms []string
		for other := unicode.SimpleFold(r); ; other = unicode.SimpleFold(other) {
			if forms = append(forms, quote(string(other)), quote(norm.NFD.String(string(other)))); other == r {
				break
			}
		}
		slices.Sort(forms)
		switch forms = slices.Compact(forms); {
		case len(forms) == 1:
			regex.WriteString(forms[0])
		case len(forms) == 2 && r < utf8.RuneSelf:
			regex.WriteString("[" + forms[0] + forms[1] + "]")
		default:
			regex.WriteString("(" + strings.Join(forms, "|") + ")")
		}
	}
	return regex.String()
}

func quote(text string) string {
	var quoted strings.Builder
	for _, c := range []byte(text) {
		if strings.IndexByte(`\.+*?()|[]{}^$`, c) >= 0 {
			quoted.WriteByte('\\')
		}
		quoted.WriteByte(c)
	}
	return quoted.String()
}
