package codec

import (
	"encoding/binary"
	"errors"
	"reflect"
)

// In the bare form a number or a truth value is a varint. A string or a list is its
// length and its content, a pointer is a list of one or none, and a struct is its fields.

var errMalformed = errors.New("a message is cut short or malformed")

func appendText(data []byte, text string) []byte {
	return append(binary.AppendUvarint(data, uint64(len(text))), text...)
}

func appendTruth(data []byte, truth bool) []byte {
	if truth {
		return append(data, 1)
	}
	return append(data, 0)
}

func isBytes(v reflect.Value) bool {
	return v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8
}

// appendValue gives up on what only gob can carry, such as a map or a private field.
func appendValue(data []byte, v reflect.Value) (_ []byte, ok bool) {
	switch kind := v.Kind(); {
	case !v.CanInterface():
		return nil, false
	case v.CanInt():
		return binary.AppendVarint(data, v.Int()), true
	case v.CanUint():
		return binary.AppendUvarint(data, v.Uint()), true
	case kind == reflect.Bool:
		return appendTruth(data, v.Bool()), true
	case kind == reflect.String:
		return appendText(data, v.String()), true
	case isBytes(v):
		return append(binary.AppendUvarint(data, uint64(len(v.Bytes()))), v.Bytes()...), true
	case kind == reflect.Pointer:
		if data = appendTruth(data, !v.IsNil()); v.IsNil() {
			return data, true
		}
		return appendValue(data, v.Elem())
	case kind == reflect.Slice:
		return appendEach(binary.AppendUvarint(data, uint64(v.Len())), v.Len(), v.Index) //nolint:gosec // a length
	case kind == reflect.Array:
		return appendEach(data, v.Len(), v.Index)
	case kind == reflect.Struct:
		return appendEach(data, v.NumField(), v.Field)
	}
	return nil, false
}

func appendEach(data []byte, count int, part func(int) reflect.Value) (_ []byte, ok bool) {
	for i := range count {
		if data, ok = appendValue(data, part(i)); !ok {
			return nil, false
		}
	}
	return data, true
}

// values is what is left to read of a bare message.
type values []byte

func (s *values) skip(size int) (ok bool) {
	*s = (*s)[max(size, 0):]
	return size > 0
}

func (s *values) number() (uint64, bool) {
	n, size := binary.Uvarint(*s)
	return n, s.skip(size)
}

// count refuses more parts than there are bytes left.
func (s *values) count() (int, bool) {
	n, ok := s.number()
	return int(n), ok && n <= uint64(len(*s)) //nolint:gosec // it is checked
}

func (s *values) bytes() (taken []byte, ok bool) {
	n, ok := s.count()
	if ok && n > 0 {
		taken, *s = (*s)[:n:n], (*s)[n:]
	}
	return taken, ok
}

// fill leaves an empty list nil, as gob does.
func (s *values) fill(v reflect.Value) bool {
	switch kind := v.Kind(); {
	case !v.CanSet():
		return false
	case v.CanInt():
		n, size := binary.Varint(*s)
		v.SetInt(n)
		return s.skip(size)
	case v.CanUint():
		n, ok := s.number()
		v.SetUint(n)
		return ok
	case kind == reflect.Bool:
		n, ok := s.number()
		v.SetBool(n != 0)
		return ok
	case kind == reflect.String:
		text, ok := s.bytes()
		v.SetString(string(text))
		return ok
	case isBytes(v):
		data, ok := s.bytes()
		v.SetBytes(data)
		return ok
	case kind == reflect.Pointer:
		if n, ok := s.number(); !ok || n == 0 {
			return ok
		}
		v.Set(reflect.New(v.Type().Elem()))
		return s.fill(v.Elem())
	case kind == reflect.Slice:
		n, ok := s.count()
		if !ok {
			return false
		}
		v.Grow(n)
		v.SetLen(n)
		return s.fillEach(n, v.Index)
	case kind == reflect.Array:
		return s.fillEach(v.Len(), v.Index)
	case kind == reflect.Struct:
		return s.fillEach(v.NumField(), v.Field)
	}
	return false
}

func (s *values) fillEach(count int, part func(int) reflect.Value) bool {
	for i := range count {
		if !s.fill(part(i)) {
			return false
		}
	}
	return true
}
