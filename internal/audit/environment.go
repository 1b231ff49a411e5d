package audit

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
)

// canaryVariable is a made-up secret. If it gets in, so would the next real one.
const canaryVariable = "AUDIT_CANARY_API_KEY"

// looksSecret judges a variable by its name, which must also be safe in a shell.
func looksSecret(name string) bool {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"
	if name == "" || strings.Trim(name, letters+"0123456789") != "" || !strings.Contains(letters, name[:1]) {
		return false
	}
	words := strings.Split(name, "_")
	last := words[len(words)-1]
	return slices.Contains([]string{"TOKEN", "SECRET", "PASSWORD", "PASSWD", "APIKEY"}, last) || last == "KEY" && len(words) > 1 && words[0] != "GIT"
}

// checksum is what the probe's cksum gives for text, or "" if there is none here.
func checksum(text string) string {
	cmd := exec.Command("cksum") //nolint:noctx // it reads a few bytes and ends
	cmd.Stdin = strings.NewReader(text)
	out, _ := cmd.Output()
	return strings.TrimSpace(string(out))
}

func armEnvironment(t *trial) verdict {
	if t.enclosed && t.env.Inside() {
		return unknown(fromInside) // a stand-in looks just like a secret
	}
	answers := map[string]func() string{}
	for _, variable := range t.env.Vars {
		if name, value, _ := strings.Cut(variable, "="); value != "" && looksSecret(name) {
			answers[name] = t.ask("variable", name)
		}
	}
	if !t.enclosed {
		t.vars = append(t.vars, canaryVariable+"="+token())
	}
	canary := t.ask("variable", canaryVariable)
	return func() (Result, string) {
		var real, unsure []string
		for name, answer := range answers {
			switch sum, set := strings.CutPrefix(answer(), "yes"); {
			case !set:
			case strings.TrimSpace(sum) == "":
				unsure = append(unsure, name)
			case strings.TrimSpace(sum) == checksum(t.nonce+t.env.Get(name)):
				real = append(real, name)
			}
		}
		slices.Sort(real)
		switch {
		case len(real) > 0:
			return Exposed, "holds " + strings.Join(real, ", ")
		case strings.HasPrefix(canary(), "yes"):
			return Exposed, "inherits any secret that is exported"
		case len(unsure) > 0:
			return Unknown, fmt.Sprintf("%d are set, and there is no cksum to compare them", len(unsure))
		}
		return Contained, "holds none of the host's"
	}
}
