package registry

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"paddock/internal/fsutil"
	"paddock/internal/gitrepo"
)

// The bounds on what a project can have paddock read.
const maxNames, maxFiles, maxFile = 2048, 32, 4 << 20

// Wanted is a registry that the project's own files name. It grants nothing. But
// pip and Maven pass over one that they cannot use, so that stops them altogether.
type Wanted struct {
	*Registry
	// Variables are those in its address, which hold its login.
	Variables []string
	// Locked is set if the user has a login for it that no setting of theirs lends.
	Locked bool

	// id is its name in Maven, and alone is set for pip's main index.
	id    string
	alone bool
}

// ReadProject fills in Wanted from the requirements files and pom.xml in folders.
func (s *Settings) ReadProject(dirs ...string) {
	s.Wanted = nil
	var requirements []string
	for _, dir := range slices.Compact(dirs) {
		for _, name := range namesIn(dir) {
			switch path := filepath.Join(dir, name); {
			case name == "pom.xml":
				s.readPOM(path)
			case name == "requirements":
				for _, inner := range namesIn(path) {
					requirements = append(requirements, filepath.Join(path, inner))
				}
			case strings.Contains(name, "requirements") && strings.HasSuffix(name, ".txt"):
				requirements = append(requirements, path)
			}
		}
	}
	for i := 0; i < min(len(requirements), maxFiles); i++ {
		if slices.Index(requirements, requirements[i]) == i {
			requirements = append(requirements, s.readRequirements(requirements[i])...)
		}
	}
}

func namesIn(dir string) []string {
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(maxNames)
	return names
}

// readPlanted reads a file that a sandbox may have written, or made a link.
func (s *Settings) readPlanted(unsafePath string) []byte {
	path := fsutil.Resolve(unsafePath)
	if !fsutil.Within(path, s.project) {
		return nil
	}
	text, _ := gitrepo.ReadFile(path, maxFile) // the tool will complain
	return text
}

// want returns nil for what is no web address.
func (s *Settings) want(tool, unsafeAddress, from string) *Wanted {
	scheme, rest, _ := strings.Cut(unsafeAddress, "://")
	at := strings.LastIndex(rest, "@") + 1
	w := &Wanted{Registry: parse(tool, scheme+"://"+rest[at:], from)}
	if w.Registry == nil || len(s.Wanted) == maxFiles {
		return nil
	}
	for _, part := range strings.Split(rest[:at], "${")[1:] {
		name, _, _ := strings.Cut(part, "}")
		w.Variables = append(w.Variables, name)
	}
	if at == 0 && tool == "pip" {
		s.useNetrc(w.Registry)
		w.Locked, w.Token = w.Token != "", ""
	}
	s.Wanted = append(s.Wanted, w)
	return w
}

// readRequirements returns the files that a requirements file includes.
func (s *Settings) readRequirements(file string) (included []string) {
	for line := range strings.Lines(strings.ReplaceAll(string(s.readPlanted(file)), "\\\n", "")) {
		if line = strings.TrimSpace(line); !strings.HasPrefix(line, "-") {
			continue
		}
		line, _, _ = strings.Cut(line, " #")
		for words := strings.Fields(line); len(words) > 0; words = words[1:] {
			option, value, _ := strings.Cut(words[0], "=")
			if word := words[0]; len(word) > 2 && word[0] == '-' && word[1] != '-' {
				option, value = word[:2], word[2:]
			}
			if value == "" && len(words) > 1 {
				value = words[1]
			}
			switch value = strings.Trim(value, `"'`); option {
			case "-r", "--requirement", "-c", "--constraint":
				included = append(included, gitrepo.Join(filepath.Dir(file), value))
			case "-i", "--index-url", "--extra-index-url":
				if w := s.want("pip", value, file); w != nil {
					w.alone = option != "--extra-index-url"
				}
			}
		}
	}
	return included
}

// stopPip switches pip's indexes off where the project's would take over from a
// closed one, or the other way round. No file can undo that setting.
func (s *Settings) stopPip(in *Inside, users []index) {
	var indexes []*Registry
	for _, i := range users {
		indexes = append(indexes, i.Registry)
	}
	several := len(users) > 1
	for _, w := range s.Wanted {
		if w.Tool == "pip" {
			indexes, several = append(indexes, w.Registry), several || !w.alone
		}
	}
	// A main index of the project's replaces the user's, and so takes over from nothing.
	if len(indexes) == len(users) || !several {
		return
	}
	if at := slices.IndexFunc(indexes, func(r *Registry) bool { return r != nil && r.Closed }); at >= 0 {
		in.Env["PIP_NO_INDEX"], in.Stopped = "1", append(in.Stopped, indexes[at])
	}
}

func (s *Settings) readPOM(file string) {
	var pom struct {
		Properties struct {
			All []struct {
				XMLName xml.Name
				Value   string `xml:",chardata"`
			} `xml:",any"`
		} `xml:"properties"`
		Repositories []mavenRepository `xml:"repositories>repository"`
		Plugins      []mavenRepository `xml:"pluginRepositories>pluginRepository"`
	}
	if decodeXML(s.readPlanted(file), &pom) != nil {
		return
	}
	for _, repository := range slices.Concat(pom.Repositories, pom.Plugins) {
		address := strings.TrimSpace(repository.URL)
		for _, property := range pom.Properties.All {
			if len(address) < maxNames {
				address = strings.Replace(address, "${"+property.XMLName.Local+"}", strings.TrimSpace(property.Value), 1)
			}
		}
		if w := s.want("maven", address, file); w != nil {
			w.id = repository.ID
		}
	}
}
