package server

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"paddock/test/rig"
	"paddock/test/served"
)

func parcelOf(headers ...tar.Header) []byte {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	archive := tar.NewWriter(zipped)
	for _, header := range headers {
		header.Mode = 0o644
		_ = archive.WriteHeader(&header)
	}
	_, _ = archive.Close(), zipped.Close()
	return out.Bytes()
}

// answering is a server whose command does nothing, and whose changes are the stream that it is given.
func answering(changes []byte) http.Handler {
	closedInput := make(chan struct{}, 1)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case strings.HasSuffix(r.URL.Path, "/Start") && bytes.Contains(body, []byte(`"changes"`)):
			_, _ = w.Write(changes)
		case strings.HasSuffix(r.URL.Path, "/Start"):
			_, _ = w.Write(served.Frame(`{"event": {"start": {}}}`))
			_ = http.NewResponseController(w).Flush()
			if bytes.Contains(body, []byte(`"unpack"`)) {
				<-closedInput
			}
			_, _ = w.Write(served.Frame(`{"event": {"end": {}}}`))
		case strings.HasSuffix(r.URL.Path, "/CloseStdin"):
			select {
			case closedInput <- struct{}{}:
			default:
			}
		default:
			fmt.Fprint(w, `{"sandboxID": "i1", "envdAccessToken": "token"}`)
		}
	})
}

func streamOf(parcel []byte) []byte {
	data, _ := json.Marshal(parcel)
	return append(served.Frame(`{"event": {"data": {"stdout": `+string(data)+`}}}`), served.Frame(`{"event": {"end": {}}}`)...)
}

func TestRemoteRefusesBadChangesWhole(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Symlink(m.Elsewhere, "sent-link")
	file := func(name string) tar.Header { return tar.Header{Name: name, Typeflag: tar.TypeReg} }
	link := func(kind byte, name string) tar.Header {
		return tar.Header{Name: name, Typeflag: kind, Linkname: m.Elsewhere}
	}
	good := parcelOf(file("good"))
	for said, changes := range map[string][]byte{
		`"../out" is not one within`:      streamOf(parcelOf(file("good"), file("../out"))),
		`/out" is not one within`:         streamOf(parcelOf(file(m.Elsewhere + "/out"))),
		`"new-link" holds files`:          streamOf(parcelOf(link(tar.TypeSymlink, "new-link"), file("new-link/out"))),
		`"sent-link" holds files`:         streamOf(parcelOf(file("sent-link/out"))),
		`"twice" is listed twice`:         streamOf(parcelOf(link(tar.TypeSymlink, "twice"), file("twice"))),
		`"hard" is not a folder, a file`:  streamOf(parcelOf(link(tar.TypeLink, "hard"))),
		`it was never sent`:               streamOf(parcelOf(tar.Header{Name: ".env", Typeflag: tar.TypeChar})),
		`MiB of files`:                    streamOf(parcelOf(tar.Header{Name: "huge", Typeflag: tar.TypeReg, Size: 1 << 40})),
		`the parcel is damaged`:           streamOf(good[:len(good)-4]),
		`\x1b]0;title`:                    append([]byte{2}, served.Frame(`{"error": {"code": "internal", "message": "\u001b]0;title"}}`)[1:]...),
		`sent a frame of 2130706432 byte`: {0, 0x7f, 0, 0, 0},
	} {
		clientOf(m, m.ServeHTTP(answering(changes)).URL).Exec(remotely("true")...).Exits(125).Says(said, "still on").Lacks("\x1b")
	}
	m.Outside(`find ~/.local/state/paddock/stages ` + m.Elsewhere + ` ! -type d`).Is("")

	clientOf(m, m.ServeHTTP(answering(streamOf(good))).URL).Exec(remotely("true")...).OK()
	m.Paddock("apply").OK()
	m.WantFile("good", "")
}
