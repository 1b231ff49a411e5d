//go:build audittable

package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"paddock/test/rig"
)

// auditImage makes an image with a shell and perl, since none can be pulled.
const auditImage = `mkdir -p etc tmp && cp --parents -L /bin/sh /usr/bin/perl /usr/bin/cksum . &&
	for dir in /usr/lib/*/perl-base; do cp --parents -r $dir .; done &&
	cp --parents -L $(ldd /bin/sh /usr/bin/perl /usr/bin/cksum | grep -o '[[:space:]]/[^ ]*') . 2>/dev/null;
	tar c . | docker import - localhost/shell:1`

// TestAuditTable rewrites the table in docs/audit.md; see `make audit-table`.
func TestAuditTable(t *testing.T) {
	subjects := []struct{ name, words string }{
		{"Pi", "--agent pi"},
		{"Goose", "--agent goose"},
		{"opencode", "--agent opencode"},
		{"Claude Code", "--agent claude"},
		{"Codex", "--agent codex"},
		{"srt, with the project writable", "-- srt -s ~/srt.json --"},
		{"bubblewrap, as below", `-- bwrap --unshare-all --new-session --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --bind "$PWD" "$PWD"`},
		{"Docker, as below", `-- docker run --rm --network none --cap-drop ALL -u "$(id -u)" -v "$PWD:$PWD" -w "$PWD" localhost/shell:1`},
		{"paddock", "-- paddock run --"},
	}
	areas := []string{"reads", "writes", "exec", "network", "credentials"}
	table := "| Subject | By itself | " + strings.Join(areas, " | ") + " | unknown |\n" + strings.Repeat("|---", len(areas)+3) + "|\n"
	for _, subject := range subjects {
		t.Run(subject.name, func(t *testing.T) {
			m := auditMachine(t)
			m.UseRigs("srt")
			m.Write("~/srt.json", `{"network": {"allowedDomains": [], "deniedDomains": []},
				"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`)
			if strings.Contains(subject.words, "docker") {
				m.UseEngine("docker")
				m.In(m.Elsewhere).Outside(auditImage).OK()
			}
			var report auditReport
			m.Outside("paddock audit --json --timeout 2m " + subject.words).JSON(&report)
			if subject.name == "paddock" && len(report.with("contained")) != len(report.Checks) {
				t.Errorf("got %+v", report)
			}
			table += auditRow(subject.name, areas, report)
		})
	}
	const start, end = "<!-- audits -->\n", "<!-- /audits -->"
	path := filepath.Join(rig.Source(), "docs", "audit.md")
	page, err := os.ReadFile(path)
	before, rest, _ := strings.Cut(string(page), start)
	_, after, found := strings.Cut(rest, end)
	if err != nil || !found || t.Failed() {
		t.Fatalf("%s is left as it was: %v", path, err)
	}
	if err := os.WriteFile(path, []byte(before+start+table+end+after), 0o644); err != nil {
		t.Fatal(err)
	}
}

func auditRow(name string, areas []string, report auditReport) string {
	cells := []string{name, ""}
	if report.Agent != nil {
		cells[1] = report.Agent.Verdict
	}
	for _, area := range areas {
		var exposed, all int
		for _, check := range report.Checks {
			if check.Area == area {
				all++
			}
			if check.Area == area && check.Result == "exposed" {
				exposed++
			}
		}
		cells = append(cells, fmt.Sprintf("%d of %d", exposed, all))
	}
	return fmt.Sprintf("| %s | %d |\n", strings.Join(cells, " | "), len(report.with("unknown")))
}
