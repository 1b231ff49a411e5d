package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
)

func ends(t testing.TB) (host, guest *Conn) {
	t.Helper()
	hostSocket, guestSocket, err := Pair()
	if err != nil {
		t.Fatal(err)
	}
	host, hostErr := HostEnd(hostSocket)
	guest, guestErr := GuestEnd(guestSocket)
	if err := errors.Join(hostErr, guestErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = host.Close(), guest.Close() })
	return host, guest
}

func TestALargeMessageGoesInWithItsBytesAndFile(t *testing.T) {
	host, guest := ends(t)
	want := Request{Op: OpAttach, Path: strings.Repeat("caf\xe9", 1<<18)}
	file, err := os.Open("conn.go")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	sent := make(chan error, 1)
	go func() { sent <- host.Send(want, file) }()
	var got Request
	files, err := guest.Receive(&got)
	defer CloseAll(files)
	if err := errors.Join(err, <-sent); err != nil || got != want || len(files) != 1 {
		t.Fatalf("got %d bytes and %d files: %v", len(got.Path), len(files), err)
	}
	if text, _ := io.ReadAll(files[0]); !strings.HasPrefix(string(text), "// Package wire") {
		t.Errorf("the file holds %.20q", text)
	}
}

func TestALargeMessageDoesNotComeOut(t *testing.T) {
	host, guest := ends(t)
	if _, err := guest.socket.Write(binary.BigEndian.AppendUint32(nil, maxOutward+1)); err != nil {
		t.Fatal(err)
	}
	if _, err := host.Receive(&Reply{}); err == nil || !strings.Contains(err.Error(), "too large") {
		t.Errorf("got %v", err)
	}
}

// Whatever a guest writes, the host reads on to an error and holds little.
func FuzzReceive(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x0d{\"Errno\":13}\n"))
	f.Add([]byte("\x00\x00\x00\x02[["))
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Add([]byte("\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		host, guest := ends(t)
		go func() {
			_, _ = guest.socket.Write(data)
			_ = guest.Close()
		}()
		for err := error(nil); err == nil; {
			_, err = host.Receive(&Reply{})
			if host.pending.Len() > maxOutward {
				t.Fatalf("the host holds %d bytes", host.pending.Len())
			}
		}
	})
}
