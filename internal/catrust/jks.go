package catrust

import (
	"crypto/sha1" //nolint:gosec // The format's checksum; it guards nothing here.
	"encoding/binary"
	"strconv"
)

// keyStore returns the certificates as a Java key store. Every JDK reads JKS
// whatever type it was told to expect, and needs no password for it.
func keyStore(certificates [][]byte) []byte {
	const (
		magic        = 0xfeedfeed
		version      = 2
		trustedEntry = 2
		// The checksum is seeded with Java's default password, in UTF-16, and a fixed phrase.
		seed = "\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00t" + "Mighty Aphrodite"
	)
	big := binary.BigEndian
	text := func(b []byte, s string) []byte { return append(big.AppendUint16(b, uint16(len(s))), s...) }
	b := append(make([]byte, 0, 1536*len(certificates)), seed...)
	b = big.AppendUint32(big.AppendUint32(big.AppendUint32(b, magic), version), uint32(len(certificates)))
	for i, der := range certificates {
		b = text(big.AppendUint32(b, trustedEntry), "ca"+strconv.Itoa(i))
		b = text(big.AppendUint64(b, 0), "X.509") // The zero is the entry's date.
		b = append(big.AppendUint32(b, uint32(len(der))), der...)
	}
	sum := sha1.Sum(b) //nolint:gosec // See the import.
	return append(b[len(seed):], sum[:]...)
}
