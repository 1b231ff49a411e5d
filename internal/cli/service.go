package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"paddock/internal/desktop"
	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/hermes"
	"paddock/internal/profile"
	"paddock/internal/sandbox"
	"paddock/internal/userenv"
)

func init() { commands = append(commands, newService) }

func newService() *cobra.Command {
	var dir string
	install := &cobra.Command{
		Use:   "install [--dir FOLDER] hermes",
		Short: "Run Hermes' gateway sandboxed, as a user service of systemd or launchd",
		Long: "Write a drop-in for hermes-gateway.service that starts the gateway in Hermes' sandbox.\n" +
			"On macOS, write a launchd job that does, and switch Hermes' own off.\n" +
			"The policy and the Matrix server in Hermes' settings are read at each start.",
		Args: takes(1, 1), ValidArgs: []string{"hermes"},
		RunE: does(func(cmd *cobra.Command, env userenv.Env, args []string) error {
			if err := hasService(env, args[0]); err != nil {
				return err
			}
			return installService(cmd.OutOrStdout(), env.WithoutShims(), dir)
		}),
	}
	install.Flags().StringVar(&dir, "dir", "", "the `FOLDER` that the gateway may write to (default ~/.local/share/hermes-gateway)")
	uninstall := &cobra.Command{
		Use:   "uninstall hermes",
		Short: "Stop the service and remove what install wrote",
		Args:  takes(1, 1), ValidArgs: []string{"hermes"},
		RunE: does(func(cmd *cobra.Command, env userenv.Env, args []string) error {
			if err := hasService(env, args[0]); err != nil {
				return err
			}
			return uninstallService(cmd.OutOrStdout(), env)
		}),
	}
	return group("service", "Run an agent as a sandboxed service", install, uninstall)
}

func hasService(env userenv.Env, name string) error {
	if agent, ok := profile.Named(name); !ok || agent.Name != "hermes" {
		return fault.New(fmt.Sprintf("paddock knows no service for %q", name), "the one agent with a service is hermes")
	}
	if desktop.Confined(env) {
		return fault.New("this is a sandbox, and a service is managed from outside one", "ask the user to run it")
	}
	return nil
}

func installService(out io.Writer, env userenv.Env, dir string) error {
	service := hermes.Service{Dir: hermes.DefaultDir(env), Env: hermes.ServiceEnv(env)}
	var err error
	if dir == "~" || strings.HasPrefix(dir, "~/") {
		dir = env.Home + dir[1:] // a shell leaves --dir=~/x as it is
	}
	if dir != "" {
		if service.Dir, err = filepath.Abs(dir); err != nil {
			return err
		}
	}
	if fsutil.Within(env.Home, fsutil.Resolve(service.Dir)) {
		return fault.New("the gateway cannot start in home or above it", "name a folder of its own with --dir")
	}
	if service.Hermes, err = desktop.RealProgram(env, "hermes"); err != nil {
		return err
	}
	if service.Paddock, err = desktop.StableBinary(env); err != nil {
		return err
	}
	if err := checkServiceDir(env, service); err != nil {
		return err
	}
	install, file := hermes.Install, hermes.DropInPath(env)
	session, onMac := findLaunchd(env)
	if onMac {
		install, file = hermes.InstallJob, hermes.JobPath(env)
	}
	changed, err := install(env, service)
	say := sayer(out)
	for _, path := range changed {
		say("wrote %s", env.Tilde(path))
	}
	if err != nil {
		return err
	}
	if len(changed) == 0 {
		say("%s is up to date", env.Tilde(file))
	}
	matrix := hermes.FindMatrix(env)
	for _, notice := range matrix.Notices {
		say("%s", notice)
	}
	say("the gateway may write to %s", env.Tilde(service.Dir))
	if matrix.Host == "" {
		say("Hermes' settings name no Matrix server; set MATRIX_HOMESERVER in its .env, and restart the service")
	} else {
		say("it may reach the Matrix server %s (%s)", matrix.Host, matrix.From)
	}
	if onMac {
		return session.start(say)
	}
	if !systemctl(say, []string{"daemon-reload"}, []string{"enable", hermes.Unit}, []string{"restart", hermes.Unit}) {
		return nil
	}
	say("it is started; after changing the policy, run: systemctl --user restart hermes-gateway")
	return nil
}

// checkServiceDir finds now what would stop the service at each start, or let
// it rewrite its own unit.
func checkServiceDir(env userenv.Env, service hermes.Service) error {
	const remedy = "name a folder of its own with --dir"
	options := sandbox.Options{Env: env, Command: []string{service.Hermes, "gateway", "run"}}
	options.Env.Dir = fsutil.Resolve(service.Dir)
	refuse := func(why string) error {
		return fault.New("the gateway cannot start in "+env.Tilde(service.Dir)+": "+why, remedy)
	}
	if unit := fsutil.Resolve(hermes.DropInPath(env)); fsutil.Within(unit, options.Env.Dir) ||
		fsutil.Within(options.Env.Dir, fsutil.Resolve(filepath.Dir(hermes.UnitPath(env)))) {
		return refuse("it could write the units that systemd runs")
	}
	if jobs := fsutil.Resolve(filepath.Dir(hermes.JobPath(env))); fsutil.Within(jobs, options.Env.Dir) || fsutil.Within(options.Env.Dir, jobs) {
		return refuse("it could write the jobs that launchd runs")
	}
	if err := unix.Access(service.Dir, unix.W_OK); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return refuse(err.Error())
	}
	if _, err := sandbox.LoadPolicy(options); err != nil {
		return err
	}
	if _, err := sandbox.Why(options, sandbox.Question{Kind: "read", Target: options.Env.Dir}); err != nil {
		return refuse(err.Error())
	}
	return nil
}

func uninstallService(out io.Writer, env userenv.Env) error {
	say := sayer(out)
	if session, onMac := findLaunchd(env); onMac {
		return session.uninstall(say)
	}
	if !hermes.Ours(hermes.DropInPath(env)) && !hermes.Ours(hermes.UnitPath(env)) {
		say("nothing to do: paddock has installed no service for hermes")
		return nil
	}
	// Left enabled, Hermes' own unit would come back unsandboxed at the next login.
	stopped := systemctl(say, []string{"disable", "--now", hermes.Unit})
	removed, err := hermes.Uninstall(env)
	for _, path := range removed {
		say("removed %s", env.Tilde(path))
	}
	if stopped {
		systemctl(say, []string{"daemon-reload"})
	}
	if err == nil && len(removed) == 1 && removed[0] == hermes.DropInPath(env) {
		say("Hermes' own unit is still there; if you start it, it runs without a sandbox")
	}
	return err
}

// sayer returns a function that prints one escaped line.
func sayer(out io.Writer) func(format string, args ...any) {
	return func(format string, args ...any) { fmt.Fprintln(out, fault.Escape(fmt.Sprintf(format, args...))) }
}

// systemctl runs commands for the user's systemd in turn. If one fails, it says
// which are left to do, and reports false.
func systemctl(say func(string, ...any), calls ...[]string) bool {
	const patience = 2 * time.Minute
	for i, call := range calls {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		output, err := exec.CommandContext(ctx, "systemctl", append([]string{"--user"}, call...)...).CombinedOutput()
		cancel()
		if err == nil {
			continue
		}
		say("systemd is not running for this user, or refused (%s); left to do:", firstLineOr(output, err))
		for _, left := range calls[i:] {
			say("  systemctl --user %s", strings.Join(left, " "))
		}
		return false
	}
	return true
}

func firstLineOr(output []byte, err error) string {
	line, _, _ := strings.Cut(strings.TrimSpace(string(output)), "\n")
	return cmp.Or(line, err.Error())
}
