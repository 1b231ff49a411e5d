package secret

import (
	"strings"
	"testing"
)

func TestAPastedValueIsKeptWholeOrRefused(t *testing.T) {
	for pasted, want := range map[string]string{
		"\ufefftok\r\n": "tok", "\xff\xfet\x00o\x00k\x00\r\x00\n\x00": "tok", "a b": "a b", "é\xff": "é\xff", "a": "a",
		"tok \n": "", " tok": "", "tok\u00a0": "", "t\u200bok": "", "\ufeff": "",
	} {
		got, err := CleanValue(pasted)
		if got != want || (err != nil) != (want == "") || (err != nil && strings.Contains(err.Error(), "tok")) {
			t.Errorf("%q gives %q, %v", pasted, got, err)
		}
	}
}
