package intercept

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

const rules = `{"host": "ruled.test", "allow": ["GET /repos/**", "POST /repos/**"], "deny": ["* /repos/keys/**"]}`

func TestRules(t *testing.T) {
	const form, multipart = "application/x-www-form-urlencoded", "multipart/form-data; boundary=b"
	part := "--b\r\nContent-Disposition: form-data; name=\"_method\"\r\n"
	tests := []struct {
		name, path, header, value, body string
		want                            int
	}{
		{"an allowed request passes", "/repos/a", "A", "b", "", 200},
		{"a denied path does not", "/repos/keys/1", "A", "b", "", 403},
		{"nor by a detour", "/repos/a/%2e%2e//keys/1", "A", "b", "", 403},
		{"an override to an allowed method passes", "/repos/a", "X-HTTP-Method-Override", "GET", "", 200},
		{"one to another does not", "/repos/a", "X-HTTP-Method-Override", "delete", "", 403},
		{"nor in a list", "/repos/a", "X-Method-Override", "GET, PUT", "", 403},
		{"nor with underscores", "/repos/a", "X_HTTP_METHOD", "PUT", "", 403},
		{"nor in the query", "/repos/a?_method=PUT", "A", "b", "", 403},
		{"a path override is judged", "/repos/a", "X-Original-URL", "/repos/keys/1", "", 403},
		{"a form passes", "/repos/a", "Content-Type", form, "pay_method=x&_method=post&t=%26_method%3Dput", 200},
		{"its _method is judged", "/repos/a", "Content-Type", form, "a=1&%5Fm%65thod=DELETE", 403},
		{"with no type too", "/repos/a", "A", "b", "_method=DELETE", 403},
		{"and in a part", "/repos/a", "Content-Type", multipart, part + "\r\nPUT\r\n--b--", 403},
		{"an allowed one passes there", "/repos/a", "Content-Type", multipart, part + "\r\nPOST\r\n--b--", 200},
		{"an obscured one does not", "/repos/a", "Content-Type", multipart, part + "A: b\r\n\r\nPUT\r\n--b--", 403},
		{"and in JSON", "/repos/a", "Content-Type", "application/json", `{"\u005fmethod" : "PUT"}`, 403},
		{"JSON may talk about it", "/repos/a", "Content-Type", "application/json",
			`{"code": "<input name=\"_method\"> {\"_method\": \"PUT\"} a&_method=PUT&", "l": ["a", "_method"]}`, 200},
		{"a long form arrives", "/repos/a", "Content-Type", form, strings.Repeat("a", 3*formPiece), 200},
	}
	bothVersions(t, func(t *testing.T, major int) {
		f := newFixture(t, rules, func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(must(io.ReadAll(r.Body))) })
		for _, tt := range tests {
			for _, scheme := range []string{"http", "https"} {
				response := f.do(major, "POST", scheme+"://ruled.test"+tt.path, strings.NewReader(tt.body), tt.header, tt.value)
				body, reached := text(response), len(f.take()) > 0
				if response.StatusCode != tt.want || reached != (tt.want == 200) || reached && body != tt.body ||
					!reached && !strings.Contains(body, "network.rules") {
					t.Errorf("%s, over %s: got %d %.200q", tt.name, scheme, response.StatusCode, body)
				}
			}
		}
	})
}

func TestALateMethodFieldNeverArrivesWhole(t *testing.T) {
	f := newFixture(t, rules, func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil || strings.Contains(string(body), "PUT") {
			t.Errorf("the server read %d bytes, %v", len(body), err)
		}
	})
	for shift := range len("&_method=PUT") {
		body := strings.Repeat("a", 2*formPiece-shift) + "&_method=PUT"
		if response := f.do(2, "POST", "https://ruled.test/repos/a", strings.NewReader(body)); response.StatusCode != http.StatusForbidden {
			t.Errorf("with %d bytes of it in the earlier piece: got %d", shift, response.StatusCode)
		}
	}
}

func TestNoOtherProtocolReachesAHostWithRules(t *testing.T) {
	f := newFixture(t, rules, drain)
	if got := raw(f.connect("ruled.test", 80), "CONNECT ruled.test:80 HTTP/1.1\r\nHost: ruled.test:80\r\n\r\n"); got.StatusCode != http.StatusForbidden {
		t.Errorf("CONNECT got %d", got.StatusCode)
	}
	for _, conn := range []io.ReadWriter{f.connect("ruled.test", 22), f.connectTLS("ruled.test")} {
		must(io.WriteString(conn, "SSH-2.0-x\r\n"))
		if got, _ := io.ReadAll(conn); len(got) > 0 || !strings.Contains(f.log(), "nothing but HTTP") {
			t.Errorf("SSH got %q, and the log has %s", got, f.log())
		}
	}
	conn := f.connect("ruled.test", 80)
	text(raw(conn, "GET /repos/a HTTP/1.1\r\nHost: ruled.test\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n\r\n"))
	if seen := f.take(); len(seen) != 1 || len(seen[0].Header) != 0 {
		t.Errorf("the server got %v", seen)
	}
	if got := raw(conn, "DELETE /repos/a HTTP/1.1\r\nHost: ruled.test\r\n\r\n"); got.StatusCode != http.StatusForbidden {
		t.Errorf("a later request on the connection got %d", got.StatusCode)
	}
}
