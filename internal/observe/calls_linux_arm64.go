package observe

// olderCalls is empty: arm64 has only the calls that take a folder.
var olderCalls map[int32]operand
