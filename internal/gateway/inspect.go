package gateway

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
)

// claim is a host that a client names inside its connection.
type claim struct {
	// unsafeHost has no port, and is empty if none was named.
	unsafeHost string
	source     string
	// encrypted means that another name may be hidden behind this one.
	encrypted bool
}

// malformed is a hello or a request whose host cannot be told for certain.
type malformed string

func (m malformed) Error() string { return string(m) }

// inspect copies a client's stream to the server. Each TLS hello or HTTP
// request is held until judge has passed the hosts that it names; any other
// protocol is passed on as it comes.
func inspect(server io.Writer, client io.Reader, judge func(claim) error) error {
	in := inspector{from: bufio.NewReader(client), to: sink{server}, judge: judge}
	err := in.run()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil // what was held back names no host yet, and is dropped
	}
	if err != nil {
		return err
	}
	if rest, _ := in.from.Peek(in.from.Buffered()); len(rest) > 0 {
		if _, err := in.to.Write(rest); err != nil {
			return err
		}
	}
	return pump(server, client)
}

type inspector struct {
	from  *bufio.Reader
	to    io.Writer
	judge func(claim) error
}

// run returns nil when the rest of the stream is not for the gateway to read.
func (in inspector) run() error {
	for mayChange := true; ; {
		if _, err := in.from.Peek(1); err != nil {
			return err
		}
		if mayChange && startsTLS(in.from) {
			return in.passHello()
		}
		line, sent, err := in.requestLine()
		switch {
		case err != nil:
			return err
		case line == nil && mayChange:
			return nil
		case line == nil:
			return malformed("an HTTP request is followed by something else")
		case bytes.HasPrefix(line, []byte("PRI * HTTP/2.0")):
			return in.passHTTP2(line, sent)
		}
		req, err := readRequest(in.from, line)
		if err != nil {
			return err
		}
		for _, host := range req.hosts() {
			if err := in.judge(claim{unsafeHost: host, source: "an HTTP request"}); err != nil {
				return err
			}
		}
		if _, err := in.to.Write(req.head[sent:]); err != nil {
			return err
		}
		if err := req.copyBody(in.to, in.from); err != nil {
			return err
		}
		// The server may decline to switch, so what follows is looked at again.
		mayChange = req.switches()
	}
}

// requestLine reads the next line if it is an HTTP request's, and otherwise
// returns nil with the unsent bytes left unread. A client of another protocol
// may await a reply in mid-line, so a line that arrives in pieces is sent on
// as it comes, all but its end; sent says how much of it was.
func (in inspector) requestLine() (line []byte, sent int, err error) {
	for {
		if _, err := in.from.Peek(1); err != nil {
			return nil, 0, err
		}
		piece, _ := in.from.Peek(in.from.Buffered())
		// Servers skip blanks before a request.
		blanks := len(piece) - len(bytes.TrimLeft(piece, " \t\r\n"))
		if len(line) == 0 && blanks > 0 {
			if _, err := io.CopyN(in.to, in.from, int64(blanks)); err != nil {
				return nil, 0, err
			}
			continue
		}
		end := bytes.IndexByte(piece, '\n')
		if end >= 0 {
			piece = piece[:end+1]
		}
		sent, line = len(line), append(line, piece...)
		method, _, spaced := bytes.Cut(bytes.Map(blankToSpace, line[:min(len(line), maxMethod)]), []byte(" "))
		switch {
		case !isToken(method) || end >= 0 && !endsInVersion(line):
			return nil, 0, nil
		case len(line) > maxHead && spaced && isMethod(string(method)):
			return nil, 0, errLongHead
		case len(line) > maxHead:
			return nil, 0, nil
		case end >= 0:
			_, err := in.from.Discard(len(piece))
			return line, sent, err
		}
		if _, err := in.to.Write(piece); err != nil {
			return nil, 0, err
		}
		_, _ = in.from.Discard(len(piece))
	}
}

const maxMethod = 64

func blankToSpace(r rune) rune {
	if strings.ContainsRune("\t\v\f\r\n", r) {
		return ' '
	}
	return r
}

// isMethod tells an overlong request from a long line of another protocol.
func isMethod(word string) bool {
	switch strings.ToUpper(word) {
	case "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE":
		return true
	}
	return false
}

func endsInVersion(line []byte) bool {
	fields := bytes.Fields(line)
	return len(fields) >= 3 && bytes.HasPrefix(bytes.ToUpper(fields[len(fields)-1]), []byte("HTTP/"))
}
