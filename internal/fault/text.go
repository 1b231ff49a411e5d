package fault

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Escape makes text safe for a terminal: control characters, line breaks,
// direction marks and bytes that are not UTF-8 become visible escapes.
func Escape(unsafeText string) string {
	var b strings.Builder
	for rest := unsafeText; rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		if strconv.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(rest[:size])
		} else {
			quoted := strconv.Quote(rest[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		rest = rest[size:]
	}
	return b.String()
}

// ShellWord returns word as a POSIX shell reads it back, for a remedy that the
// user will paste. A leading "~/" keeps its meaning.
func ShellWord(word string) string {
	if rest, ok := strings.CutPrefix(word, "~/"); ok && rest != "" {
		return "~/" + quote(rest)
	}
	return quote(word)
}

func quote(word string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@%+=:,./-"
	if word != "" && strings.Trim(word, plain) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
