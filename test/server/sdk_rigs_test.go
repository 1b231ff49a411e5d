//go:build rigs

package server

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"paddock/test/rig"
	"paddock/test/served"
)

func TestUnmodifiedSDK(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2.62.1", "2.45.0"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t)
			m.UseRigs("node")
			m.World.HTTPS("api.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "got ", r.Header.Get("X-Added")) }))
			m.Symlink(filepath.Join(rig.Tools(), "npm/lib/node_modules/e2b-"+version), "node_modules/e2b")
			m.Copy("testdata/sdk.cjs", "sdk.cjs")
			s := served.Start(t, m)
			m.With("E2B_API_URL="+s.URL, "E2B_SANDBOX_URL="+s.URL, "E2B_API_KEY="+served.Key).
				Exec("node", "--test-reporter=tap", "sdk.cjs").OK().Prints("# pass 10\n")
		})
	}
}

func TestAThousandRoundsLeaveNothing(t *testing.T) {
	m := rig.New(t)
	s := served.Start(t, m)
	rounds := func(count int) {
		const clients = 4
		var all sync.WaitGroup
		for range clients {
			all.Go(func() {
				for round := range count / clients {
					b, err := s.Create(`{}`)
					if err == nil && round%25 == 0 {
						_, err = b.Run("echo data >file; sleep 600 &>/dev/null &")
						want(t, b.Envd("GET", "/files?path=file", "", nil), 200, "data")
						want(t, b.API("POST", "/pause", ""), 204, "")
					}
					if err != nil {
						t.Error(err)
						return
					}
					want(t, b.API("DELETE", "", ""), 204, "")
				}
			})
		}
		all.Wait()
		s.Client.CloseIdleConnections()
	}
	// The first sandbox opens the runtime's own descriptors; these do not grow.
	rounds(8)
	descriptors, goroutines := metric(t, s, "process_open_fds"), metric(t, s, "go_goroutines")
	rounds(1000)
	rig.Eventually(t, "descriptors, goroutines and processes are back", func() bool {
		children, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", s.Pid))
		for _, list := range children {
			if pids, _ := os.ReadFile(list); len(pids) > 0 {
				return false
			}
		}
		return metric(t, s, "process_open_fds") <= descriptors+2 && metric(t, s, "go_goroutines") <= goroutines+2
	})
	// Reading the metrics makes garbage, and so collections. A kept sandbox would hold some hundred KiB.
	rig.Eventually(t, "the heap is back", func() bool { return metric(t, s, "go_memstats_heap_alloc_bytes") < 6<<20 })
	if left := m.List(s.State + "/sandboxes"); len(left) > 0 {
		t.Errorf("files are left: %v", left)
	}
	if kib, _ := strconv.Atoi(strings.Fields(m.Exec("du", "-sk", s.State).OK().Out())[0]); kib > 2048 {
		t.Errorf("the state has grown to %d KiB", kib)
	}
}
