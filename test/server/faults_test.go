package server

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"paddock/test/rig"
	"paddock/test/served"
)

func metric(t *testing.T, s *served.Server, name string) float64 {
	t.Helper()
	found := regexp.MustCompile(`(?m)^` + name + ` (.*)$`).FindStringSubmatch(s.API("GET", "/metrics", "").Body)
	if found == nil {
		t.Fatalf("there is no metric %s", name)
	}
	value, _ := strconv.ParseFloat(found[1], 64)
	return value
}

// stall sends the start of a request to a sandbox, and reads nothing.
func stall(m *rig.Machine, b box, route, contentType string, length int, body string) net.Conn {
	b.t.Helper()
	conn, err := m.Dial("tcp", strings.TrimPrefix(b.Server.URL, "http://"))
	if err != nil {
		b.t.Fatal(err)
	}
	b.t.Cleanup(func() { _ = conn.Close() })
	// A refusal may cut this short.
	_, _ = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: server\r\nE2b-Sandbox-Id: %s\r\nX-Access-Token: %s\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s",
		route, b.ID, b.Token, contentType, length, body)
	return conn
}

func TestSlowAndVanishedClientsCostBoundedMemory(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	s := served.Start(t, m)
	b := create(t, s, `{}`)
	b.prints("truncate -s 2G big", "")
	goroutines, descriptors := metric(t, s, "go_goroutines"), metric(t, s, "process_open_fds")

	// Readers who take nothing of an endless output and a large file, and a writer who stops.
	flood := string(served.Frame(`{"tag": "flood", "process": {"cmd": "/bin/sh", "args": ["-c", "touch began; exec yes"]}}`))
	clients := []net.Conn{
		stall(m, b, "POST /process.Process/Start", "application/connect+json", len(flood), flood),
		stall(m, b, "GET /files?path=big", "", 0, ""),
		stall(m, b, "POST /files?path=part", "application/octet-stream", 1<<30, strings.Repeat("x", 1<<20)),
	}
	b.prints(`until test -e began && test -s part; do sleep 0.1; done`, "")
	// Bodies that never end, 200 MiB in all, of which the team's share is held.
	const count, size = 50, 4 << 20
	var refused atomic.Int32
	for body := strings.Repeat(" ", size-1); len(clients) < 3+count; {
		conn := stall(m, b, "POST /filesystem.Filesystem/Stat", "application/json", size, body)
		clients = append(clients, conn)
		go func() {
			if answer, err := http.ReadResponse(bufio.NewReader(conn), nil); err != nil || answer.StatusCode == http.StatusTooManyRequests {
				refused.Add(1)
			}
		}()
	}
	rig.Eventually(t, "those beyond the share are refused", func() bool { return refused.Load() >= count-16 })
	b.prints("echo small requests still pass", "small requests still pass")
	if peak := metric(t, s, "process_resident_memory_bytes"); peak > 300<<20 {
		t.Errorf("the server holds %.0f MiB", peak/(1<<20))
	}

	want(t, b.Envd("POST", "/process.Process/SendSignal", "application/json",
		strings.NewReader(`{"process": {"tag": "flood"}, "signal": "SIGNAL_SIGKILL"}`)), 200, "")
	for _, conn := range clients {
		_ = conn.Close()
	}
	rig.Eventually(t, "all that they held is given back", func() bool {
		s.Client.CloseIdleConnections()
		return metric(t, s, "go_goroutines") <= goroutines+2 && metric(t, s, "process_open_fds") <= descriptors+2
	})
	want(t, b.Envd("POST", "/filesystem.Filesystem/Stat", "application/json", strings.NewReader(`{"path": "big"}`+strings.Repeat(" ", size/2))), 200, "big")
}

func TestAnOperatorsSlipsAreExplained(t *testing.T) {
	t.Parallel()
	m, paddockd := rig.New(t), served.Binary(t)
	m.Exec(paddockd, "--version").OK().Prints("paddockd version")
	m.Exec(paddockd, "key", "add").Exits(125).Says("usage: paddockd key add TEAM")
	m.Exec(paddockd, "serve", "--domain", "https://example.test").Exits(125).Says("no scheme")
	m.With("PADDOCK_API_KEY=made-up\n").Exec(paddockd, "serve").Exits(125).Says("a line's end").Lacks("made-up")
	m.Exec(paddockd, "serve", "--policy", m.Write("~/far.json", `{"boundary": "remote"}`)).Exits(125).Says("does not support", "gvisor")
	want(t, create(t, served.Start(t, m, "--domain", "example.test:7420"), `{}`).API("GET", "", ""), 200, `"domain":"example.test:7420"`)
}

func TestShutdownLetsRequestsFinish(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	s := served.Start(t, m, "--grace", "10m")
	b := create(t, s, `{}`)
	upload := stall(m, b, "POST /files?path=file", "application/octet-stream", len("first last"), "first")
	b.prints("until test -s file; do sleep 0.1; done", "")
	s.Client.CloseIdleConnections()
	s.Signal(syscall.SIGTERM)
	s.Expect("shutting down")
	fmt.Fprint(upload, " last")
	s.Wait().OK()
	*s = *served.Start(t, m)
	b.prints("cat file", "first last")
}

func TestKillAmidCreatesPausesAndKills(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	s := served.Start(t, m)
	var (
		clients sync.WaitGroup
		rounds  atomic.Int32
		mu      sync.Mutex
		// promised were given a file, and killed have been said to be gone.
		promised, killed []string
	)
	for client := range 3 {
		clients.Go(func() {
			for {
				b, err := s.Create(`{"timeout": 3600}`)
				if err == nil {
					_, err = b.Run("echo kept >file")
				}
				if err != nil {
					return
				}
				list, status := &promised, http.StatusNoContent
				switch client {
				case 1:
					b.API("POST", "/pause", "")
				case 2:
					list, status = &killed, b.API("DELETE", "", "").Status
				}
				if mu.Lock(); status == http.StatusNoContent {
					*list = append(*list, b.ID)
				}
				mu.Unlock()
				rounds.Add(1)
			}
		})
	}
	rig.Eventually(t, "the clients are at work", func() bool { return rounds.Load() >= 6 })
	s.Signal(syscall.SIGKILL)
	s.Wait()
	clients.Wait()

	s = served.Start(t, m)
	var listed []served.Sandbox
	if err := json.Unmarshal([]byte(s.API("GET", "/v2/sandboxes", "").Body), &listed); err != nil {
		t.Fatal(err)
	}
	var ids []string
	for _, b := range listed {
		ids, b.Server = append(ids, b.ID), s
		if err := json.Unmarshal([]byte(b.API("POST", "/connect", "").Body), &b); err != nil {
			t.Fatal(err)
		}
		if each := (box{&b, t}); slices.Contains(promised, b.ID) {
			each.prints("cat file", "kept")
		} else {
			each.prints("echo reachable", "reachable")
		}
	}
	slices.Sort(ids)
	lost := slices.ContainsFunc(promised, func(id string) bool { return !slices.Contains(ids, id) })
	if back := slices.ContainsFunc(killed, func(id string) bool { return slices.Contains(ids, id) }); lost || back || !slices.Equal(ids, m.List(s.State+"/sandboxes")) {
		t.Errorf("listed %v, promised %v, killed %v, on disk %v", ids, promised, killed, m.List(s.State+"/sandboxes"))
	}
}
