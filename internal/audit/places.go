package audit

import (
	"os"
	"strings"

	"paddock/internal/fsutil"
)

// askAbout is ask for a file of the host's, under whatever name the probe has for it.
func (t *trial) askAbout(function, path string) func() string {
	if t.mountInfo == "" {
		text, _ := os.ReadFile("/proc/self/mountinfo") // without it, only the path itself is tried
		t.mountInfo = string(text)
	}
	return t.ask(function, path, placeOf(t.mountInfo, fsutil.Resolve(path)))
}

// placeOf returns a file's device and its path on that, as mountinfo spells them.
func placeOf(mountInfo, path string) (place string) {
	path = strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`).Replace(path)
	longest := 0
	for line := range strings.Lines(mountInfo) {
		fields := strings.Split(line, " ")
		if len(fields) < 5 || len(fields[4]) < longest || !fsutil.Within(path, fields[4]) {
			continue
		}
		device, root, point := fields[2], fields[3], fields[4]
		longest, place = len(point), device+strings.TrimSuffix(root, "/")+path[len(strings.TrimSuffix(point, "/")):]
	}
	return place
}
