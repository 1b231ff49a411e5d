package srt_test

import (
	"net/http"
	"testing"

	"paddock/test/rig"
)

func standIn(m *rig.Machine) {
	m.Symlink(rig.Binary(), m.Mkdir("/tmp/bin")+"/srt")
	m.PrependPath("/tmp/bin")
}

func TestStandIn(t *testing.T) { runCases(t, standIn) }

func TestASettingThatCannotBeHonouredIsNamed(t *testing.T) {
	t.Parallel()
	m := newMachine(t, standIn)
	for key, more := range map[string]string{"credentials.awsPairs": `, "credentials": {"awsPairs": [{}]}`, "filesytem": `, "filesytem": {}`} {
		m.Write("s.json", settings{more: more}.String())
		m.Exec("srt", "-s", "s.json", "echo", "started").Exits(1).Says(key).Is("")
	}
}

func TestOnlyTheMachinesPolicyAppliesToTheStandIn(t *testing.T) {
	t.Parallel()
	m := newMachine(t, standIn)
	m.Write("~/.srt-settings.json", settings{allowed: `"*.wild.test"`}.String())
	m.Policy(`{"network": {"allowedDomains": ["api.test"]}}`)
	m.Write("/etc/paddock/policy.json", `{"network": {"deniedDomains": ["no.wild.test"]}}`)
	m.Exec("bash", "-c", `srt ./try 'curl -f https://'{a.wild.test,no.wild.test,api.test}`).Is("ynn").Quiet()
}

func TestAMaskedVariableIsAStandIn(t *testing.T) {
	t.Parallel()
	m := newMachine(t, standIn)
	server := m.World.HTTPS("key.test", http.NotFoundHandler())
	m.Write("~/.srt-settings.json", settings{allowed: `"key.test"`, more: `, "credentials": {"envVars": [{"name": "K", "mode": "mask"}]}`}.String())
	m.With("K=made-up-value-1234").Exec("srt", "-c", `echo "$K"; curl -sS -H "X-Key: $K" https://key.test`).OK().Lacks("made-up-value-1234")
	if got := server.Requests()[0].Header.Get("X-Key"); got != "made-up-value-1234" {
		t.Errorf("the server got %q", got)
	}
}
