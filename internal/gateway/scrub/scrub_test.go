package scrub

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
)

var key = Pair{Real: "sk-made-up-0123456789-abcdef", StandIn: "sk-XXXXXXXXXXXXXXXXXXXXXXXXX"}

// model is the slow, plain statement of what cleaning means.
func model(pairs []Pair, text string) string {
	var out strings.Builder
	for text != "" {
		var best Pair
		for _, pair := range pairs {
			if len(pair.Real) > len(best.Real) && strings.HasPrefix(text, pair.Real) {
				best = pair
			}
		}
		if best.Real == "" {
			best = Pair{text[:1], text[:1]}
		}
		out.WriteString(best.StandIn)
		text = text[len(best.Real):]
	}
	return out.String()
}

func checkAgainstModel(t *testing.T, a, b, text string, size int) {
	t.Helper()
	pairs := []Pair{{a, "<first>"}, {b, "<2>"}}
	stream := Stream{set: NewSet(pairs...)}
	var got []byte
	for rest := text; rest != ""; rest = rest[min(size, len(rest)):] {
		got = append(got, stream.Next([]byte(rest[:min(size, len(rest))]), false)...)
	}
	got = append(got, stream.Next(nil, true)...)
	if want := model(pairs, text); string(got) != want {
		t.Fatalf("%q and %q in %q, %d bytes at a time: got %q, want %q", a, b, text, size, got, want)
	}
}

func TestStreamAgreesWithModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(most int) string {
		b := make([]byte, 1+random.IntN(most))
		for i := range b {
			b[i] = "ab"[random.IntN(2)]
		}
		return string(b)
	}
	for i := range 3000 {
		most := []int{3, 9, 90}[i%3]
		a, b := word(most), word(most)
		checkAgainstModel(t, a, b, word(70)+a+word(5)+b[:len(b)/2]+b+a+word(70), 1+random.IntN(120))
	}
}

func FuzzStream(f *testing.F) {
	f.Add("secret-one", "secret", "a secret-on secret-one.", uint8(3))
	f.Add("abab", "b", "abababab", uint8(0))
	f.Fuzz(func(t *testing.T, a, b, text string, size uint8) { checkAgainstModel(t, a, b, text, int(size)+1) })
}

func TestOnlyTheStartOfASecretIsHeld(t *testing.T) {
	stream := Stream{set: NewSet(key)}
	for _, step := range [][2]string{{"data: 1\n\n", "data: 1\n\n"}, {"a sk-made", "a "}, {"!", "sk-made!"}} {
		if got := stream.Next([]byte(step[0]), false); string(got) != step[1] {
			t.Errorf("%q gave %q, want %q", step[0], got, step[1])
		}
	}
}

func TestACutStreamDropsWhatWasHeld(t *testing.T) {
	var out bytes.Buffer
	src := io.MultiReader(strings.NewReader("a "+key.Real[:20]), iotest.ErrReader(io.ErrUnexpectedEOF))
	if err := NewSet(key).Copy(&out, src); !errors.Is(err, io.ErrUnexpectedEOF) || out.String() != "a " {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func TestForms(t *testing.T) {
	odd := Pair{Real: `p@ss/w+rd "é" <&>=1234`, StandIn: "STANDINSTANDINSTANDIN00"}
	set := NewSet(Forms(odd)...)
	goJSON, _ := json.Marshal(odd.Real)
	for name, text := range map[string]string{
		"query": url.QueryEscape(odd.Real), "path": url.PathEscape(odd.Real), "Go's JSON": string(goJSON),
		"PHP's JSON": `p@ss\/w+rd \"\u00e9\" <&>=1234`, "Python's JSON": `p@ss/w+rd \"\u00e9\" <&>=1234`,
	} {
		if got := set.String(text); strings.Trim(got, `"`) != odd.StandIn {
			t.Errorf("%s: %q became %q", name, text, got)
		}
	}
	for _, user := range []string{"a:", "ab:", "abc:"} {
		decoded, err := base64.StdEncoding.DecodeString(set.String(base64.StdEncoding.EncodeToString([]byte(user + odd.Real + "!"))))
		if err != nil || !bytes.Contains(decoded, []byte(odd.StandIn[1:len(odd.StandIn)-1])) {
			t.Errorf("base64 after %q decodes to %q, %v", user, decoded, err)
		}
	}
	if got := NewSet(Forms(Pair{key.Real + " ", key.StandIn})...).String(key.Real); got != key.StandIn {
		t.Errorf("a value that lost its final space became %q", got)
	}
	if set.KeepsLength() || !NewSet(Forms(key)...).KeepsLength() {
		t.Error("only a secret that needs no escaping keeps its length in every form")
	}
}

func TestHeader(t *testing.T) {
	h := http.Header{"Echo": {"Bearer " + key.Real}}
	h.Set("X-"+key.Real, "1")
	NewSet(key).Header(h)
	if len(h) != 1 || h.Get("Echo") != "Bearer "+key.StandIn {
		t.Errorf("got %v", h)
	}
}

func BenchmarkCopy(b *testing.B) {
	data := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	set := NewSet(Forms(key)...)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		_ = set.Copy(io.Discard, bytes.NewReader(data))
	}
}
