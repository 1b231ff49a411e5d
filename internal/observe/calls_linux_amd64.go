package observe

import "golang.org/x/sys/unix"

// olderCalls are those from before the ones that take a folder.
var olderCalls = map[int32]operand{
	unix.SYS_OPEN:   {dir: cwd, path: 0, use: Read, flags: 1},
	unix.SYS_CREAT:  {dir: cwd, path: 0, use: Write},
	unix.SYS_STAT:   {dir: cwd, path: 0},
	unix.SYS_LSTAT:  {dir: cwd, path: 0},
	unix.SYS_ACCESS: {dir: cwd, path: 0},
	unix.SYS_MKDIR:  {dir: cwd, path: 0, use: MakeDir},
	unix.SYS_RMDIR:  {dir: cwd, path: 0, use: Unlink},
	unix.SYS_UNLINK: {dir: cwd, path: 0, use: Unlink},
	unix.SYS_RENAME: {dir: cwd, path: 1, use: Write},
}
