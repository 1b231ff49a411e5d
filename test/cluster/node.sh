#!/bin/sh
# The first process of a one-node cluster, in new mount, PID, cgroup, IPC and UTS
# namespaces. The kernel ends all of the cluster with it. It runs in the folder
# that has the keys, and takes the node's and the API service's addresses.
set -eu
address=$1 service=$2 dir=$PWD

mount --make-rprivate /
mount -t proc proc /proc
hostname node

# Kubelet sets these for the whole machine. Here it can set only copies.
for folder in vm kernel fs; do
	mount --bind -o ro /proc/sys/$folder /proc/sys/$folder
done
for name in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
	cat /proc/sys/$name >"sysctl.${name##*/}"
	mount --bind "sysctl.${name##*/}" /proc/sys/$name
done

# Mounted again, each hierarchy shows only the cluster's own subtree.
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
	umount -l /sys/fs/cgroup
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	mkdir /sys/fs/cgroup/init
	echo $$ >/sys/fs/cgroup/init/cgroup.procs
	controllers=$(sed 's/[a-z_]\+/+&/g' /sys/fs/cgroup/cgroup.controllers)
	echo "$controllers" >/sys/fs/cgroup/cgroup.subtree_control
else
	hierarchies=$(grep ' /sys/fs/cgroup/[^ ]* cgroup' /proc/self/mounts)
	umount -l /sys/fs/cgroup
	mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
	echo "$hierarchies" | while read -r _ place type options _; do
		mkdir "$place"
		mount -t "$type" -o "$options" "$type" "$place"
	done
fi

# All of its files are in memory, so how full the machine's disk is means nothing to it.
for folder in /var/lib /var/log; do
	mount -t tmpfs -o mode=755 tmpfs $folder
done
mount --make-rshared /
mkdir -m 777 /var/lib/volume
mkdir cni

# Sandboxes get addresses of their own, by which the rig cuts them off.
cat >cni/rig <<'END'
#!/bin/sh
case ${CNI_ARGS:-} in
*K8S_POD_NAMESPACE=paddock-sandboxes*) subnet=1 ;;
*) subnet=2 ;;
esac
sed "s/SUBNET/$subnet/" | /usr/lib/cni/ptp
END
# A second runtime, which shows by a file which pods it ran.
cat >marked-runc <<END
#!/bin/sh
echo "\$*" >>$dir/marked
exec runc "\$@"
END
chmod +x cni/rig marked-runc
ln -s /usr/lib/cni/* cni/
cat >cni/rig.conflist <<END
{"cniVersion": "1.0.0", "name": "rig", "plugins": [{"type": "rig",
 "ipam": {"type": "host-local", "subnet": "10.244.SUBNET.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs"]
[grpc]
address = "$dir/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/paddock:latest"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "$dir/cni", conf_dir = "$dir/cni"}
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.marked = {runtime_type = "io.containerd.runc.v2", options = {BinaryName = "$dir/marked-runc"}}
END
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$dir/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
tlsCertFile: $dir/cert.pem
tlsPrivateKeyFile: $dir/key.pem
cgroupDriver: cgroupfs
failSwapOn: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
volumePluginDir: /var/lib/kubelet/volume-plugins
resolvConf: ""
enforceNodeAllocatable: []
evictionHard: {memory.available: "0%", nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%", imagefs.inodesFree: "0%"}
imageGCHighThresholdPercent: 100
crashLoopBackOff: {maxContainerRestartPeriod: 1s}
featureGates: {KubeletCrashLoopBackOffMax: true}
END

# start PROGRAM ARGUMENT...: the end of any part is the end of the cluster.
start() { { "$@" >"$1.log" 2>&1 || :; echo "$1 ended" >&2; tail -n 20 "$1.log" >&2; kill -USR1 1; } & }
trap 'exit 1' USR1

# await STAGE LOG COMMAND...: shows the log now and then, for a test that gives up.
await() {
	stage=$1 log=$2 since=$(date +%s)
	shift 2
	until "$@"; do
		sleep 0.3
		if [ $(($(date +%s) - since)) -ge 45 ]; then
			since=$(date +%s)
			tail -n 5 "$log" etcd.log >&2
		fi
	done
	echo "$stage"
}

start etcd --data-dir /var/lib/etcd --unsafe-no-fsync --log-level warn \
	--listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
	--listen-peer-urls http://127.0.0.1:2380 --heartbeat-interval 20 --election-timeout 200
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 --advertise-address "$address" \
	--tls-cert-file cert.pem --tls-private-key-file key.pem --token-auth-file tokens.csv --authorization-mode RBAC \
	--kubelet-preferred-address-types InternalIP \
	--service-account-key-file key.pem --service-account-signing-key-file key.pem --service-account-issuer https://cluster.test \
	--service-cluster-ip-range "${service%.*}.0/24" --enable-priority-and-fairness=false --watch-cache=false --profiling=false
start containerd --config containerd.toml
await "containerd runs" containerd.log test -S containerd.sock
for image in *.image; do
	ctr --address containerd.sock --namespace k8s.io images import "$image" >/dev/null
	rm "$image"
done
echo "images are in"
await "API server listens" kube-apiserver.log curl -s -o /dev/null --max-time 20 --cacert ca.pem "https://$address/livez"
await "API server is ready" kube-apiserver.log curl -sf -o /dev/null --max-time 20 --cacert ca.pem "https://$address/readyz"
start kube-scheduler --kubeconfig admin.conf --leader-elect=false --secure-port 0
start kube-controller-manager --kubeconfig admin.conf --leader-elect=false --secure-port 0 --root-ca-file ca.pem \
	--controllers serviceaccount,root-ca-cert-publisher,deployment,replicaset,persistentvolume-binder,nodelifecycle \
	--node-monitor-grace-period 1h
start kubelet --kubeconfig admin.conf --config kubelet.yaml --node-ip "$address"
wait
