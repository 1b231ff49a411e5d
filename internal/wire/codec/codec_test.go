package codec

import (
	"bytes"
	"encoding/gob"
	"errors"
	"io"
	"math/rand"
	"reflect"
	"strings"
	"testing"
	"testing/quick"
	"time"

	"github.com/google/go-cmp/cmp"
)

type (
	Part struct {
		Name  string
		Modes [3]uint8
	}
	message struct {
		Part
		Signed   int64
		Small    int8
		Unsigned uintptr
		Truth    bool
		Data     []byte
		Words    []string
		Parts    []Part
		Maybe    *Part
	}
)

func encoded(t testing.TB, sameBuild bool, messages ...any) *bytes.Buffer {
	t.Helper()
	var data bytes.Buffer
	encoder := NewEncoder(&data)
	encoder.SameBuild = sameBuild
	for _, m := range messages {
		if err := encoder.Encode(m); err != nil {
			t.Fatal(err)
		}
	}
	return &data
}

func TestTheBareFormArrivesAsGobWould(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	for range 500 {
		value, _ := quick.Value(reflect.TypeFor[message](), random)
		sent, _ := reflect.TypeAssert[message](value)
		sent.Name += "\xff\x00"
		var got, want message
		bare := NewDecoder(encoded(t, true, &sent))
		if err := errors.Join(bare.Decode(&got), gob.NewDecoder(encoded(t, false, sent)).Decode(&want)); err != nil || !bare.SameBuild() {
			t.Fatalf("bare: %t, %v", bare.SameBuild(), err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
	}
}

func TestWhatAnotherReleaseSendsIsRead(t *testing.T) {
	type newer struct{ Added, Name string }
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(newer{"unknown", "known"}); err != nil {
		t.Fatal(err)
	}
	var got Part
	decoder := NewDecoder(&data)
	if err := decoder.Decode(&got); err != nil || got.Name != "known" || decoder.SameBuild() {
		t.Errorf("got %+v, %v; same build: %t", got, err, decoder.SameBuild())
	}
}

func TestWhatOnlyGobCarriesGoesBetweenBareMessages(t *testing.T) {
	type rich struct {
		When time.Time
		By   map[string]int
	}
	want := rich{time.Unix(7, 0), map[string]int{"a": 1}}
	decoder := NewDecoder(encoded(t, true, "first", want, Part{Name: "dropped"}, want, "last"))
	var first, last string
	var got, again rich
	err := errors.Join(decoder.Decode(&first), decoder.Decode(&got), decoder.Decode(nil), decoder.Decode(&again), decoder.Decode(&last))
	if err != nil || first != "first" || last != "last" || !cmp.Equal(got, want) || !cmp.Equal(again, want) {
		t.Errorf("got %q, %v, %v, %q: %v", first, got, again, last, err)
	}
	if err := decoder.Decode(&last); !errors.Is(err, io.EOF) {
		t.Errorf("the end came as %v", err)
	}
}

func TestAWrongOrShortMessageIsAnError(t *testing.T) {
	if err := NewDecoder(encoded(t, true, Part{})).Decode(&message{}); err == nil || !strings.Contains(err.Error(), "codec.Part") {
		t.Errorf("another type gave %v", err)
	}
	whole := encoded(t, true, message{Words: []string{"a", "b"}, Maybe: &Part{}}).Bytes()
	for size := 1; size < len(whole); size++ {
		cut := bytes.Clone(whole[:size])
		if err := NewDecoder(bytes.NewReader(cut)).Decode(&message{}); !errors.Is(err, errMalformed) {
			t.Errorf("%d bytes gave %v", size, err)
		}
		if size > 1 {
			cut[1] = byte(size - 2)
			if err := NewDecoder(bytes.NewReader(cut)).Decode(&message{}); !errors.Is(err, errMalformed) {
				t.Errorf("%d bytes that say so gave %v", size, err)
			}
		}
	}
}

// Whatever is read as values can be sent on, and arrives the same.
func FuzzBareValues(f *testing.F) {
	seed, _ := appendValue(nil, reflect.ValueOf(message{Data: []byte{1}, Words: []string{"a"}, Parts: []Part{{}}, Maybe: &Part{}}))
	f.Add(seed)
	f.Add(bytes.Repeat([]byte{0xff}, 12))
	f.Fuzz(func(t *testing.T, data []byte) {
		var read, again message
		if rest := values(data); !rest.fill(reflect.ValueOf(&read).Elem()) {
			return
		}
		if err := NewDecoder(encoded(t, true, read)).Decode(&again); err != nil || !cmp.Equal(read, again) {
			t.Errorf("%+v came back as %+v, %v", read, again, err)
		}
	})
}
