package files

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/boundary/landlock/trap"
)

// This file has the calls that only their caller can make. Where the kernel would
// not find the file by the sandbox's name for it, the caller is given the host's.

// told reports whether a call is the one that the broker has asked for.
func (b *Broker) told(c *trap.Call, argument int) bool {
	address, ok := b.again.LoadAndDelete(c.Thread())
	return ok && address == c.Args[argument]
}

func (b *Broker) tell(c *trap.Call, stack *trap.Stack, host string) uint64 {
	address := stack.Push(append([]byte(host), 0))
	b.again.Store(c.Thread(), address)
	return address
}

// redirect serves chdir and inotify_add_watch.
func (b *Broker) redirect(c *trap.Call, argument int, follow bool) trap.Reply {
	if b.told(c, argument) {
		return trap.Continue()
	}
	unsafePath, err := c.String(c.Args[argument])
	if err != nil {
		return trap.Done(err)
	}
	n, err := b.resolve(c, unix.AT_FDCWD, unsafePath, follow)
	if err != nil {
		return trap.Done(err)
	}
	defer n.close()
	switch {
	case n.fd == none:
		return trap.Done(unix.ENOENT)
	case n.Hidden:
		return trap.Done(unix.EACCES)
	case kernelAgrees(c, unix.AT_FDCWD, unsafePath, follow, n):
		return trap.Continue()
	}
	host := n.Host()
	return c.Again(func(stack *trap.Stack, args *[6]uint64) { args[argument] = b.tell(c, stack, host) })
}

// program is how the kernel can run what the sandbox names.
type program struct {
	// own is where the named file is, and host where its last interpreter is.
	own, host string
	// words take the place of the first argument of a script.
	words []string
	// moved says that the kernel would not find one of these files.
	moved bool
}

// findProgram follows the "#!" lines of scripts as the kernel would.
func (b *Broker) findProgram(c *trap.Call, dirFD int, unsafePath string) (p program, err error) {
	const maxDepth = 5
	for range maxDepth {
		n, err := b.resolve(c, dirFD, unsafePath, true)
		if err != nil {
			return p, err
		}
		line, err := b.interpreter(n)
		if err == nil {
			p.moved = p.moved || !kernelAgrees(c, dirFD, unsafePath, true, n)
			if p.host = unsafePath; n.Path != "" {
				p.host = n.Host()
			}
		}
		if n.close(); p.own == "" {
			p.own = p.host
		}
		if err != nil || line == nil {
			return p, err
		}
		if p.words == nil {
			p.words = []string{unsafePath}
		}
		p.words, dirFD, unsafePath = slices.Concat(line, p.words), unix.AT_FDCWD, line[0]
	}
	return p, unix.ELOOP
}

// interpreter returns the one or two words of a program's "#!" line, or nil.
func (b *Broker) interpreter(n *node) ([]string, error) {
	switch {
	case n.fd == none:
		return nil, unix.ENOENT
	case !n.is(unix.S_IFREG) || n.Mount.NoExec:
		return nil, unix.EACCES
	}
	if err := n.permits(unix.X_OK); err != nil {
		return nil, err
	}
	fd, err := b.reopen(n, unix.O_RDONLY)
	if err != nil {
		return nil, nil //nolint:nilerr // a program need not be readable
	}
	defer unix.Close(fd)
	var head [256]byte
	size, _ := unix.Read(fd, head[:])
	line, _, _ := bytes.Cut(head[:max(size, 0)], []byte("\n"))
	line, _, _ = bytes.Cut(line, []byte{0})
	text, isScript := strings.CutPrefix(string(line), "#!")
	if text = strings.Trim(text, " \t"); !isScript || text == "" {
		return nil, nil
	}
	if end := strings.IndexAny(text, " \t"); end >= 0 {
		return []string{text[:end], strings.TrimLeft(text[end:], " \t")}, nil
	}
	return []string{text}, nil
}

// Locate returns the path and the arguments by which the guest can run a program.
func (b *Broker) Locate(file string, argv []string) (string, []string, error) {
	p, err := b.findProgram(nil, unix.AT_FDCWD, file)
	switch {
	case err != nil || !p.moved:
		return "", nil, err
	case p.words == nil:
		return p.host, argv, nil
	}
	return p.host, slices.Concat(p.words, argv[1:]), nil
}

// Host returns where a folder of the sandbox's really is.
func (b *Broker) Host(dir string) (string, error) {
	n, err := b.resolve(nil, unix.AT_FDCWD, dir, true)
	if err != nil {
		return "", err
	}
	defer n.close()
	return n.Host(), nil
}

// exec serves execve and execveat, whose path is the given argument and is followed by argv.
func (b *Broker) exec(c *trap.Call, dirFD, argument int) trap.Reply {
	if b.told(c, argument) {
		return trap.Continue()
	}
	unsafePath, err := c.String(c.Args[argument])
	if err != nil || unsafePath == "" {
		return trap.Continue()
	}
	p, err := b.findProgram(c, dirFD, unsafePath)
	switch {
	case err != nil:
		return trap.Done(err)
	case !p.moved:
		return trap.Continue()
	}
	return c.Again(func(stack *trap.Stack, args *[6]uint64) {
		// An interpreter should know its script by the sandbox's name, if there is room to tell it.
		rest, fits := laterArguments(c, args[argument+1], stack.Room()-len(p.host)-len(strings.Join(p.words, ""))-16*(len(p.words)+1))
		if p.words == nil || !fits {
			args[argument] = b.tell(c, stack, p.own)
			return
		}
		var argv []byte
		for _, word := range p.words {
			argv = binary.LittleEndian.AppendUint64(argv, stack.Push(append([]byte(word), 0)))
		}
		args[argument+1] = stack.Push(append(argv, rest...))
		args[argument] = b.tell(c, stack, p.host)
	})
}

// laterArguments returns an argv without its first pointer, if that takes no more than room.
func laterArguments(c *trap.Call, argv uint64, room int) (rest []byte, fits bool) {
	var pointer uint64
	if c.Read(argv, trap.Bytes(&pointer)) != nil || pointer == 0 {
		return nil, false
	}
	for pointer != 0 {
		if argv += 8; len(rest)+8 > room || c.Read(argv, trap.Bytes(&pointer)) != nil {
			return nil, false
		}
		rest = append(rest, trap.Bytes(&pointer)...)
	}
	return rest, true
}
