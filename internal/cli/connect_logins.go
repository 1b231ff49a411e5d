package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"paddock/internal/cloud"
	"paddock/internal/config"
	"paddock/internal/control"
	"paddock/internal/fault"
	"paddock/internal/fsutil"
	"paddock/internal/policy"
	"paddock/internal/registry"
	"paddock/internal/sandbox"
	"paddock/internal/secretref"
	"paddock/internal/userenv"
)

func init() {
	for _, service := range []string{"npm", "pip", "uv", "cargo", "maven", "go", "bedrock", "vertex"} {
		connectors = append(connectors, func() *cobra.Command { return newLoginConnector(service) })
	}
}

// loginRequest is one `paddock connect` of a registry or a cloud.
type loginRequest struct {
	service               string
	all, everywhere, undo bool
}

func newLoginConnector(service string) *cobra.Command {
	request := loginRequest{service: service}
	cmd := &cobra.Command{
		Use: service, Short: "Call models on " + service + " with your cloud login", Args: takes(0, 0),
		RunE: does(func(cmd *cobra.Command, env userenv.Env, _ []string) error { return request.run(cmd, env) }),
	}
	if _, isCloud := request.cloud(); !isCloud {
		cmd.Short = "Install from the private registries in your " + service + " settings"
		cmd.Flags().BoolVar(&request.all, "all", false, "lend all that the token can do on those hosts, publishing included")
	}
	cmd.Flags().BoolVar(&request.everywhere, "everywhere", false, "for every project, not only this one")
	cmd.Flags().BoolVar(&request.undo, "undo", false, "take it back")
	return cmd
}

func (r *loginRequest) cloud() (cloud.Service, bool) {
	for _, service := range cloud.Services() {
		if service.Name == r.service {
			return service, true
		}
	}
	return cloud.Service{}, false
}

func (r *loginRequest) run(cmd *cobra.Command, env userenv.Env) error {
	if err := control.Outside(env); err != nil {
		return err
	}
	project := sandbox.ProjectOf(env)
	saveFor, who := project, "This project's sandboxes"
	if r.everywhere {
		saveFor, who = "", "All sandboxes"
	} else if fsutil.Within(env.Home, project) {
		return fault.New("this folder is no project", "run it in the project, or add --everywhere")
	}
	say := func(format string, args ...any) { printLines(cmd.OutOrStdout(), "", fmt.Sprintf(format, args...)) }
	logins, what, err := r.find(env, project)
	if err != nil && !r.undo {
		return err
	}
	// Connecting again without --all must narrow.
	file, had, err := config.ForgetLogins(env, saveFor, r.service)
	switch {
	case err != nil:
		return err
	case r.undo && had:
		say("Removed %s from %s. A running sandbox keeps it until it ends.", r.service, env.Tilde(file))
		return nil
	case r.undo:
		say("%s does not lend %s; `paddock policy show` lists what does.", env.Tilde(file), r.service)
		return nil
	}
	for _, login := range logins {
		if _, err := config.Save(env, config.Saved{Project: saveFor, Login: login.String()}); err != nil {
			return err
		}
	}
	say("%s can %s from their next start, and hold only a stand-in.\nSaved in %s; --undo takes it back.", who, what, env.Tilde(file))
	return nil
}

// find returns the entries to save, and what they allow.
func (r *loginRequest) find(env userenv.Env, project string) (logins []policy.Login, what string, err error) {
	if service, isCloud := r.cloud(); isCloud {
		writable := func(file string) bool { return !fsutil.Within(env.Home, project) && fsutil.Within(file, project) }
		resolver := &secretref.Resolver{Env: env, Writable: writable}
		loan, err := service.Lend(cloud.Host{Env: sandbox.CloudEnv(env), Writable: writable, Command: resolver.Command}, "")
		if err == nil && !r.undo {
			err = loan.Check()
		}
		return []policy.Login{{Service: r.service}}, "call models on " + r.service, err
	}
	settings := registry.Read(env, project)
	var hosts []string
	var why []error
	for _, problem := range settings.Problems {
		if problem.Tool == r.service {
			why = append(why, fault.Wrap(problem.Err, "cannot use "+env.Tilde(problem.Path), "mend that file, and run this again"))
		}
	}
	for _, each := range settings.Registries {
		switch {
		case each.Tool != r.service || each.Token == "" || slices.Contains(hosts, each.Host):
		case each.Plain:
			why = append(why, fault.New(each.Host+" is plain http, and a token is never sent in clear text", "use its https address"))
		case each.Planted:
			why = append(why, fault.New(env.Tilde(each.From)+" lies in the project, so its tokens are not lent", "keep your own settings outside the project"))
		default:
			hosts, logins = append(hosts, each.Host), append(logins, policy.Login{Service: r.service, All: r.all, Host: each.Host})
		}
	}
	if len(logins) == 0 && len(why) == 0 {
		why = append(why, fault.New("your own "+r.service+" settings hold no token for a registry",
			"sign in outside the sandbox; for a registry that only the project names, use --secret VARIABLE=HOST"))
	}
	if len(logins) == 0 {
		return nil, "", errors.Join(why...)
	}
	if what = "read from "; r.all {
		what = "do all that your token can on "
	}
	return logins, what + strings.Join(hosts, ", "), nil
}
