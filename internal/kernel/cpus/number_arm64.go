//go:build linux

package cpus

const sysGetcpu = 168
