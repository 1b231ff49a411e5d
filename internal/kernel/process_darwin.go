package kernel

import "golang.org/x/sys/unix"

// Processes lists all that this one can see.
func Processes() ([]Process, error) {
	const stopped, ended = 4, 5 // SSTOP and SZOMB
	table, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	all := make([]Process, len(table))
	for i := range table {
		p := &table[i]
		all[i] = Process{PID: int(p.Proc.P_pid), Parent: int(p.Eproc.Ppid), Stopped: p.Proc.P_stat == stopped, Ended: p.Proc.P_stat == ended}
	}
	return all, err
}

// ReadsEnvironment reports whether this process can read another's variables.
func ReadsEnvironment(pid int) bool {
	text, err := unix.SysctlRaw("kern.procargs2", pid)
	return err == nil && len(text) > 0
}
