package secret

import (
	"fmt"
	"io"
	"strings"
	"unicode"

	encodings "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"paddock/internal/fault"
)

// MaxValue is the most bytes that a value may have.
const MaxValue = 64 << 10

// ReadValue reads a value to its end, or until it is too long, and cleans it.
func ReadValue(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxValue+int64(len("\r\n"))+1))
	if err != nil {
		return "", err
	}
	return CleanValue(string(data))
}

// CleanValue drops a byte order mark and a final line break, and refuses what
// would not arrive whole in a header.
func CleanValue(value string) (string, error) {
	if text, _, err := transform.String(encodings.BOMOverride(transform.Nop), value); err == nil {
		value = text
	}
	if line, ok := strings.CutSuffix(value, "\n"); ok {
		value = strings.TrimSuffix(line, "\r")
	}
	switch at := strings.IndexFunc(value, unicode.IsControl); {
	case strings.TrimSpace(value) == "":
		return "", fault.New("the value is empty", "give the secret's value, on one line")
	case len(value) > MaxValue:
		return "", fault.New("the value is longer than 64 KiB", "give only the key or token itself")
	case at >= 0:
		return "", fault.New(fmt.Sprintf("the value has a line break or another control character at byte %d", at+1),
			"a secret is sent in an HTTP header, so give one line of printable text")
	case strings.TrimSpace(value) != value:
		// A server drops these, so its echo of the value would not be recognised.
		return "", fault.New("the value starts or ends with a space", "copy it again without that")
	case strings.ContainsFunc(value, func(r rune) bool { return unicode.Is(unicode.Cf, r) }):
		return "", fault.New("the value has an invisible character, such as a zero-width space", "copy it again as plain text")
	}
	return value, nil
}

// CheckName refuses what is not a name for a stored secret. The name is not
// repeated: it may be a value, given in the wrong place.
func CheckName(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
	if name == "" || len(name) > 128 || name[0] == '-' || strings.Trim(name, allowed) != "" {
		return fault.New("a secret's name is up to 128 letters, digits, dots, hyphens and underscores",
			"give only the name here, as in GITHUB_TOKEN; the value is read from stdin or a prompt")
	}
	return nil
}
