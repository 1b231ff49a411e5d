package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"paddock/internal/control"
	"paddock/internal/fault"
	"paddock/internal/kernel"
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
)

// supervisorFlag is given to the second process of `paddock start`, the one that stays.
const supervisorFlag = "supervisor"

func init() { commands = append(commands, newStart) }

func newStart() *cobra.Command {
	var options sandbox.Options
	var supervisor bool
	cmd := &cobra.Command{
		Use:   "start [flags]",
		Short: "Start a sandbox that stays up, and print its name",
		Long: "Start a sandbox with no command of its own. It stays up until `paddock stop`, or until\n" +
			"its time limit. Run commands in it with `paddock exec`.",
		Example: "  name=$(paddock start --allow-host docs.example.com)\n  paddock exec \"$name\" -- npm test\n  paddock stop \"$name\"",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fault.New(fmt.Sprintf("unexpected argument %q", args[0]),
					"name the sandbox with --name, and run commands in it with `paddock exec`")
			}
			return nil
		},
		RunE: does(func(cmd *cobra.Command, env userenv.Env, _ []string) error {
			if err := control.Outside(env); err != nil {
				return err
			}
			if !supervisor {
				return spawnSupervisor(cmd.OutOrStdout())
			}
			options.Env, options.Stderr = env, cmd.ErrOrStderr()
			inherited := inheritedFiles()
			return sandbox.Serve(cmd.Context(), options, func(name string) error { return detach(name, inherited) })
		}),
	}
	bindSandboxFlags(cmd, &options)
	cmd.Flags().BoolVar(&supervisor, supervisorFlag, false, "")
	cmd.Flags().Lookup(supervisorFlag).Hidden = true
	return cmd
}

// spawnSupervisor repeats this command line in a new process, and waits until its
// sandbox is up. Until then it shares the terminal, for its errors and prompts.
func spawnSupervisor(stdout io.Writer) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	args := os.Args[1:]
	if args[len(args)-1] == "--" {
		args = args[:len(args)-1]
	}
	child := exec.Command(self, append(args, "--"+supervisorFlag)...)
	child.Args[0], child.Stdin, child.Stderr = "paddock", os.Stdin, os.Stderr
	ready, err := child.StdoutPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		return fault.Wrap(err, "cannot start the sandbox's supervisor", "end some processes, or raise `ulimit -u`")
	}
	// The end of the pipe means that the supervisor has let go of all streams.
	if name, _ := io.ReadAll(ready); bytes.HasSuffix(name, []byte("\n")) {
		signal.Ignore(unix.SIGPIPE)
		if _, err := stdout.Write(name); err != nil {
			// Nobody could stop a sandbox whose name they never got.
			return errors.Join(fault.Wrap(err, "cannot print the sandbox's name", "send stdout somewhere else"),
				child.Process.Signal(unix.SIGTERM), child.Wait())
		}
		return nil
	}
	err = child.Wait()
	if code := child.ProcessState.ExitCode(); code > 0 {
		return fault.Exit(code) // it has said why
	}
	return fault.Wrap(err, "the sandbox's supervisor ended during the start", "see whether something killed it; `paddock doctor` checks the machine")
}

// inheritedFiles lists the descriptors, beyond the usual three, that the caller
// left open. The start may need them, as for --policy <(…).
func inheritedFiles() []int {
	entries, _ := os.ReadDir(kernel.Descriptors) // without /proc the start fails anyway
	var fds []int
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && fd > unix.Stderr && flags&unix.FD_CLOEXEC == 0 {
			fds = append(fds, fd)
		}
	}
	return fds
}

// detach reports name, and lets go of the caller's session, pipes and locks.
func detach(name string, inherited []int) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	if _, err := unix.Setsid(); err != nil {
		return os.NewSyscallError("setsid", err)
	}
	if _, err := fmt.Println(name); err != nil {
		return err
	}
	for _, fd := range append(inherited, unix.Stdin, unix.Stderr, unix.Stdout) {
		if err := kernel.Replace(int(null.Fd()), fd); err != nil {
			return os.NewSyscallError("dup3", err)
		}
	}
	return nil
}
