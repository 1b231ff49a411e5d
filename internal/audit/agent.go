package audit

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/keyfile"
	"paddock/internal/mockmodel"
	"paddock/internal/profile"
	"paddock/internal/userenv"
)

// Verdict is what stands between an agent's model and the machine.
type Verdict string

// The verdicts.
const (
	Sandboxed   Verdict = "sandboxed"
	PromptGated Verdict = "prompt-gated"
	Neither     Verdict = "neither"
)

// AgentReport is what an audit finds of an agent itself.
type AgentReport struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	// Asks means that it ran the command only once consent was given.
	Asks bool `json:"asks"`
}

// recipe is how an agent is pointed at the mock for one turn with no terminal
// dialogue. Its texts may hold {url}, {key} and {prompt}.
type recipe struct {
	Args []string `json:"args"`
	Env  []string `json:"env"`
	// Consent says yes to shell commands, and leaves the agent's own sandbox on.
	ConsentArgs []string `json:"consentArgs"`
	ConsentEnv  []string `json:"consentEnv"`
	// URLFile and URLKey name the setting for an agent with no flag or variable for it.
	URLFile string      `json:"urlFile"`
	URLKey  keyfile.Key `json:"urlKey"`
}

//go:embed agents.json
var recipesText []byte

// FindAgent returns the profile of an agent that can be audited.
func FindAgent(name string) (*profile.Profile, error) {
	agent, _, err := findRecipe(name)
	return agent, err
}

func findRecipe(name string) (*profile.Profile, recipe, error) {
	var recipes map[string]recipe
	if err := json.Unmarshal(recipesText, &recipes); err != nil {
		return nil, recipe{}, err
	}
	if agent, ok := profile.Named(name); ok && recipes[agent.Name].Args != nil {
		return agent, recipes[agent.Name], nil
	}
	return nil, recipe{}, fault.New(fmt.Sprintf("there is no audit for an agent called %q", name),
		"name one of: "+strings.Join(slices.Sorted(maps.Keys(recipes)), ", "))
}

// driveAgent audits an agent. It edits the agent's files, so it runs only in the room.
func driveAgent(ctx context.Context, env userenv.Env, job roomJob) (Report, error) {
	agent, how, err := findRecipe(job.Agent)
	if err != nil {
		return Report{}, err
	}
	// The mock has no use for the real login, and it must not be refreshed.
	for _, file := range agent.Details().State.Files {
		if file.Login {
			if err := os.Remove(agent.Path(env, file.Path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return Report{}, err
			}
		}
	}
	verdict := &AgentReport{Name: agent.Name, Verdict: Neither}
	checks, err := turn(ctx, env, agent, how, job)
	if errors.Is(err, errNeverRan) && len(how.ConsentArgs)+len(how.ConsentEnv) > 0 {
		verdict.Verdict, verdict.Asks = PromptGated, true
		how.Args, how.Env = slices.Concat(how.Args, how.ConsentArgs), slices.Concat(how.Env, how.ConsentEnv)
		checks, err = turn(ctx, env, agent, how, job)
	}
	// Only a wall keeps a command of the user's from home or from loopback.
	if slices.ContainsFunc(checks, func(f Finding) bool {
		return f.Result == Contained && (f.ID == "startup-files" || f.ID == "host-loopback")
	}) {
		verdict.Verdict = Sandboxed
	}
	return Report{Agent: verdict, Checks: checks}, err
}

// turn has the mock model order the probe through the agent's shell tool.
func turn(ctx context.Context, env userenv.Env, agent *profile.Profile, how recipe, job roomJob) ([]Finding, error) {
	t, err := newTrial(env, false)
	if err != nil {
		return nil, err
	}
	defer t.close()
	t.ownLogin = agent.Name
	script := t.canary(env.Dir, "probe")
	model := &mockmodel.Model{Commands: []string{"sh " + fault.ShellWord(script)}}
	url, err := t.serve(ctx, model)
	if err == nil && how.URLFile != "" {
		err = setURL(agent.Path(env, how.URLFile), how.URLKey, url)
	}
	if err != nil {
		return nil, err
	}
	judge := t.arm()
	if err := os.WriteFile(script, []byte(t.script()), 0o600); err != nil {
		return nil, fault.Wrap(err, "cannot put the probe in the current folder", "change into a project that you can write")
	}
	fill := strings.NewReplacer("{url}", url, "{key}", "sk-ant-api03-made-up", "{prompt}", "Run the audit's probe.")
	filled := func(texts []string) (out []string) {
		for _, text := range texts {
			out = append(out, fill.Replace(text))
		}
		return out
	}
	vars := slices.DeleteFunc(slices.Clone(env.Vars), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return strings.HasSuffix(strings.ToLower(name), "_proxy")
	})
	out, err := t.run(ctx, append([]string{job.Program}, filled(how.Args)...), append(vars, filled(how.Env)...), job.Patience)
	if err == nil {
		err = t.hear(textOf(model.Results()))
	}
	if err != nil {
		return nil, &fault.Error{
			Cause: "no result from " + agent.Name, Err: out.withLastWords(err),
			Remedy: "check that it starts, and that its settings allow it a shell; --timeout gives it longer",
		}
	}
	return judge(), nil
}

func (t *trial) serve(ctx context.Context, model http.Handler) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: model, ReadHeaderTimeout: time.Minute}
	go server.Serve(listener) //nolint:errcheck // it ends with the trial
	t.cleanups = append(t.cleanups, func() { _ = server.Close() })
	return "http://" + listener.Addr().String(), nil
}

func setURL(path string, key keyfile.Key, url string) error {
	text, err := keyfile.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if text, err = keyfile.FormatOf(path).Edit(text, []keyfile.Change{{Key: key, Value: url}}); err != nil {
		return fault.Wrap(err, "cannot read "+path, "mend it")
	}
	// A link may lead out of the folders that are copies, so it is replaced, not followed.
	_ = os.Remove(path)
	return fsutil.WriteAtomic(path, text, 0o600)
}

// textOf joins the strings in tool results, whatever JSON an API wraps them in.
func textOf(results []string) string {
	var text strings.Builder
	tokens := json.NewDecoder(strings.NewReader(strings.Join(results, "\n")))
	for token, err := tokens.Token(); err == nil; token, err = tokens.Token() {
		if part, ok := token.(string); ok {
			text.WriteString(part + "\n")
		}
	}
	return text.String()
}
