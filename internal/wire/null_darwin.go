package wire

// nullDevice is major 3, minor 2.
const nullDevice = 3<<24 | 2
