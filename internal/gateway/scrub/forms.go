package scrub

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"html"
	"net/url"
	"strings"
	"unicode/utf16"
)

// minDistinct is the length below which a secret's derived forms would match
// ordinary text too often.
const minDistinct = 8

// Forms returns the pair as it is and as servers commonly write it: escaped for
// a URL, JSON or HTML, in hexadecimal, and inside base64.
func Forms(pair Pair) []Pair {
	forms := []Pair{pair}
	// A header loses the space around a value that was pasted with some.
	if trimmed := strings.TrimSpace(pair.Real); trimmed != pair.Real {
		forms = append(forms, Forms(Pair{trimmed, pair.StandIn})...)
	}
	add := func(encode func(string) string) {
		if encoded := encode(pair.Real); encoded != pair.Real {
			forms = append(forms, Pair{encoded, encode(pair.StandIn)})
		}
	}
	add(url.QueryEscape)
	add(url.PathEscape)
	add(html.EscapeString)
	// Libraries differ in what they leave alone, and in the case of the digits.
	for _, plain := range []string{"-_.~", "-_.~/", "-_.~!*'()"} {
		add(func(text string) string { return escapeURL(text, plain, "%%%02X") })
		add(func(text string) string { return escapeURL(text, plain, "%%%02x") })
	}
	for _, style := range []jsonStyle{{}, {ascii: true}, {slash: true}, {ascii: true, slash: true}, {also: "<>&"}, {also: "<>&='"}} {
		add(style.escape)
	}
	if len(pair.Real) < minDistinct {
		return forms
	}
	add(func(text string) string { return hex.EncodeToString([]byte(text)) })
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		add(func(text string) string { return encoding.EncodeToString([]byte(text)) })
		for offset := range 3 {
			add(func(text string) string { return insideBase64(encoding, text, offset) })
		}
	}
	return forms
}

// insideBase64 returns the characters that text alone decides when it is
// encoded at this offset within a longer text, as a Basic password is.
func insideBase64(encoding *base64.Encoding, text string, offset int) string {
	encoded := encoding.EncodeToString(append(make([]byte, offset), text...))
	return encoded[(offset*8+5)/6 : (offset+len(text))*8/6]
}

func escapeURL(text, plain, format string) string {
	var b strings.Builder
	for _, c := range []byte(text) {
		if 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || strings.IndexByte(plain, c) >= 0 {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, format, c)
		}
	}
	return b.String()
}

// jsonStyle is what an encoder escapes beyond what JSON demands.
type jsonStyle struct {
	ascii, slash bool
	also         string
}

func (style jsonStyle) escape(text string) string {
	var b strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\' || r == '/' && style.slash:
			b.WriteByte('\\')
			b.WriteRune(r)
		case r > '~' && style.ascii || strings.ContainsRune(style.also, r):
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&b, `\u%04x`, unit)
			}
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}
