//go:build linux

package kubernetes

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	networking "k8s.io/api/networking/v1"

	"paddock/internal/server/hosted"
	"paddock/internal/userenv"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestJudgePolicies(t *testing.T) {
	const both, denyAll = `"policyTypes": ["Ingress", "Egress"]`, `{"policyTypes": ["Ingress", "Egress"]}`
	for _, tt := range []struct{ name, specs, want string }{
		{"one that denies all will do", denyAll, ""},
		{"so will one for each direction", `{"policyTypes": ["Ingress"]}, {"policyTypes": ["Egress"]}`, ""},
		{"none will not", ``, "no NetworkPolicy"},
		{"nor one direction", `{"policyTypes": ["Egress"]}`, "no NetworkPolicy"},
		{"nor one for other pods", `{"podSelector": {"matchLabels": {"app": "web"}}, ` + both + `}`, "no NetworkPolicy"},
		{"nor one for a single sandbox", `{"podSelector": {"matchLabels": {"paddock/sandbox": "i1"}}, ` + both + `}`, "no NetworkPolicy"},
		{"a second that allows undoes it", denyAll + `, {"egress": [{}]}`, "lets traffic"},
		{"inwards too", denyAll + `, {"ingress": [{}]}`, "lets traffic"},
		{"even for a single sandbox", denyAll + `, {"podSelector": {"matchExpressions": [{"key": "paddock/sandbox", "operator": "Exists"}]}, "egress": [{}]}`, "lets traffic"},
		{"but not for other pods", denyAll + `, {"podSelector": {"matchLabels": {"app": "web"}}, "egress": [{}]}`, ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var specs []networking.NetworkPolicySpec
			if err := json.Unmarshal([]byte("["+tt.specs+"]"), &specs); err != nil {
				t.Fatal(err)
			}
			var all []networking.NetworkPolicy
			for _, spec := range specs {
				all = append(all, networking.NetworkPolicy{Spec: spec})
			}
			err := judgePolicies(all, map[string]string{ownerLabel: "us"})
			if wantError(t, err, tt.want); err != nil && !errors.Is(err, errExposed) {
				t.Errorf("%v is not an exposure", err)
			}
		})
	}
}

func TestTemplates(t *testing.T) {
	for _, tt := range []struct{ template, flag, class, refusal string }{
		{template: `{}`},
		{template: `{"image": "python"}`, flag: "gvisor", class: "gvisor"},
		{template: `{"boundary": "gvisor"}`, class: "gvisor"},
		{template: `{"boundary": "vm"}`, flag: "crun", class: "kata"},
		{template: `{"boundary": "vm"}`, flag: "vm=kata-qemu", class: "kata-qemu"},
		{template: `{"boundary": "remote"}`, refusal: "the boundary remote"},
		{template: `{"filesystem": {"denyRead": ["/etc"]}}`, refusal: "filesystem.denyRead"},
		{template: `{"process": {"denyExec": ["curl"]}}`, refusal: "process.denyExec"},
		{template: `{"process": {"allowNested": true}}`, refusal: "process.allowNested"},
		{template: `{"network": {"allowedDomains": ["192.0.2.0/24"]}}`, refusal: "an address"},
	} {
		t.Run(tt.template+tt.flag, func(t *testing.T) {
			dir := t.TempDir()
			file := filepath.Join(dir, "policy.json")
			if err := os.WriteFile(file, []byte(tt.template), 0o600); err != nil {
				t.Fatal(err)
			}
			host, err := loadTemplates(hosted.Config{Operator: userenv.Env{Home: dir, Dir: dir}, Policies: []string{file}, Log: slog.New(slog.DiscardHandler)})
			if wantError(t, err, tt.refusal); err != nil {
				return
			}
			classes, err := ParseRuntimeClasses(strings.Fields(tt.flag))
			if got := (Config{RuntimeClasses: classes}).runtimeClass(host.Policies["base"]); err != nil || got != tt.class {
				t.Errorf("got the class %q, %v; want %q", got, err, tt.class)
			}
		})
	}
}

func TestBadFlags(t *testing.T) {
	for _, word := range []string{"", "vm=", "firecracker=x"} {
		_, err := ParseRuntimeClasses([]string{word})
		wantError(t, err, "--runtime-class")
	}
	for word, want := range map[string]string{"192.0.2.1:443": "", "192.0.2.1": "--probe", "host.test:443": "--probe", "127.0.0.1:80": "--probe"} {
		_, err := ParseProbes([]string{word})
		wantError(t, err, want)
	}
}

func TestOwnership(t *testing.T) {
	if kept, err := loadOwnership("testdata/v1", "paddock-sandboxes"); err != nil || kept.Owner != "sampleowner" {
		t.Errorf("version 1 opens as %v, %v", kept, err)
	}
	for text, want := range map[string]string{`{"version": 2}`: "version 2", `{"version": 1}`: "no owner", `{`: "cannot read"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, StateFile), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := loadOwnership(dir, "paddock-sandboxes")
		wantError(t, err, want)
	}
}
