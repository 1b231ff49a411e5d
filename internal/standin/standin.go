// Package standin makes the values that a sandbox holds in place of secrets.
//
// A stand-in gives away its secret's length, whether it is hexadecimal or a
// UUID or a JWT, and a prefix from a fixed list of public ones. Nothing else.
package standin

import (
	"crypto/rand"
	"encoding/base64"
	"strings"
)

// minRandom is how many characters are random at the least, so that a stand-in
// never turns up in a header by chance.
const minRandom = 16

const (
	hexDigits    = "0123456789abcdef"
	alphanumeric = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
)

// prefixes are those that vendors publish, and that clients look at to tell
// one kind of credential from another.
const prefixes = `sk- sk-ant- sk-ant-api03- sk-ant-oat01- sk-ant-ort01- sk-ant-admin01-
	sk-proj- sk-svcacct- sk-admin- sk-or- sk-or-v1- AIza ya29. gsk_ xai- csk- fw_ hf_ pplx- r8_ nvapi- tgp_v1_
	ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- npm_ pypi- rubygems_ dckr_pat_ lin_api_ ntn_ syt_
	xoxb- xoxp- xapp- sk_live_ sk_test_ rk_live_ rk_test_ hvs. dop_v1_ e2b_`

// New returns a fresh stand-in for value. It has value's length unless value is
// too short to hold enough chance.
func New(value string) string {
	switch {
	case isUUID(value):
		digits := random(hexDigits, 30)
		return digits[:8] + "-" + digits[8:12] + "-4" + digits[12:15] + "-8" + digits[15:18] + "-" + digits[18:]
	case strings.HasPrefix(value, "eyJ") && strings.Count(value, ".") == 2:
		return jwt(len(value))
	}
	prefix := publicPrefix(value)
	rest := value[len(prefix):]
	alphabet := alphanumeric
	if len(rest) >= 2*minRandom && strings.Trim(rest, hexDigits) == "" {
		alphabet = hexDigits
	}
	return prefix + random(alphabet, max(len(rest), minRandom))
}

// publicPrefix returns the longest known prefix that is not all of value.
func publicPrefix(value string) string {
	longest := ""
	for prefix := range strings.FieldsSeq(prefixes) {
		if len(prefix) > len(longest) && len(prefix) < len(value) && strings.HasPrefix(value, prefix) {
			longest = prefix
		}
	}
	return longest
}

func isUUID(value string) bool {
	return len(value) == 36 && value[8] == '-' && value[13] == '-' && value[18] == '-' && value[23] == '-' &&
		strings.Trim(strings.ToLower(value), hexDigits+"-") == ""
}

// jwt makes a token that parses and never looks expired. It carries none of the
// real one's claims.
func jwt(length int) string {
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"HS256","typ":"JWT"}`)) + "." + encode([]byte(`{"exp":4102444800}`)) + "."
	return signed + random(alphanumeric, max(length-len(signed), minRandom))
}

func random(alphabet string, length int) string {
	out := make([]byte, length)
	_, _ = rand.Read(out) // It never fails.
	for i, b := range out {
		// The slight bias is harmless: a stand-in is not itself a secret.
		out[i] = alphabet[int(b)%len(alphabet)]
	}
	return string(out)
}
