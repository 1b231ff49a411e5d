package gitconfig

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"

	"paddock/internal/fsutil"
	"paddock/internal/gitrepo"
	"paddock/internal/plan"
)

const (
	filterName = "paddock-hidden"
	maxBlank   = 1 << 20
)

// Conceal keeps git from tripping over the hidden paths in a project, and returns
// the files that must be blank rather than unreadable.
//
// An untracked one is ignored. A tracked one must seem unchanged, without a
// change to the index that the host would see: it gets a blank of the recorded
// size and time, and a filter that gives git the recorded content in place of the blank.
func (s *Settings) Conceal(project string, hidden []string) map[string]plan.Blank {
	byTop := map[string][]string{}
	for _, file := range hidden {
		for top := path.Dir(file); fsutil.Within(top, project) && top != "/"; top = path.Dir(top) {
			if !s.host.Is(top+"/.git", plan.Missing) {
				if !strings.Contains(file, "\n") {
					byTop[top] = append(byTop[top], file[len(top)+1:])
				}
				break
			}
		}
	}
	blanks := map[string]plan.Blank{}
	for _, top := range slices.Sorted(maps.Keys(byTop)) {
		if repo, ok := gitrepo.At(top); ok && !repo.Unproven {
			s.conceal(repo, byTop[top], blanks)
		}
	}
	return blanks
}

func (s *Settings) conceal(repo gitrepo.Repo, names []string, blanks map[string]plan.Blank) {
	ignore, attributes := bytes.NewBuffer(slices.Clone(s.ignore)), bytes.NewBuffer(slices.Clone(s.attributes))
	tracked := readIndex(repo, names)
	for _, name := range names {
		pattern := "/" + escape(name)
		ignore.WriteString("\n" + strings.ReplaceAll(pattern, " ", `\ `))
		if blank, ok := tracked[name]; ok && blank.Size <= maxBlank && !s.filtered(repo, name) {
			attributes.WriteString("\n\"" + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(pattern) + "\" filter=" + filterName)
			blanks[path.Join(repo.Top, name)] = blank
		}
	}
	config := gitrepo.Config{
		{Section: "core", Name: "excludesfile", Value: s.add("ignore", append(ignore.Bytes(), '\n'))},
		{Section: "core", Name: "attributesfile", Value: s.add("attributes", append(attributes.Bytes(), '\n'))},
	}
	if len(tracked) > 0 {
		config = append(config,
			// Going by size and time alone, `git reset --hard` leaves the blank be.
			gitrepo.Entry{Section: "core", Name: "checkstat", Value: "minimal"},
			gitrepo.Entry{Section: "filter", Subsection: filterName, Name: "clean", Value: "git cat-file blob :0:%f"},
			gitrepo.Entry{Section: "filter", Subsection: filterName, Name: "smudge", Value: "cat"},
			gitrepo.Entry{Section: "filter", Subsection: filterName, Name: "required", Value: "true"})
	}
	s.global = append(s.global, gitrepo.Entry{
		Section: "includeif", Subsection: "gitdir:" + escape(repo.GitDir), Name: "path", Value: s.add("hidden", config.Format()),
	})
}

// filtered reports whether the repository may give a file a filter of its own,
// such as git-crypt's. That would win over ours and commit the blank.
func (s *Settings) filtered(repo gitrepo.Repo, name string) bool {
	config, _ := gitrepo.ParseConfig(s.host.Read(repo.CommonDir+"/config", gitrepo.MaxConfig))
	if config.Get("core.attributesfile") != "" {
		return true
	}
	files := []string{repo.CommonDir + "/info/attributes"}
	for dir := name; dir != "."; {
		dir = path.Dir(dir)
		files = append(files, path.Join(repo.Top, dir, ".gitattributes"))
	}
	for _, file := range files {
		for line := range strings.Lines(string(s.host.Read(file, gitrepo.MaxConfig))) {
			if fields := strings.Fields(line); len(fields) > 1 && strings.Contains(line, "filter") {
				if matched, err := path.Match(path.Base(strings.Trim(fields[0], `"`)), path.Base(name)); matched || err != nil {
					return true
				}
			}
		}
	}
	return false
}

// escape makes a name match only itself in git's patterns.
func escape(name string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(name)
}
