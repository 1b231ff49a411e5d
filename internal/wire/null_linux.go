package wire

// nullDevice is major 1, minor 3.
const nullDevice = 1<<8 | 3
