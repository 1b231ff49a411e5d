package probe

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/plan"
)

// mounts returns the host's mounts, or none if no file system is mounted twice.
func mounts() ([]plan.Mount, error) {
	data, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	var all []plan.Mount
	devices, twice := map[string]bool{}, false
	for line := range strings.Lines(string(data)) {
		fields := strings.SplitN(line, " ", 6)
		if len(fields) < 6 || strings.HasPrefix(fields[4], "/proc/") || strings.HasPrefix(fields[4], "/sys/") {
			continue
		}
		all = append(all, plan.Mount{Device: fields[2], Root: unescape(fields[3]), Point: unescape(fields[4])})
		twice, devices[fields[2]] = twice || devices[fields[2]], true
	}
	if !twice {
		return nil, nil
	}
	return all, nil
}

// unescape undoes the kernel's octal escapes.
func unescape(field string) string {
	before, after, ok := strings.Cut(field, `\`)
	if !ok || len(after) < 3 {
		return field
	}
	code, err := strconv.ParseUint(after[:3], 8, 8)
	if err != nil {
		return field
	}
	return before + string([]byte{byte(code)}) + unescape(after[3:])
}

// sockets finds the host's Unix sockets: those that the kernel lists by an
// absolute name, and those near the top of roots.
func (h *Host) sockets(roots []string) []string {
	var found list
	table, _ := os.ReadFile("/proc/net/unix")
	for line := range strings.Lines(string(table)) {
		if _, name, ok := strings.Cut(strings.TrimSuffix(line, "\n"), " /"); ok {
			if n := h.Node("/" + name); n.Kind == plan.Socket {
				found.add(n.Path)
			}
		}
	}
	for range plan.EnvDepth + 1 {
		var next list
		walk(slices.Clone(roots), func(dir string, buffer []byte) []string {
			_ = readDir(dir, buffer, func(name []byte, kind uint8, _ uint64) bool {
				if kind == unix.DT_SOCK {
					found.add(join(dir, string(name)))
				} else if kind == unix.DT_DIR && string(name) != "node_modules" && string(name) != "objects" {
					next.add(join(dir, string(name)))
				}
				return true
			})
			return nil
		})
		roots = next.paths
	}
	return found.sorted()
}
