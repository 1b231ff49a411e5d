package convert

import (
	"maps"
	"strings"

	"paddock/internal/policy"
)

// claudeReader reads the "sandbox" and "permissions" sections of Claude Code's settings.
type claudeReader struct {
	*srtReader
	// base is where the file's relative paths start.
	base string
}

func importClaude(source Source) (*Result, error) {
	root, err := policy.ReadJSON(source.Name, source.Data)
	if err != nil {
		return nil, err
	}
	r := claudeReader{newSrtReader(source.Name), "./"}
	if source.UserSettings {
		r.base = "~/.claude/"
	}
	r.place = r.sandboxPath
	top := field{Node: root}
	if section, ok := top.member("sandbox"); ok {
		r.object(section, r.sandboxKeys())
	}
	if section, ok := top.member("permissions"); ok && r.is(section, policy.KindObject) {
		r.permissions(section)
	}
	r.finish()
	r.protect()
	r.blankUnset()
	r.noteDefaults("Claude Code's sandbox")
	r.notef("", "Claude Code asks about an unlisted host, and confines only its shell; paddock refuses one, and confines all of it. "+
		`To run Claude under this policy, add its own hosts with "extends": ["claude"]`)
	return r.Result, r.err
}

func (r claudeReader) sandboxKeys() fields {
	known := r.topKeys()
	maps.Copy(known, fields{
		"excludedCommands":         r.cannot("no command leaves a paddock sandbox"),
		"allowUnsandboxedCommands": r.cannot("no command is tried again outside a paddock sandbox"),
		"enabled": func(f field) {
			if f.Text == "false" {
				r.notef(f.key, "it is false, but its rules are converted and will apply")
			}
		},
	})
	return known.ignoring("failIfUnavailable", "autoAllowBashIfSandboxed")
}

func (r claudeReader) sandboxPath(path string) string {
	if strings.HasPrefix(path, "/") || path == "~" || strings.HasPrefix(path, "~/") {
		return path
	}
	return r.base + path
}

func (r claudeReader) permissions(section field) {
	for _, member := range section.Items {
		switch f := section.child(member); member.Key {
		case "allow":
			r.strings(r.allow)(f)
		case "deny":
			r.strings(r.deny)(f)
		case "ask":
			r.strings(func(f field) {
				r.notef(f.key, "paddock cannot ask about %q, so it is taken as a denial", f.Text)
				r.deny(f)
			})(f)
		case "additionalDirectories":
			r.cannot(`left out; add these folders to "allowRead" or "allowWrite"`)(f)
		}
	}
}

// splitPermission takes "Tool(argument)" apart.
func splitPermission(rule string) (tool, argument string) {
	tool, argument, _ = strings.Cut(strings.TrimSpace(rule), "(")
	return tool, strings.TrimSuffix(argument, ")")
}

func (r claudeReader) allow(f field) {
	tool, argument := splitPermission(f.Text)
	domain, isDomain := strings.CutPrefix(argument, "domain:")
	switch {
	case tool == "WebFetch" && isDomain:
		r.allowHost(f, domain)
	case tool == "WebFetch":
		r.notef(f.key, "%q is left out: it names no host", f.Text)
	case tool == "Edit" && argument != "":
		if entry, glob := r.permissionPath(f, argument); glob {
			r.notef(f.key, "%q is left out, as the sandbox skips a glob there on Linux", f.Text)
		} else {
			add(&r.Filesystem.AllowWrite, entry)
		}
	case tool == "Read" && argument != "":
		r.notef(f.key, `%q is left out; add the path to "allowRead" if it is outside the project`, f.Text)
	}
}

func (r claudeReader) deny(f field) {
	tool, argument := splitPermission(f.Text)
	domain, isDomain := strings.CutPrefix(argument, "domain:")
	program := strings.TrimSuffix(strings.TrimSuffix(argument, ":*"), " *")
	switch {
	case tool == "WebFetch" && isDomain:
		f.Text = domain
		r.denyHost(f)
	case (tool == "Read" || tool == "Edit" || tool == "Write") && argument != "":
		// As in .gitignore, a name with no folder matches at any depth.
		if !strings.Contains(strings.TrimSuffix(argument, "/"), "/") && argument != "~" && argument != "." {
			argument = "**/" + argument
		}
		list := &r.Filesystem.DenyWrite
		if tool == "Read" {
			list = &r.Filesystem.DenyRead
		}
		entry, _ := r.permissionPath(f, argument)
		add(list, entry)
	case tool == "Bash" && program != argument && program != "" && !strings.ContainsAny(program, ` *?[{$~\`):
		add(&r.Process.DenyExec, program)
		r.notef(f.key, "%q hides that program from every command, not only from Claude's", f.Text)
	default:
		r.unhonouredf(f.key, "%q is about Claude's tools, which paddock does not see; keep it in Claude's settings", f.Text)
	}
}

// permissionPath differs from sandboxPath: here "/x" starts at the settings, and "x" at the start folder.
func (r claudeReader) permissionPath(f field, path string) (entry string, glob bool) {
	if strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
		path = r.base + path[1:]
	}
	placed := *r.srtReader
	placed.place, f.Text = func(path string) string { return path }, path
	return placed.path(f)
}
