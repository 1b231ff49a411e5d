package gitconfig

import (
	"slices"

	"paddock/internal/gitrepo"
	"paddock/internal/plan"
)

// SSHSigner is ssh-keygen, with the remedy where it cannot sign.
const SSHSigner = Dir + "/ssh-keygen"

// These stand where git would fail for want of a login or a key, and say what to
// run. They speak on git's own stderr, which is all that an agent's model sees.
const (
	nameCommand = `#!/bin/sh
advise() {
	case $2 in
	github.com | gitlab.com | gitea.com) service=${2%.com} ;;
	*github*) service="github$3" ;;
	*gitlab*) service="gitlab$3" ;;
	*gitea* | codeberg.org) service="gitea$3" ;;
	*) service="github$3 (or gitlab, or gitea)" ;;
	esac
	printf 'paddock: %s. Run outside, then start again: paddock connect %s\n' "$1" "$service" >&2
}
`
	// askPass is asked only once every credential helper has passed.
	askPass = nameCommand + `host=${1#*://}; host=${host%\'*}; host=${host%%/*}; host=${host##*@}
advise "this sandbox has no login for $host" "$host" " --host $host"
exit 1
`
	// sshCommand's last two arguments are the host and git's command.
	sshCommand = nameCommand + `ssh "$@" && exit
code=$?
for word; do host=$last; last=$word; done
host=${host##*@}
case $host in *.*) flag=" --host $host" ;; esac
[ $code != 255 ] || advise "if ssh lacked a key or did not know $host, this project is not connected to it" "$host" "$flag"
exit $code
`
	// signer runs the program that it is named for. Before 2.41 git drops gpg's stderr.
	signer = `#!/bin/sh
program=${0##*/}
"$program" "$@" && exit
code=$?
case " $* " in *" -Y sign "* | *" -bsau "*)
	text='paddock: this sandbox cannot sign. Run outside, then start again: paddock connect signing (or add --off for unsigned commits)'
	echo "$text" >&2
	if [ "$program" != ssh-keygen ] && [ ! -f /proc/$PPID/fd/2 ]; then echo "$text" 2>/dev/null >>/proc/$PPID/fd/2; fi
esac
exit $code
`
)

// Guide makes a fetch, a push or a signed commit that lacks a credential name its
// remedy. Local is the repository's own configuration, and signs is set if SSHSigner
// is needed whatever that says. The user's settings win.
func (s *Settings) Guide(local gitrepo.Config, signs bool) {
	program := func(name, script string) string {
		s.files = append(s.files, plan.Step{Op: plan.File, Target: Dir + "/" + name, Data: []byte(script), Mode: 0o755})
		return Dir + "/" + name
	}
	first := gitrepo.Config{{Section: "core", Name: "askpass", Value: program("askpass", askPass)}}
	if !s.signs {
		first = append(first, gitrepo.Entry{Section: "core", Name: "sshcommand", Value: program("ssh", sshCommand)})
	}
	if signs || s.wantsSigning || slices.ContainsFunc(local, asksToSign) {
		first = append(first,
			gitrepo.Entry{Section: "gpg", Name: "program", Value: program("gpg", signer)},
			gitrepo.Entry{Section: "gpg", Subsection: "x509", Name: "program", Value: program("gpgsm", signer)},
			gitrepo.Entry{Section: "gpg", Subsection: "ssh", Name: "program", Value: program("ssh-keygen", signer)})
	}
	s.global = append(first, s.global...)
}

// Override adds settings that win over the user's.
func (s *Settings) Override(entries gitrepo.Config) { s.global = append(s.global, entries...) }

func asksToSign(e gitrepo.Entry) bool {
	return (e.Name == "gpgsign" || e.Name == "forcesignannotated") && e.True() || e.Name == "signingkey"
}
