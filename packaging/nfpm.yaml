# The packaging program fills in the variables; see `make package`.
name: paddock
arch: ${ARCH}
version: ${VERSION}
section: devel
priority: optional
maintainer: The paddock maintainers
license: Apache-2.0
description: |
  Sandbox for AI coding agents
  Paddock bounds what a command can read, write, run and reach, and which
  credentials it holds. It needs no daemon, root or image.
archlinux:
  packager: The paddock maintainers
rpm:
  buildhost: localhost

contents:
  - {src: "${TREE}/bin/paddock", dst: /usr/bin/paddock, expand: true}
  - {src: "${TREE}/bin/paddockd", dst: /usr/bin/paddockd, expand: true}
  - {src: "${TREE}/share/paddock", dst: /usr/share/paddock, type: tree, expand: true}
  - {src: "${TREE}/share/doc/paddock", dst: /usr/share/doc/paddock, type: tree, expand: true}
  - {src: "${TREE}/share/man/man1/*", dst: /usr/share/man/man1/, expand: true}
  - {src: "${TREE}/share/bash-completion/completions/paddock", dst: /usr/share/bash-completion/completions/paddock, expand: true}
  - {src: "${TREE}/share/fish/vendor_completions.d/paddock.fish", dst: /usr/share/fish/vendor_completions.d/paddock.fish, expand: true}
  # Debian's zsh looks in a folder of its own.
  - {src: "${TREE}/share/zsh/site-functions/_paddock", dst: /usr/share/zsh/vendor-completions/_paddock, packager: deb, expand: true}
  - {src: "${TREE}/share/zsh/site-functions/_paddock", dst: /usr/share/zsh/site-functions/_paddock, packager: rpm, expand: true}
  - {src: "${TREE}/share/zsh/site-functions/_paddock", dst: /usr/share/zsh/site-functions/_paddock, packager: archlinux, expand: true}

scripts:
  postinstall: packaging/postinstall.sh
  postremove: packaging/postremove.sh
