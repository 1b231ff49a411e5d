package srt

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"paddock/internal/fault"
)

const usage = `Usage: srt [options] [command...]

Run a command in a paddock sandbox, with the settings and defaults of srt.

Options:
  -s, --settings <path>  the settings file (default: ~/.srt-settings.json)
  -c <command>           a line for bash, taken as it is
  --control-fd <fd>      read new settings, one object a line, from this descriptor
  -d, --debug            say what paddock hides and refuses
  -V, --version          print the version of srt that this stands in for
  -h, --help             print this text

Options are taken anywhere before "--".
`

// arguments is srt's command line.
type arguments struct {
	settings, line       string
	controlFD            int
	debug, version, help bool
	words                []string
}

// parseArguments reads as srt does, for scripts' sake: its own options count
// even after the command's name, and unknown ones stay in the command.
func parseArguments(args []string) (arguments, error) {
	var a arguments
	args = slices.Clone(args)
	foreign := false
	for len(args) > 0 && !a.version {
		arg := args[0]
		args = args[1:]
		name, value, attached := splitOption(arg)
		switch {
		case arg == "--":
			if foreign {
				a.words = append(a.words, arg)
			}
			a.words = append(a.words, args...)
			return a, nil
		case name == "-d" && attached:
			a.debug, args = true, slices.Insert(args, 0, "-"+value)
		case arg == "-d" || arg == "--debug":
			a.debug = true
		case name == "-V" || arg == "--version":
			a.version = true
		case arg == "-h" || arg == "--help":
			a.help = true
		case name == "-s" || name == "--settings" || name == "-c" || name == "--control-fd":
			if !attached && len(args) == 0 {
				return a, fault.New(fmt.Sprintf("the option %s needs an argument", name), "see `srt --help`; put the command's own options after --")
			}
			if !attached {
				value, args = args[0], args[1:]
			}
			if err := a.set(name, value); err != nil {
				return a, err
			}
		case len(a.words) == 0 && slices.Contains([]string{"proxy", "windows-install", "windows-uninstall"}, arg):
			return a, fault.New(fmt.Sprintf("paddock's stand-in has no `srt %s`", arg), "use the real srt for it")
		default:
			foreign = foreign || name != ""
			a.words = append(a.words, arg)
		}
	}
	return a, nil
}

// splitOption takes "--name=value" and "-nvalue" apart. A word that is no option has no name.
func splitOption(arg string) (name, value string, attached bool) {
	switch {
	case strings.HasPrefix(arg, "--"):
		return strings.Cut(arg, "=")
	case len(arg) >= 2 && arg[0] == '-':
		return arg[:2], arg[2:], len(arg) > 2
	}
	return "", "", false
}

func (a *arguments) set(name, value string) error {
	switch name {
	case "-c":
		a.line = value
	case "--control-fd":
		fd, err := strconv.ParseUint(value, 10, 31)
		if err != nil || fd < 3 {
			return fault.New(fmt.Sprintf("--control-fd %q is not a descriptor", value), "give a number of 3 or more")
		}
		a.controlFD = int(fd)
	default:
		a.settings = value
	}
	return nil
}

// script returns the line for bash. -c takes the place of all other words.
func (a *arguments) script() (string, error) {
	line := a.line
	if line == "" {
		quoted := make([]string, len(a.words))
		for i, word := range a.words {
			if quoted[i] = fault.ShellWord(word); quoted[i][0] == '~' {
				quoted[i] = `\` + quoted[i]
			}
		}
		line = strings.Join(quoted, " ")
	}
	if line == "" {
		return "", fault.New("No command specified", "use -c <command>, or give the command's words")
	}
	if a.controlFD != 0 {
		line = fmt.Sprintf("exec %d</dev/null; %s", a.controlFD, line)
	}
	return line, nil
}
