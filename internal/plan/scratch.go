package plan

// MountsFile has Layout.Mounts as JSON, inside a sandbox whose kernel shows all
// of them as one file system.
const MountsFile = RunDir + "/mounts.json"

// Mounts maps each mount point to whether it is scratch space, and so not the host's.
func (l Layout) Mounts() map[string]bool {
	mounts := map[string]bool{"/": true}
	for _, step := range l.Steps {
		if step.Op == Bind || step.Op == Scratch || step.Op == Overlay || step.Op == Dev || step.Op == File {
			mounts[step.Target] = step.Op != Bind
		}
	}
	return mounts
}
