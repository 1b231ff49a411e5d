package kernel

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Build is the same for two living processes only if they run one file. It is ""
// where that cannot be told, as on macOS.
func Build() string {
	var st unix.Stat_t
	if unix.Stat("/proc/self/exe", &st) != nil {
		return ""
	}
	return fmt.Sprintf("%x-%x-%x-%x", st.Dev, st.Ino, st.Size, st.Mtim.Nano())
}
