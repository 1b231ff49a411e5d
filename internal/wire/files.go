package wire

import (
	"io"
	"net"
	"os"
	"syscall"
)

// Rights encodes files for WriteMsgUnix; the caller keeps them open until then.
// Unlike File.Fd it leaves their blocking mode, which other processes share, alone.
func Rights(files []*os.File) ([]byte, error) {
	if len(files) == 0 {
		return nil, nil
	}
	fds := make([]int, len(files))
	for i, f := range files {
		raw, err := f.SyscallConn()
		if err != nil {
			return nil, err
		}
		if err := raw.Control(func(fd uintptr) { fds[i] = int(fd) }); err != nil {
			return nil, err
		}
	}
	return syscall.UnixRights(fds...), nil
}

// ReadWithFiles reads into p, and returns the files that came with those bytes.
func ReadWithFiles(socket *net.UnixConn, p []byte) (int, []*os.File, error) {
	control := make([]byte, syscall.CmsgSpace(maxFiles*4))
	n, controlSize, _, _, err := socket.ReadMsgUnix(p, control)
	if err != nil {
		return 0, nil, err
	}
	if n == 0 {
		return 0, nil, io.EOF
	}
	messages, err := syscall.ParseSocketControlMessage(control[:controlSize])
	var files []*os.File
	for i := range messages {
		fds, _ := syscall.ParseUnixRights(&messages[i]) // another kind of message carries no files
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	return n, files, err
}

// CloseAll closes each of files.
func CloseAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
