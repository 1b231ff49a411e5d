package files

import "paddock/internal/boundary/landlock/trap"

// olderRules is empty: arm64 has only the calls that take a folder.
func (*Broker) olderRules() []trap.Rule { return nil }
