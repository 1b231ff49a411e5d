package probe

import (
	"encoding/binary"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/plan"
	"paddock/internal/policy"
	"paddock/internal/userenv"
)

// usualDirs hold programs whether or not PATH says so.
var usualDirs = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin", "/snap/bin"}

// helperDirs hold the copies of a program that it runs itself.
var helperDirs = []string{"/usr/lib/git-core", "/usr/libexec/git-core", "/usr/libexec"}

// installDirs are where a version manager keeps the programs behind its shims,
// seen from the folder of those shims.
var installDirs = []string{"../versions/*/bin", "../installs/*/*/bin", "../installs/*/*", "../../.rustup/toolchains/*/bin"}

// PathDirs returns the absolute folders on PATH, in order.
func PathDirs(user userenv.Env) []string {
	var dirs []string
	for dir := range strings.SplitSeq(user.Get("PATH"), ":") {
		if dir = path.Clean(dir); path.IsAbs(dir) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// programs finds every file that the entries of denyExec and allowExec stand for.
func (h *Host) programs(process policy.Process, f *plan.Facts) error {
	dirs := append(PathDirs(f.User), usualDirs...)
	searched := slices.Concat(dirs, helperDirs)
	for _, dir := range dirs {
		for _, pattern := range installDirs {
			found, _ := filepath.Glob(path.Join(policy.QuotePath(dir), pattern))
			searched = append(searched, found...)
		}
		if n := h.Node(dir); n.Kind == plan.Folder && len(process.AllowExec) > 0 && !slices.Contains(f.ProgramDirs, n.Path) {
			f.ProgramDirs = append(f.ProgramDirs, n.Path)
		}
	}
	f.Programs = map[string][]plan.Node{}
	for _, entry := range slices.Concat(process.DenyExec, process.AllowExec) {
		nodes, err := h.program(entry, searched, f.User)
		if err != nil {
			return err
		}
		f.Programs[entry.Value] = nodes
	}
	for _, entry := range process.AllowExec {
		for _, n := range f.Programs[entry.Value] {
			sample := n.Path
			if n.Kind == plan.Folder {
				sample = "/bin/sh"
			}
			// Only a loader of the system's: the file that names it may be anyone's.
			if loader := h.Node(interpreter(h.Read(sample, 4096))); loader.Kind == plan.Regular && strings.HasPrefix(path.Base(loader.Path), "ld-") {
				f.Loaders = append(f.Loaders, loader.Path)
			}
		}
	}
	return nil
}

func (h *Host) program(entry policy.Setting[string], dirs []string, user userenv.Env) ([]plan.Node, error) {
	isName := !strings.ContainsAny(entry.Value, "/~$")
	if !isName {
		dirs = []string{user.Dir}
	}
	var nodes []plan.Node
	for _, dir := range dirs {
		r, err := policy.ParsePath(entry.Value, policy.Vars{Home: user.Home, Dir: dir, Lookup: user.Lookup}, entry.Origin)
		if err != nil {
			return nil, err
		}
		found := []plan.Node{h.Node(r.Path)}
		if r.Glob {
			found = h.globs([]policy.PathRule{r}, &globber{worth: func(dir string) bool { return !kernels(dir) }})[r.Path].Nodes
		}
		for _, n := range found {
			fits := n.Kind == plan.Regular || (n.Kind == plan.Folder && !isName)
			if fits && !slices.ContainsFunc(nodes, func(o plan.Node) bool { return o.Path == n.Path }) {
				nodes = append(nodes, n)
			}
		}
	}
	return nodes, nil
}

// interpreter returns the loader that the start of a 64-bit ELF file names, or "".
func interpreter(head []byte) string {
	const headerSize, entrySize, typeInterp = 64, 56, 3
	if len(head) < headerSize || string(head[:5]) != "\x7fELF\x02" {
		return ""
	}
	order, size := binary.LittleEndian, uint64(len(head))
	at := order.Uint64(head[32:])
	for range order.Uint16(head[56:]) {
		if at > size-entrySize {
			break
		}
		start, length := order.Uint64(head[at+8:]), order.Uint64(head[at+32:])
		if order.Uint32(head[at:]) == typeInterp && start < size && length <= size-start {
			return strings.TrimRight(string(head[start:start+length]), "\x00")
		}
		at += entrySize
	}
	return ""
}
