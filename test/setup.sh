#!/bin/sh
# Installs what a group of checks needs, and does nothing when it is there.
#
#   test/setup.sh test    Debian packages for `make test`
#   test/setup.sh rigs    also the heavy real parts, for `make test-rigs`
#   test/setup.sh lint    golangci-lint
#   test/setup.sh bench   bubblewrap and srt, to compare with
#   test/setup.sh package nfpm
#   test/setup.sh where   prints the folder that holds the tools
#
# Tools that Debian lacks go to $PADDOCK_TOOLS. Tests run as another user, so
# everything there is readable by all, and programs in a home do not count.
set -eu
umask 022

LINT=golangci-lint=2.12.2
NFPM=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
NODE='nodejs=24'
GH=gh=2.102.0
SRT=@anthropic-ai/sandbox-runtime@0.0.84
AGENTS="@earendil-works/pi-coding-agent@1.10.0 opencode-ai@1.19.5
@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3
@google/gemini-cli@0.72.0 @github/copilot@1.0.102"
GOOSE_VERSION=1.52.0
TYPESCRIPT=typescript@5.9.3
E2B="e2b-2.62.1@npm:e2b@2.62.1 e2b-2.45.0@npm:e2b@2.45.0"
KUBERNETES="kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd"
BUN=bun@1.5.0
HUSKY=husky@9.1.7
SERVERS="verdaccio@6.10.4 @modelcontextprotocol/sdk@1.32.3"

if [ "$(id -u)" = 0 ]; then
	tools=${PADDOCK_TOOLS:-/var/cache/paddock-tools}
	as_root=
else
	tools=${PADDOCK_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/paddock-tools}
	as_root=sudo
fi

fail() {
	printf 'setup: %s\n  fix: %s\n' "$1" "$2" >&2
	exit 1
}

# has PATTERN: a system folder holds that program, or that absolute path exists.
has() {
	case $1 in
	/*) set -- $1 ;;
	*) set -- "/usr/bin/$1" "/usr/sbin/$1" "/usr/local/bin/$1" "/bin/$1" "/sbin/$1" ;;
	esac
	for path; do
		if [ -e "$path" ]; then return 0; fi
	done
	return 1
}

# debian PACKAGE[:PROGRAM]...: installs each package whose program is missing.
debian() {
	missing=
	for entry; do
		has "${entry#*:}" || missing="$missing ${entry%%:*}"
	done
	[ -n "$missing" ] || return 0
	has apt-get || fail "these are missing:$missing" "install them with this system's package manager"
	[ -z "$as_root" ] || has sudo || fail "these are missing:$missing" "as root, run: apt-get install$missing"
	echo "setup: installing$missing" >&2
	apt="$as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600"
	# One broken source must not stop an install that the others can serve.
	$apt update >&2 || echo "setup: going on with the package lists at hand" >&2
	$apt install -y --no-install-recommends $missing >/dev/null
}

# wanted WORD...: prints the words that are not yet recorded as installed.
wanted() {
	for word; do
		grep -qxF -- "$word" "$tools/installed" 2>/dev/null || printf '%s ' "$word"
	done
}

# exclusively COMMAND...: two set-ups at once would corrupt a prefix.
exclusively() {
	mkdir -p "$tools"
	(
		flock 9
		"$@"
	) 9>"$tools/lock"
}

conda_install() {
	verb=create
	[ ! -d "$tools/conda/conda-meta" ] || verb=install
	micromamba "$verb" --quiet --yes --root-prefix "$tools/mamba" --prefix "$tools/conda" \
		--override-channels --channel conda-forge "$@" >&2
	chmod -R a+rX "$tools/conda"
	printf '%s\n' "$@" >>"$tools/installed"
}

conda() {
	specs=$(wanted "$@")
	[ -n "$specs" ] || return 0
	command -v micromamba >/dev/null ||
		fail "micromamba is needed to install ${specs% } from conda-forge" "install micromamba and put it on PATH"
	echo "setup: installing $specs" >&2
	exclusively conda_install $specs
}

npm_install() {
	PATH="$tools/conda/bin:$PATH" npm install --global --prefix "$tools/npm" \
		--no-audit --no-fund --no-update-notifier --loglevel=error "$@" >&2
	chmod -R a+rX "$tools/npm"
	printf '%s\n' "$@" >>"$tools/installed"
}

npm_packages() {
	specs=$(wanted "$@")
	[ -n "$specs" ] || return 0
	echo "setup: installing $specs" >&2
	exclusively npm_install $specs
}

# nfpm has some hundred modules, which would otherwise be in paddock's go.mod.
nfpm_install() {
	echo "setup: installing $NFPM" >&2
	GOBIN="$tools/go" CGO_ENABLED=0 go install "$NFPM"
	echo "$NFPM" >>"$tools/installed"
}

for_package() {
	[ -z "$(wanted "$NFPM")" ] || exclusively nfpm_install
}

for_test() {
	debian git curl bubblewrap:bwrap zsh fish iproute2:ip util-linux:setpriv procps:ps \
		openssh-client:ssh openssh-server:sshd openssl python3 nodejs:node npm ruby \
		default-jdk-headless:javac socat netcat-openbsd:nc jq ripgrep:rg strace tmux \
		systemd:systemd-analyze make gcc libc6-dev:/usr/include/stdio.h ncurses-bin:tput \
		ca-certificates:/etc/ssl/certs/ca-certificates.crt
}

for_bench() {
	for_kubernetes
	for_kernels
	debian gcc libc6-dev:/usr/include/stdio.h
	for_engines
	debian git curl bubblewrap:bwrap iproute2:ip util-linux:setpriv socat ripgrep:rg
	conda "$NODE"
	npm_packages "$SRT"
}

# The rigs start engines of their own, so the packages' services must not run.
for_engines() {
	if has dockerd && has podman && has runc && has newuidmap && has rootlesskit; then return 0; fi
	guard=/usr/sbin/policy-rc.d
	if [ ! -e $guard ]; then
		printf '#!/bin/sh\nexit 101\n' | $as_root install -m 755 /dev/stdin $guard
		trap '$as_root rm -f $guard' EXIT
	fi
	debian docker.io:dockerd podman runc uidmap:newuidmap rootlesskit
}

# The guest's kernel is only unpacked: installing it would change how this machine boots.
kernel_install() {
	package=$(apt-cache depends "linux-image-cloud-$(dpkg --print-architecture)" | sed -n 's/.*Depends: //p')
	echo "setup: unpacking $package" >&2
	work=$(mktemp -d "$tools/kernel.XXXXXX")
	chmod 755 "$work"
	(cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package" && dpkg-deb -x ./*.deb root)
	mv -T "$work/root" "$tools/kernel"
	rm -r "$work"
}

for_kernels() {
	debian runsc "qemu-system-$(uname -m | sed 's/x86_64/x86/; s/aarch64/arm/'):qemu-system-$(uname -m)"
	has /usr/lib/qemu/virtiofsd || debian virtiofsd:/usr/libexec/virtiofsd
	[ -d "$tools/kernel" ] || exclusively kernel_install
}

# A prefix of its own keeps the cluster's programs off the tests' PATH.
kubernetes_install() {
	micromamba create --quiet --yes --root-prefix "$tools/mamba" --prefix "$tools/kubernetes" \
		--override-channels --channel conda-forge "$@" >&2
	chmod -R a+rX "$tools/kubernetes"
	printf '%s\n' "$@" >>"$tools/installed"
}

for_kubernetes() {
	for_engines
	debian containerd containernetworking-plugins:/usr/lib/cni/ptp curl iproute2:ip python3:/usr/bin/python3
	[ -n "$(wanted $KUBERNETES)" ] || return 0
	command -v micromamba >/dev/null ||
		fail "micromamba is needed to install $KUBERNETES from conda-forge" "install micromamba and put it on PATH"
	echo "setup: installing $KUBERNETES" >&2
	exclusively kubernetes_install $KUBERNETES
}

for_rigs() {
	for_test
	for_kernels
	for_package
	for_engines
	for_kubernetes
	conda "$NODE" "$GH" vault uv 'python>=3.13' rust
	goose=goose-binary-linux-$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/')
	npm_packages "$SRT" $AGENTS "@aaif/$goose@$GOOSE_VERSION" "$BUN" "$HUSKY" "$TYPESCRIPT" $E2B
	[ -e "$tools/npm/bin/goose" ] || ln -s "$goose" "$tools/npm/bin/goose"
	npm_packages $SERVERS
	debian sudo passwd:useradd mount
	debian maven:mvn libsecret-tools:secret-tool
	debian gnupg:gpg-agent chromium 'postgresql:/usr/lib/postgresql/*/bin/postgres' rpm zstd man-db:man \
		apparmor:apparmor_parser dbus-daemon gnome-keyring:gnome-keyring-daemon
}

[ $# -gt 0 ] || fail "no group was named" "usage: test/setup.sh test|rigs|lint|bench|package|where"
for group; do
	case $group in
	test) for_test ;;
	rigs) for_rigs ;;
	engines) for_engines ;;
	kernels) for_kernels ;;
	kubernetes) for_kubernetes ;;
	bench) for_bench ;;
	package) for_package ;;
	lint) conda "$LINT" ;;
	where) echo "$tools" ;;
	*) fail "there is no group \"$group\"" "usage: test/setup.sh test|rigs|lint|bench|package|where" ;;
	esac
done
