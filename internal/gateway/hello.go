package gateway

import (
	"bufio"
	"encoding/binary"
	"io"
	"slices"

	"golang.org/x/crypto/cryptobyte"
)

const (
	recordHeader    = 5
	recordHandshake = 22
	typeClientHello = 1
	extServerName   = 0
	extECH          = 0xfe0d
	// maxHello counts record headers too, so that tiny records cannot hold more.
	maxHello = 64 << 10

	errBadHello = malformed("its TLS hello is malformed or too long")
)

// startsTLS waits for more bytes only while they could still begin a hello.
func startsTLS(from *bufio.Reader) bool {
	at := func(i int) int {
		if start, err := from.Peek(i + 1); err == nil {
			return int(start[i])
		}
		return -1
	}
	if at(0) != recordHandshake || at(1) != 3 {
		return false
	}
	// 16 03 00 00 is also how some protocols give a length of 790.
	minor := at(2)
	return minor > 0 || minor == 0 && at(recordHeader) == typeClientHello
}

// passHello holds a hello, in however many records, until its names have passed.
func (in inspector) passHello() error {
	records, hello, err := readHello(in.from)
	if err != nil {
		return err
	}
	claims, ok := helloClaims(hello)
	if !ok {
		return errBadHello
	}
	for _, c := range claims {
		if err := in.judge(c); err != nil {
			return err
		}
	}
	_, err = in.to.Write(records)
	return err
}

// readHello returns the records as they came, and the body of the hello in them.
func readHello(from io.Reader) (records, hello []byte, err error) {
	read := func(n int) ([]byte, error) {
		if len(records)+n > maxHello {
			return nil, errBadHello
		}
		records = slices.Grow(records, n)[:len(records)+n]
		_, err := io.ReadFull(from, records[len(records)-n:])
		return records[len(records)-n:], err
	}
	var message []byte
	for {
		header, err := read(recordHeader)
		if err != nil {
			return nil, nil, err
		}
		if header[0] != recordHandshake {
			return nil, nil, errBadHello
		}
		fragment, err := read(int(binary.BigEndian.Uint16(header[3:])))
		if err != nil {
			return nil, nil, err
		}
		if message = append(message, fragment...); len(message) > 0 && message[0] != typeClientHello {
			return nil, nil, errBadHello
		}
		var body cryptobyte.String
		if s := cryptobyte.String(message); s.Skip(1) && s.ReadUint24LengthPrefixed(&body) {
			return records, body, nil
		}
	}
}

// helloClaims returns every name in a hello: servers differ on which of several counts.
func helloClaims(hello cryptobyte.String) (claims []claim, ok bool) {
	const versionAndRandom, source = 2 + 32, "a TLS hello"
	var skipped, extensions cryptobyte.String
	if !hello.Skip(versionAndRandom) || !hello.ReadUint8LengthPrefixed(&skipped) ||
		!hello.ReadUint16LengthPrefixed(&skipped) || !hello.ReadUint8LengthPrefixed(&skipped) {
		return nil, false
	}
	if !hello.Empty() && (!hello.ReadUint16LengthPrefixed(&extensions) || !hello.Empty()) {
		return nil, false
	}
	encrypted := false
	for !extensions.Empty() {
		var kind uint16
		var data, names, name cryptobyte.String
		if !extensions.ReadUint16(&kind) || !extensions.ReadUint16LengthPrefixed(&data) {
			return nil, false
		}
		encrypted = encrypted || kind == extECH
		if kind == extServerName && (!data.ReadUint16LengthPrefixed(&names) || !data.Empty()) {
			return nil, false
		}
		for !names.Empty() {
			if !names.Skip(1) || !names.ReadUint16LengthPrefixed(&name) {
				return nil, false
			}
			claims = append(claims, claim{unsafeHost: string(name), source: source})
		}
	}
	if encrypted {
		claims = append(claims, claim{source: source, encrypted: true})
	}
	return claims, true
}
