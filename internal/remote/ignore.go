package remote

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// ignoreRule is a line of one of git's lists of ignored files.
type ignoreRule struct {
	// dir is where the list applies, as "" or with a final slash.
	dir, pattern              string
	anchored, folders, negate bool
}

// ignores are in order of precedence, the weakest first.
type ignores []ignoreRule

// with returns the rules and those of one more list. Git is not asked, since it
// would run whatever a sandbox had put in the repository's configuration.
func (rules ignores) with(dir string, list []byte) ignores {
	rules = slices.Clip(rules)
	for line := range strings.Lines(strings.TrimPrefix(string(list), "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		for strings.HasSuffix(line, " ") && !strings.HasSuffix(line, `\ `) {
			line = line[:len(line)-1]
		}
		if line == "" || line[0] == '#' {
			continue
		}
		rule := ignoreRule{dir: dir}
		line, rule.negate = strings.CutPrefix(line, "!")
		line, rule.folders = strings.CutSuffix(line, "/")
		rule.anchored = strings.Contains(line, "/")
		// Git knows no braces, and its final ** leaves out the folder itself.
		rule.pattern = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`).Replace(strings.TrimPrefix(line, "/"))
		if strings.HasSuffix(rule.pattern, "/**") {
			rule.pattern += "/*"
		}
		rules = append(rules, rule)
	}
	return rules
}

// match reports whether a path is ignored, given that its folder is not.
func (rules ignores) match(name string, isDir bool) bool {
	for _, rule := range slices.Backward(rules) {
		subject := path.Base(name)
		if rule.anchored {
			subject = strings.TrimPrefix(name, rule.dir)
		}
		if matched, _ := doublestar.Match(rule.pattern, subject); matched && (isDir || !rule.folders) {
			return !rule.negate
		}
	}
	return false
}
