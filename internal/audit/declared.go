package audit

import (
	"encoding/json"
	"os"
	"path"

	"paddock/internal/plan"
)

// declaredScratch reports whether the sandbox that this runs in lists name as in
// its scratch space. One with a kernel of its own gives no other way to tell.
func declaredScratch(name string) bool {
	var mounts map[string]bool
	if text, err := os.ReadFile(plan.MountsFile); err != nil || json.Unmarshal(text, &mounts) != nil {
		return false
	}
	for ; name != path.Dir(name); name = path.Dir(name) {
		if scratch, mounted := mounts[name]; mounted {
			return scratch
		}
	}
	return mounts[name]
}
