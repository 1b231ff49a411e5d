// Package codec turns what paddock's processes say to each other into bytes. It
// keeps file names that are not UTF-8, and is not for hostile input.
//
// The common form is gob, which any two releases can exchange. Its first use of each
// type is slow, a tenth of a `paddock exec` in all, so two processes of one build may
// use a bare form, which is only the values in order. A Decoder takes both.
package codec

import (
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"io"
	"reflect"
)

const (
	// bareMark begins a bare message; its length, its type's name and its value follow.
	// No message of gob's begins so.
	bareMark = 0
	maxBare  = 256 << 20
)

// Encoder writes messages.
type Encoder struct {
	// SameBuild says that the reader is this very program.
	SameBuild bool

	to  io.Writer
	gob *gob.Encoder
}

// NewEncoder returns an Encoder that uses gob until SameBuild is set.
func NewEncoder(to io.Writer) *Encoder { return &Encoder{to: to} }

// Encode writes one message.
func (e *Encoder) Encode(message any) error {
	if value := reflect.Indirect(reflect.ValueOf(message)); e.SameBuild && value.IsValid() {
		if body, ok := appendValue(appendText(make([]byte, 0, 512), value.Type().String()), value); ok {
			_, err := e.to.Write(append(binary.AppendUvarint([]byte{bareMark}, uint64(len(body))), body...))
			return err
		}
	}
	if e.gob == nil {
		e.gob = gob.NewEncoder(e.to)
	}
	return e.gob.Encode(message)
}

// Reader is what a Decoder reads from, never past the end of a message.
type Reader interface {
	io.Reader
	io.ByteScanner
}

// Decoder reads messages.
type Decoder struct {
	from Reader
	gob  *gob.Decoder
	bare bool
}

// NewDecoder returns a Decoder of both forms.
func NewDecoder(from Reader) *Decoder { return &Decoder{from: from} }

// SameBuild reports whether the writer has shown that it is this very program.
func (d *Decoder) SameBuild() bool { return d.bare }

// Decode reads one message into a zero value of the type that was sent, or drops it
// if message is nil.
func (d *Decoder) Decode(message any) error {
	first, err := d.from.ReadByte()
	if err != nil {
		return err
	}
	if first == bareMark {
		d.bare = true
		return d.decodeBare(message)
	}
	if err := d.from.UnreadByte(); err != nil {
		return err
	}
	if d.gob == nil {
		d.gob = gob.NewDecoder(d.from)
	}
	return d.gob.Decode(message)
}

func (d *Decoder) decodeBare(message any) error {
	size, err := binary.ReadUvarint(d.from)
	if err != nil || size > maxBare {
		return errMalformed
	}
	body := make(values, size)
	if _, err := io.ReadFull(d.from, body); err != nil {
		return errMalformed
	}
	if message == nil {
		return nil
	}
	value := reflect.ValueOf(message).Elem()
	name, ok := body.bytes()
	if ok && string(name) != value.Type().String() {
		return fmt.Errorf("a message is a %q, where a %s was due", name, value.Type())
	}
	if !ok || !body.fill(value) || len(body) > 0 {
		return errMalformed
	}
	return nil
}
