#!/bin/sh
# Makes the cluster's images in this folder, from the given paddockd and a few of
# this machine's programs.
set -eu

python=$(readlink -f /usr/bin/python3)
library=/usr/lib/${python##*/}
programs=$(for name in bash sh cat chmod curl cut env grep head id ls mkdir mv rm sleep stty tail tee touch yes; do echo /usr/bin/$name; done)
mkdir -p root/etc root/usr/bin root/usr/lib root/usr/lib64
ln -s usr/bin usr/lib usr/lib64 root
tar -ch $programs /usr/bin/python3 /etc/ssl/certs/ca-certificates.crt 2>/dev/null | tar -x -C root
tar -c --exclude=test --exclude='config-*' --exclude=__pycache__ "$library" 2>/dev/null | tar -x -C root
cp -L --parents $(ldd $programs "$python" | grep -o '[[:space:]]/[^ ]*' | sort -u) root
tar -cf root.tar -C root .
sh image.sh root.tar "$1" >paddock.image

layer=$(sha256sum <root.tar | cut -d' ' -f1)
cat >config.json <<END
{"os": "linux", "architecture": "$(dpkg --print-architecture)", "config": {"Env": ["PATH=/usr/bin", "PLAIN=yes"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$layer"]}}
END
echo '[{"Config": "config.json", "RepoTags": ["localhost/plain:latest"], "Layers": ["root.tar"]}]' >manifest.json
tar -cf plain.image manifest.json config.json root.tar
rm -r root root.tar
