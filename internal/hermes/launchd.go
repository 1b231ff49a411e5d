package hermes

import (
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/userenv"
)

const (
	// Label names paddock's job. Hermes rewrites the file of its own, OwnLabel, and
	// launchd has no drop-ins, so that job is switched off instead.
	Label, OwnLabel = "paddock.hermes-gateway", "ai.hermes.gateway"

	jobHead = xml.Header + "<!-- Written by `paddock service install hermes`; `paddock service uninstall hermes` removes it. -->\n"
)

// JobPath returns where launchd finds paddock's job at each login.
func JobPath(env userenv.Env) string {
	return filepath.Join(env.Home, "Library", "LaunchAgents", Label+".plist")
}

// JobLog returns where the job's output goes, which no sandbox can reach by name.
func JobLog(env userenv.Env) string { return filepath.Join(env.StateDir(), "hermes-gateway.log") }

func (s Service) job(log string) (string, error) {
	var job strings.Builder
	var err error
	element := func(indent, name, text string) {
		if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) || r == 0xfffe || r == 0xffff }) {
			err = fault.New(fmt.Sprintf("a launchd job cannot hold %q", text), "use a name without control characters")
		}
		job.WriteString(indent + "<" + name + ">")
		_ = xml.EscapeText(&job, []byte(text)) // a Builder never fails
		job.WriteString("</" + name + ">\n")
	}
	pair := func(indent, key, value string) {
		element(indent, "key", key)
		element(indent, "string", value)
	}
	job.WriteString(jobHead + "<plist version=\"1.0\">\n<dict>\n")
	pair("\t", "Label", Label)
	job.WriteString("\t<key>ProgramArguments</key>\n\t<array>\n")
	for _, word := range s.words() {
		element("\t\t", "string", word)
	}
	job.WriteString("\t</array>\n\t<key>EnvironmentVariables</key>\n\t<dict>\n")
	for _, variable := range s.Env {
		name, value, _ := strings.Cut(variable, "=")
		pair("\t\t", name, value)
	}
	job.WriteString("\t</dict>\n")
	pair("\t", "WorkingDirectory", s.Dir)
	pair("\t", "StandardOutPath", log)
	pair("\t", "StandardErrorPath", log)
	job.WriteString("\t<key>RunAtLoad</key>\n\t<true/>\n\t<key>KeepAlive</key>\n\t<true/>\n</dict>\n</plist>\n")
	return job.String(), err
}

// HasJob reports whether the file at JobPath is one that paddock wrote.
func HasJob(env userenv.Env) bool {
	text, _ := os.ReadFile(JobPath(env))
	return strings.HasPrefix(string(text), jobHead)
}

// InstallJob is Install for launchd.
func InstallJob(env userenv.Env, service Service) (changed []string, err error) {
	job, err := service.job(JobLog(env))
	if err != nil {
		return nil, err
	}
	path := JobPath(env)
	old, err := os.ReadFile(path)
	if err == nil && !HasJob(env) {
		return nil, fault.New(env.Tilde(path)+" was not written by paddock", "move it away, and run this again")
	}
	if err := errors.Join(os.MkdirAll(service.Dir, 0o700), os.MkdirAll(env.StateDir(), 0o700)); err != nil {
		return nil, fault.Wrap(err, "cannot make the gateway's folders", "name another with --dir")
	}
	if string(old) == job {
		return nil, nil
	}
	if err := fsutil.WriteAtomic(path, []byte(job), 0o644); err != nil {
		return nil, fault.Wrap(err, "cannot write "+env.Tilde(path), "make its folder writable")
	}
	return []string{path}, nil
}
