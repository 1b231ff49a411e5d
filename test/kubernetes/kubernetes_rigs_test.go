//go:build rigs && linux

// Package kubernetes tests the real paddockd against a real cluster, with only the
// rights that the shipped manifests give it.
package kubernetes

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"paddock/test/cluster"
	"paddock/test/rig"
	"paddock/test/served"
)

func TestMain(m *testing.M) { rig.Main(m) }

// TestKubernetesDriver shares one cluster, which takes long to start. A namespace
// has one server at a time, so the parts take turns.
func TestKubernetesDriver(t *testing.T) {
	m := rig.New(t)
	c := cluster.Start(t, m)
	for _, part := range []struct {
		name string
		run  func(site)
	}{
		{"the unmodified SDK", testSDK},
		{"pods and templates", testPods},
		{"isolation", testIsolation},
		{"refusals at the start", testRefusals},
		{"a restart after kill", testRestart},
		{"the shipped deployment", testDeployment},
	} {
		t.Run(part.name, func(t *testing.T) {
			here := site{t, m.For(t), c.For(t), m.Path("~/" + part.name)}
			t.Cleanup(here.reset)
			part.run(here)
		})
	}
}

// site is the cluster as one part of the test has it.
type site struct {
	*testing.T
	m     *rig.Machine
	c     *cluster.Cluster
	state string
}

func (t site) reset() {
	if t.Failed() {
		t.Log(t.c.Kubectl("get", "events", "-A", "--field-selector=type=Warning").Stdout, t.c.Kubectl("get", "pods", "-A").Stdout)
	}
	t.c.Isolate(true)
	t.c.Kubectl("delete", "pods", "--all", "-n", cluster.Namespace, "--wait=false").OK()
}

func (t site) flags(more ...string) []string {
	return t.c.Flags(append([]string{"--state", t.state}, more...)...)
}

func (t site) serve(flags ...string) *served.Server {
	t.Helper()
	s := served.Start(t, t.m, t.flags(flags...)...)
	t.Cleanup(func() {
		if s.Running() {
			s.Signal(syscall.SIGTERM)
			s.Wait().OK()
		}
		if t.Failed() {
			t.Log(s.Stderr())
		}
	})
	return s
}

// refuses wants the server not to start.
func (t site) refuses(flags ...string) rig.Result {
	t.Helper()
	return t.m.Exec(append([]string{served.Binary(t), "serve", "--listen", "127.0.0.1:0"}, t.flags(flags...)...)...).Exits(125)
}

func (t site) want(got served.Answer, status int, text string) {
	t.Helper()
	if got.Status != status || !strings.Contains(got.Body, text) {
		t.Errorf("got %d %.300q, want %d with %q", got.Status, got.Body, status, text)
	}
}

// box is a sandbox whose checks fail the test.
type box struct {
	*served.Sandbox
	t site
}

func (t site) create(s *served.Server, template string) box {
	t.Helper()
	b, err := s.Create(fmt.Sprintf(`{"templateID": %q, "timeout": 3600}`, template))
	if err != nil {
		t.Fatal(err)
	}
	return box{b, t}
}

func (b box) prints(line, want string) {
	b.t.Helper()
	if got, err := b.Run(line); err != nil || strings.TrimSpace(got) != want {
		b.t.Fatalf("%s: got %q, %v; want %q", line, got, err, want)
	}
}

// comesBack is prints for a sandbox whose processes are being ended.
func (b box) comesBack(line, want string) {
	b.t.Helper()
	rig.Eventually(b.t, line+" prints "+want, func() bool {
		got, err := b.Run(line)
		return err == nil && strings.TrimSpace(got) == want
	})
}

func (b box) fails(line, reason string) {
	b.t.Helper()
	if got, err := b.Run(line); err == nil || !strings.Contains(got+err.Error(), reason) {
		b.t.Fatalf("%s: got %q, %v; want a failure with %q", line, got, err, reason)
	}
}

func (b box) pod() string {
	b.t.Helper()
	pods := b.t.c.Pods("paddock/sandbox=" + b.ID)
	if len(pods) != 1 {
		b.t.Fatalf("the sandbox has the pods %v", pods)
	}
	return pods[0]
}

// linger leaves a process, and returns a way to tell whether it still runs.
func (b box) linger() (runs func() bool) {
	b.t.Helper()
	b.prints(`(exec -a "idle-$E2B_SANDBOX_ID" sleep 600) &>/dev/null &`, "")
	runs = func() bool { return len(rig.Pids("idle-"+b.ID)) > 0 }
	rig.Eventually(b.t, "the process runs", runs)
	return runs
}

func (b box) awaitEnd() {
	b.t.Helper()
	rig.Eventually(b.t, "the sandbox is reported as ended", func() bool { return b.API("GET", "", "").Status == http.StatusNotFound })
}

func testSDK(t site) {
	t.m.UseRigs("node")
	t.m.World.HTTPS("api.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "got ", r.Header.Get("X-Added")) }))
	s := t.serve()
	var runs []*rig.Process
	for i, version := range []string{"2.62.1", "2.45.0"} {
		// Each has a team of its own, and so lists only its own sandboxes.
		key := t.m.Exec(served.Binary(t), "key", "add", fmt.Sprint("team", i), "--state", t.state).OK().Out()
		t.m.Symlink(filepath.Join(rig.Tools(), "npm/lib/node_modules/e2b-"+version), version+"/node_modules/e2b")
		t.m.Copy("../server/testdata/sdk.cjs", version+"/sdk.cjs")
		runs = append(runs, t.m.In(version).With("E2B_API_URL="+s.URL, "E2B_SANDBOX_URL="+s.URL, "E2B_API_KEY="+key).
			Start("node", "--test-reporter=tap", "sdk.cjs"))
	}
	for _, run := range runs {
		for run.ExpectMatch(`(?m)^(ok|not ok|# pass) `)[1] != "# pass" {
			continue // each test has the rig's patience to itself
		}
		run.Wait().OK().Matches(`# pass [1-9]\d\n`)
	}
	s.Signal(syscall.SIGTERM)
	s.Wait().OK()
	t.c.Await("no pod is left, warm or not", "", "get", "pods", "-n", cluster.Namespace, "-o", "name")
}

func testPods(t site) {
	const token = "made-up-token-0123456789"
	api := t.m.World.HTTPS("secret.test", rig.Text("hello"))
	t.m.World.Point("corp.test", "10.9.8.7")
	t.m.World.HTTPS("corp.test", rig.Text("corp"))
	t.m.Write("~/token", token)
	t.m.Write("~/templates/other.json", `{"boundary": "gvisor", "image": "`+cluster.PlainImage+`", "limits": {"memory": "200M", "pids": 40, "cpus": 0.5},
		"secrets": {"TOKEN": {"from": "file:~/token", "hosts": ["secret.test"]}}}`)
	t.c.Apply(`{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "second"}, "handler": "` + cluster.Runtime + `"}`)
	s := t.serve("--templates", t.m.Path("~/templates"), "--runtime-class", "gvisor=second", "--disk", "4M", "--pool", "1")
	warm := []string{s.ExpectMatch(`"msg":"warm".*"pod":"(.*)"`)[1], s.ExpectMatch(`"msg":"warm".*"pod":"(.*)"`)[1]}
	base, other := t.create(s, "base"), t.create(s, "other")
	if !slices.Contains(warm, base.pod()) || !slices.Contains(warm, other.pod()) {
		t.Errorf("the sandboxes did not get the warm pods %v", warm)
	}
	s.Expect(`"msg":"warm"`)

	// The namespace admits only restricted pods.
	t.c.Kubectl("run", "loose", "-n", cluster.Namespace, "--image", cluster.Image, "--dry-run=server").Fails().Says("violates PodSecurity")
	for _, b := range []box{base, other} {
		b.prints(`echo $(id -un) $PWD $(grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/1/status); test -O ~`,
			"user /home/user CapBnd: 0000000000000000 NoNewPrivs: 1 Seccomp: 2")
		b.prints(`grep -c serviceaccount /proc/mounts; env | grep -c -e KUBERNETES -e `+served.Key+`; ls -A ~; echo mine >file`, "0\n0")
		b.fails(`touch /run/paddock/bin/planted`, "Read-only")
	}
	t.want(other.Envd("GET", "/files?path=file", "", nil), 200, "mine")
	base.prints(`echo $PLAIN`, "")
	other.prints(`echo $PLAIN`, "yes")
	for b, marked := range map[box]bool{base: false, other: true} {
		id := t.c.Kubectl("get", "pod", "-n", cluster.Namespace, b.pod(), "-o", "jsonpath={.status.containerStatuses[0].containerID}").OK().Out()
		if strings.Contains(t.m.Read(cluster.Marks), strings.TrimPrefix(id, "containerd://")) != marked {
			t.Errorf("the second runtime ran %s: %v", id, !marked)
		}
	}
	t.c.Kubectl("get", "pod", "-n", cluster.Namespace, other.pod(), "-o", "jsonpath={.spec.containers[0].resources.limits}").
		OK().Is(`{"cpu":"500m","memory":"200Mi"}`)

	other.prints(`test $TOKEN != `+token+` && curl -sS -H "Authorization: Bearer $TOKEN" https://secret.test`, "hello")
	if got := api.Requests()[0].Header.Get("Authorization"); got != "Bearer "+token {
		t.Errorf("the host got %q", got)
	}
	t.m.Outside("curl -sS https://corp.test").OK()
	base.fails("curl -sS https://corp.test", "exit status")

	t.m.Write("~/sent/file", "sent\n")
	client := t.m.In("~/sent").With("PADDOCK_SERVER="+s.URL, "PADDOCK_API_KEY="+served.Key)
	client.Exec("paddock", "run", "--boundary", "remote", "--", "sh", "-c", "cat file; echo changed >file").OK().Is("sent")
	client.Exec("paddock", "diff").OK().Prints("+changed")

	other.prints(`test $(ulimit -u) -lt 80`, "")
	if _, err := other.Run(`head -c 400M /dev/zero | tail -c 400M >/dev/null`); err == nil {
		t.Error("a command took twice its memory limit")
	}
	base.prints(`head -c 400M /dev/zero | tail -c 400M >/dev/null`, "")
	other.comesBack("cat file", "mine")
	base.fails(`for i in 1 2 3; do head -c 2M /dev/zero >/tmp/$i; done; sleep 600`, "disk limit")
	base.prints("cat file", "mine")

	// The container ends and is made again, and the pod keeps its files.
	runs := other.linger()
	t.c.Kubectl("exec", "-n", cluster.Namespace, other.pod(), "--", "bash", "-c", "kill 1")
	rig.Eventually(t, "the process ends", func() bool { return !runs() })
	other.comesBack("cat file", "mine")

	t.want(base.API("POST", "/pause", `{"memory": false}`), 204, "")
	t.c.Kubectl("delete", "pod", "-n", cluster.Namespace, "--wait=false", base.pod(), other.pod()).OK()
	base.awaitEnd()
	other.awaitEnd()
}

func testIsolation(t site) {
	direct := t.m.ServeTCP("tcp", rig.MachineAddress+":0", rig.Greet("direct\n"))
	probe := []string{"--probe", fmt.Sprintf("%s:%d", rig.MachineAddress, direct.Port), "--pool", "1"}
	// A plugin may drop packets as well as reject them.
	s := t.serve(append(probe, "--probe", fmt.Sprintf("%s:%d", rig.MachineAddress, cluster.SilentPort))...)
	b := t.create(s, "base")
	connect := fmt.Sprintf("cat </dev/tcp/%s/%d", rig.MachineAddress, direct.Port)
	b.fails("echo kept >file; "+connect, "refused")
	if direct.Connections() > 0 {
		t.Errorf("an isolated pod made %d connections", direct.Connections())
	}

	runs := b.linger()
	t.c.Isolate(false)
	rig.Eventually(t, "the exposed sandbox's processes end", func() bool { return !runs() })
	t.want(s.API("POST", "/sandboxes", "{}"), 500, "")
	s.Expect("directly")
	s.Signal(syscall.SIGTERM)
	s.Wait().OK()
	t.c.Kubectl("exec", "-n", cluster.Namespace, b.pod(), "--", "bash", "-c", connect).OK().Is("direct")
	t.refuses(probe...).Says("refusing to serve", "a pod reaches "+probe[1]+" directly", "network plugin")
	t.refuses().Says("refusing to serve", "directly")

	t.c.Isolate(true)
	*s = *t.serve("--pool", "0")
	b.prints("cat file", "kept")
	runs = b.linger()
	t.c.Apply(`{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "loose", "namespace": "` + cluster.Namespace + `"},
		"spec": {"podSelector": {}, "policyTypes": ["Egress"], "egress": [{}]}}`)
	rig.Eventually(t, "the processes end under a policy that allows", func() bool { return !runs() })
	s.Expect("the NetworkPolicy loose")
	t.c.Kubectl("delete", "networkpolicy", "-n", cluster.Namespace, "loose").OK()
	b.comesBack("cat file", "kept")
	if pods := t.c.Pods("paddock/owner"); len(pods) != 1 {
		t.Errorf("the refusals left pods: %v", pods)
	}
}

func testRefusals(t site) {
	t.refuses("--runtime-class", "absent").Says(`RuntimeClass "absent" not found`)
	t.refuses("--image", "Not A Name").Says("cannot run the image")
	t.refuses("--image", cluster.PlainImage).Says("image.sh")
	t.refuses("--namespace", "default").Says("use --namespace " + cluster.Namespace)
	t.refuses("--namespace", "default", "--state", t.state+"2").Says("cannot list pods", "forbidden", "sandboxes.yaml")
	t.m.Exec(served.Binary(t), "serve", "--state", t.state).Exits(125).Says("are in a cluster")
	t.m.Exec(served.Binary(t), "pod", "sweep").Exits(125).Says("in its own pods")
	t.c.Kubectl("delete", "networkpolicy", "-n", cluster.Namespace, "deny-all").OK()
	defer t.c.Apply(cluster.Shipped(t, "sandboxes.yaml"))
	t.refuses().Says("no NetworkPolicy denies all")
	if pods := t.c.Pods("paddock/owner"); len(pods) > 0 {
		t.Errorf("the refusals left pods: %v", pods)
	}

	for right, answer := range map[string]string{
		"create pods -n " + cluster.Namespace: "yes", "create pods -n paddock": "no", "list nodes": "no",
		"get secrets -n " + cluster.Namespace: "no", "delete networkpolicies -n " + cluster.Namespace: "no",
	} {
		t.c.Kubectl(strings.Fields("auth can-i --as system:serviceaccount:paddock:paddockd " + right)...).Is(answer)
	}
}

func testRestart(t site) {
	s := t.serve("--pool", "1")
	running, paused, doomed, lost := t.create(s, "base"), t.create(s, "base"), t.create(s, "base"), t.create(s, "base")
	var processes []func() bool
	for _, b := range []box{running, paused} {
		b.prints(`echo home >file; echo tmp >/tmp/file`, "")
		processes = append(processes, b.linger())
	}
	kept, lostPod := []string{running.pod(), paused.pod()}, lost.pod()
	rig.Eventually(t, "there is a warm pod", func() bool { return len(t.c.Pods("!paddock/sandbox")) > 0 })
	orphan := t.c.Pods("!paddock/sandbox")[0]
	t.want(paused.API("POST", "/pause", ""), 204, "")
	t.want(doomed.API("POST", "/timeout", `{"timeout": 1}`), 204, "")
	s.Signal(syscall.SIGKILL)
	s.Wait()
	rig.Eventually(t, "no process is left", func() bool { return !processes[0]() && !processes[1]() })
	// As if the server had died between a claim and its record.
	t.c.Kubectl("label", "pod", "-n", cluster.Namespace, orphan, "paddock/sandbox=unrecorded").OK()
	t.c.Kubectl("delete", "pod", "-n", cluster.Namespace, "--wait=false", lostPod).OK()
	t.refuses("--state", t.state+"2").Says("a server with another state")

	// A cluster with no room for one more pod does not keep the server from those that it has.
	t.c.Kubectl("cordon", "node").OK()
	defer t.c.Kubectl("uncordon", "node")
	*s = *t.serve("--pool", "0")
	t.want(lost.API("GET", "", ""), 404, "")
	running.prints("cat file /tmp/file", "home\ntmp")
	t.want(paused.Envd("GET", "/health", "", nil), 502, "")
	t.want(paused.API("POST", "/connect", ""), 201, paused.Token)
	paused.prints("cat file /tmp/file", "home\ntmp")
	doomed.awaitEnd()
	slices.Sort(kept)
	t.c.Await("nothing is orphaned", strings.Join(kept, " "), "get", "pods", "-n", cluster.Namespace, "-o", "jsonpath={.items[*].metadata.name}")
}

func testDeployment(t site) {
	t.c.Apply(`{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "state"}, "spec": {"capacity": {"storage": "1Gi"},
		"accessModes": ["ReadWriteOnce"], "hostPath": {"path": "` + cluster.Volume + `"}}}`)
	t.c.Kubectl("create", "secret", "generic", "-n", "paddock", "paddockd", "--from-literal=key="+served.Key).OK()
	t.c.Apply(cluster.Shipped(t, "server.yaml"))
	defer func() {
		if t.Failed() {
			t.Log(t.c.Kubectl("logs", "-n", "paddock", "deployment/paddockd"))
		}
	}()
	t.c.Await("the server is ready", "1", "get", "deployment", "-n", "paddock", "paddockd", "-o", "jsonpath={.status.readyReplicas}")
	address := t.c.Kubectl("get", "pods", "-n", "paddock", "-o", "jsonpath={.items[0].status.podIP}").OK().Out()
	b := t.create(&served.Server{URL: "http://" + address + ":7420", Client: t.m.Client()}, "base")
	b.prints("echo from a pod", "from a pod")
}
