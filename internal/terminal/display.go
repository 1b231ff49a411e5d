package terminal

import (
	"bytes"
	"strings"
)

// switches are the terminal's private modes that a killed program must not leave
// behind: the alternate screens, then the hidden cursor, application keys, mouse
// and focus reports, and bracketed paste.
var switches = [...]string{"1049", "1047", "47", cursorSwitch, "1", "1000", "1002", "1003", "1004", "1006", "2004"}

const (
	alternateScreens = 3
	// cursorSwitch is the only one that is normally on.
	cursorSwitch = "25"
	switchPrefix = "\x1b[?"
	maxSequence  = 64
)

// display follows the switches that output flips, in bounded memory.
type display struct {
	flipped [len(switches)]bool
	// partial is the start of a sequence that is not yet complete.
	partial []byte
}

// scan reports whether the output entered or left the alternate screen.
func (d *display) scan(unsafeOutput []byte) bool {
	before := d.alternate()
	for len(unsafeOutput) > 0 {
		if len(d.partial) == 0 {
			start := bytes.IndexByte(unsafeOutput, switchPrefix[0])
			if start < 0 {
				break
			}
			unsafeOutput = unsafeOutput[start:]
		}
		d.take(unsafeOutput[0])
		unsafeOutput = unsafeOutput[1:]
	}
	return d.alternate() != before
}

func (d *display) take(b byte) {
	switch n := len(d.partial); {
	case b == switchPrefix[0]:
		d.partial = append(d.partial[:0], b)
	case n < len(switchPrefix) && b == switchPrefix[n],
		n >= len(switchPrefix) && n < maxSequence && (b == ';' || '0' <= b && b <= '9'):
		d.partial = append(d.partial, b)
	case n >= len(switchPrefix) && (b == 'h' || b == 'l'):
		for number := range strings.SplitSeq(string(d.partial[len(switchPrefix):]), ";") {
			for i, known := range switches {
				if number == known {
					d.flipped[i] = (b == 'h') != (known == cursorSwitch)
				}
			}
		}
		fallthrough
	default:
		d.partial = d.partial[:0]
	}
}

func (d *display) alternate() bool {
	return [alternateScreens]bool(d.flipped[:alternateScreens]) != [alternateScreens]bool{}
}

// undo returns the sequences that put every switch back.
func (d *display) undo() []byte {
	var sequences []byte
	for i, number := range switches {
		if !d.flipped[i] {
			continue
		}
		normal := "l"
		if number == cursorSwitch {
			normal = "h"
		}
		sequences = append(sequences, switchPrefix+number+normal...)
	}
	return sequences
}
