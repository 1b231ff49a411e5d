package terminal

import (
	"bytes"

	"golang.org/x/sys/unix"
)

// maxMisses is how many pieces of output may pass before an echo is given up on.
const maxMisses = 8

// echoes are what the command's terminal will repeat of lines that the user's has
// shown already. Switching its echo off instead would race with the program.
type echoes struct {
	due    [][]byte
	misses int
}

func (e *echoes) expect(echo []byte) { e.due = append(e.due, echo) }

// cut returns output without the echoes in it.
func (e *echoes) cut(output []byte) []byte {
	if len(e.due) == 0 {
		return output
	}
	var shown []byte
	for len(e.due) > 0 && len(output) > 0 {
		before, after, found := bytes.Cut(output, e.due[0])
		if !found && bytes.HasPrefix(e.due[0], output) {
			e.due[0] = e.due[0][len(output):]
			return shown
		}
		if !found {
			if e.misses++; e.misses >= maxMisses {
				*e = echoes{}
			}
			break
		}
		shown, output, e.due, e.misses = append(shown, before...), after, e.due[1:], 0
	}
	return append(shown, output...)
}

// echoOf returns what a terminal in these modes shows for a line of input.
func echoOf(line []byte, modes unix.Termios) []byte {
	const del, caret = 0x7f, 0x40
	var echo []byte
	for _, b := range line {
		switch {
		case b == '\n' && addsReturns(modes):
			echo = append(echo, '\r', '\n')
		case (b < ' ' || b == del) && b != '\n' && b != '\t' && modes.Lflag&unix.ECHOCTL != 0:
			echo = append(echo, '^', b^caret)
		default:
			echo = append(echo, b)
		}
	}
	return echo
}
