//go:build rigs

package agents

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"paddock/internal/mockmodel"
	"paddock/test/rig"
)

const (
	enterFullScreen = "\x1b[?1049h"
	leaveFullScreen = "\x1b[?1049l"
)

func TestAnAgentIsDrivenFullScreen(t *testing.T) {
	t.Parallel()
	var asked atomic.Bool
	m := named("pi").machine(t, &mockmodel.Model{
		Commands: []string{edit + "; curl -sS https://unlisted.test"}, Before: func(int) { asked.Store(true) },
	})
	// With its helpers missing it would fetch them before it takes a prompt.
	m.Script("~/.pi/agent/bin/fd", "true")
	m.Script("~/.pi/agent/bin/rg", "true")
	terminal := m.TerminalOfSize(40, 120, rig.PaddockArgs("run", "pi")...)
	terminal.Expect(enterFullScreen)
	terminal.Expect("look up its docs")
	terminal.Send("xyzzy")
	terminal.Expect("xyzzy")
	// Pi draws its editor before it will take a prompt, and ignores an empty one.
	rig.Eventually(t, "the prompt to be sent", func() bool {
		terminal.Send(rig.Enter)
		time.Sleep(200 * time.Millisecond)
		return asked.Load()
	})
	terminal.Expect(mockmodel.Closing)
	terminal.Resize(40, 150)
	terminal.Expect(strings.Repeat("─", 150))
	terminal.Send(rig.CtrlD)
	screen := terminal.Wait().OK().Stdout

	m.WantFile("README.md", "after\n")
	if said := strings.Index(screen, "paddock: refused unlisted.test"); said < strings.LastIndex(screen, leaveFullScreen) {
		t.Errorf("the refusal must be told, and only once the screen is given back:\n%q", screen)
	}
}

func TestCodexSignsInThroughConfigure(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.UseRigs("codex")
	m.Setenv("SSL_CERT_FILE", m.World.CAFile)
	claims := `{"email": "dev@example.test", "https://api.openai.com/auth": {"chatgpt_account_id": "a", "chatgpt_plan_type": "plus"}}`
	token := "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
	m.World.HTTPS("auth.openai.com", rig.Text(fmt.Sprintf(`{"id_token": %q, "access_token": %[1]q, "refresh_token": "made-up"}`, token)))
	m.Paddock("run", "codex", "login", "status").Fails()

	login := m.In("~/").StartPaddock("configure", "--no-browser", "codex")
	address, err := url.Parse(login.ExpectMatch(`paddock: to sign in, open (\S+)\n`)[1])
	if err != nil {
		t.Fatal(err)
	}
	// Codex ends as it sends its last page, so that may not arrive whole.
	if page, err := m.Client().Get(address.Query().Get("redirect_uri") + "?code=made-up&state=" + address.Query().Get("state")); err == nil {
		_ = page.Body.Close()
	}
	login.Wait().OK()
	m.Paddock("run", "codex", "login", "status").OK().Says("ChatGPT")
}
