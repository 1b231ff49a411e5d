#!/bin/sh
# Writes paddock's image to stdout, as an archive that `ctr images import`,
# `docker load` and `podman load` take. It needs no registry, engine or root.
#
#   image.sh ROOT.tar PADDOCKD [NAME:TAG] >paddock.tar
#
# ROOT.tar is the root file system that sandboxes get, with bash at least.
set -eu
umask 022

fail() {
	printf 'image.sh: %s\n  fix: %s\n' "$1" "$2" >&2
	exit 1
}

usage='usage: image.sh ROOT.tar PADDOCKD [NAME:TAG] >paddock.tar'
[ $# = 2 ] || [ $# = 3 ] || fail "it takes two or three arguments" "$usage"
[ ! -t 1 ] || fail "the archive would go to the terminal" "$usage"
root=$1 paddockd=$2 name=${3:-localhost/paddock:latest}
case $name in
*[!A-Za-z0-9._/:-]* | *:) fail "\"$name\" is not an image's name" "give one such as localhost/paddock:latest" ;;
esac
case ${name##*/} in
*:*) ;;
*) name=$name:latest ;;
esac

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
gzip -dcf <"$root" >"$work/root.tar" || fail "cannot read $root" "give a tar archive, plain or in gzip"
tar -tf "$work/root.tar" 2>/dev/null | grep -Eq '^(\./|/)?(usr/)?bin/bash$' ||
	fail "$root is not a tar archive with /bin/bash, which E2B's SDK runs" "give a root file system that has bash"

# The two bytes at 18 are an ELF file's machine.
case $(od -An -tx1 -j18 -N2 "$paddockd" | tr -d ' ') in
3e00) architecture=amd64 ;;
b700) architecture=arm64 ;;
*) fail "$paddockd is not a program for Linux on amd64 or arm64" "give bin/paddockd, from \`make build\`" ;;
esac
install -D -m 755 "$paddockd" "$work/own/run/paddock/bin/paddockd"
ln -s paddockd "$work/own/run/paddock/bin/paddock-files"
tar -C "$work/own" -cf "$work/own.tar" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner run

digest() { sha256sum <"$work/$1" | cut -d' ' -f1; }
cat >"$work/config.json" <<END
{"os": "linux", "architecture": "$architecture",
 "config": {"User": "65532:65532", "Entrypoint": ["/run/paddock/bin/paddockd"], "Cmd": ["pod", "keep"],
  "Env": ["PATH=/usr/local/bin:/usr/bin:/bin:/run/paddock/bin"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(digest root.tar)", "sha256:$(digest own.tar)"]}}
END
echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$name\"], \"Layers\": [\"root.tar\", \"own.tar\"]}]" >"$work/manifest.json"
tar -C "$work" -cf - --mtime=@0 --owner=0 --group=0 --numeric-owner manifest.json config.json root.tar own.tar
