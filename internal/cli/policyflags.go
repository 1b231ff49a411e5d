package cli

import (
	"strconv"

	"github.com/spf13/cobra"

	"paddock/internal/config"
	"paddock/internal/profile"
	"paddock/internal/sandbox"
)

// policyFlags mirror keys of a policy. A flag with no argument is a switch.
var policyFlags = [...]struct{ name, short, argument, key, usage string }{
	{"boundary", "", "BOUNDARY", "boundary", "what enforces the policy: native, landlock, container, gvisor, vm or remote"},
	{"image", "", "IMAGE", "image", "use an OCI image as the root, in a container or under gVisor"},
	{"allow-host", "", "HOST", "network.allowedDomains", "allow a name, *.name, address or range, with or without :port"},
	{"deny-host", "", "HOST", "network.deniedDomains", "refuse a host, whatever allows it"},
	{"unlisted", "", "deny|ask|allow", "network.unlisted", "what becomes of a public host that no rule names"},
	{"no-network", "", "", config.KeyOff, "allow no host at all"},
	{"allow-socket", "", "PATH", "network.allowUnixSockets", "allow a Unix socket of the host"},
	{"publish", "p", "PORT", "network.publishPorts", "let the host's loopback reach a port inside"},
	{"allow-read", "", "PATH", "filesystem.allowRead", "allow reading a path"},
	{"allow-write", "", "PATH", "filesystem.allowWrite", "allow reading and writing a path"},
	{"deny-read", "", "PATH", "filesystem.denyRead", "hide a path"},
	{"deny-write", "", "PATH", "filesystem.denyWrite", "keep a path from being changed"},
	{"allow-device", "", "PATH", "filesystem.allowDevices", "allow a device"},
	{"allow-git-config", "", "", "filesystem.allowGitConfig", "let the repository's configuration be changed"},
	{"env", "e", "NAME[=VALUE]", config.KeyEnv, "pass a variable's real value in, or set one"},
	{"secret", "", "NAME[=HOST,...]", config.KeySecret, "give a stand-in for a secret from the environment or the store"},
	{"deny-exec", "", "PROGRAM", "process.denyExec", "keep a program from being run, loaded or copied"},
	{"allow-exec", "", "PROGRAM", "process.allowExec", "let only the listed programs run"},
	{"allow-nested", "", "", "process.allowNested", "let programs make sandboxes of their own"},
	{"user", "", "ACCOUNT", "process.user", "run as another account, which doctor helps to set up"},
	{"open-links", "", "", "desktop.openLinks", "let it open http and https links in your browser"},
	{"paste-images", "", "", "desktop.pasteImages", "let it read an image from your clipboard"},
	{"memory", "", "SIZE", "limits.memory", "limit the memory in use, as in 4G"},
	{"cpus", "", "N", "limits.cpus", "limit processor time to that of N processors"},
	{"pids", "", "N", "limits.pids", "limit the number of processes"},
	{"timeout", "", "DURATION", "limits.time", "end the sandbox after this long, as in 10m"},
}

// bindPolicyFlags adds the flags that choose and change the policy.
func bindPolicyFlags(cmd *cobra.Command, options *sandbox.PolicyOptions) {
	flags := cmd.Flags()
	flags.StringArrayVar(&options.PolicyFiles, "policy", nil, "add a policy `FILE`")
	flags.StringVar(&options.Profile, "profile", "", "use this agent's `PROFILE`, or none, whatever the command's name")
	for _, each := range policyFlags {
		value := &policyFlag{options, config.Flag{Name: "--" + each.name, Key: each.key}, each.argument}
		if flag := flags.VarPF(value, each.name, each.short, each.usage); each.argument == "" {
			flag.NoOptDefVal, value.argument = "true", switchType
		}
	}
	_ = cmd.RegisterFlagCompletionFunc("profile", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return append(profile.Names(), config.NoProfile), cobra.ShellCompDirectiveNoFileComp
	})
}

// switchType is the type for which the help shows no argument.
const switchType = "bool"

// policyFlag keeps every use of these flags in one list, so that the last wins.
type policyFlag struct {
	options  *sandbox.PolicyOptions
	flag     config.Flag
	argument string
}

func (f *policyFlag) Set(value string) error {
	if f.argument == switchType {
		on, err := strconv.ParseBool(value)
		if err != nil {
			return err
		}
		value = strconv.FormatBool(on)
	}
	f.flag.Value = value
	f.options.PolicyFlags = append(f.options.PolicyFlags, f.flag)
	return nil
}

func (f *policyFlag) String() string { return "" }

func (f *policyFlag) Type() string { return f.argument }
