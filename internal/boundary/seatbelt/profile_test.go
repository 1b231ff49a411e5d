package seatbelt

import (
	"flag"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"paddock/internal/boundary/inplace"
	"paddock/internal/plan"
	"paddock/internal/policy"
	"paddock/internal/userenv"
	"paddock/test/sbpl"
)

var update = flag.Bool("update", false, "rewrite the golden profiles")

func TestMain(m *testing.M) {
	if os.Getenv("RAPID_SEED") == "" {
		_ = flag.Set("rapid.seed", "1")
	}
	os.Exit(m.Run())
}

const home, project, space = "/Users/dev", "/Users/dev/p", "/Users/dev/.local/state/paddock/places/1"

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

// mac describes a Mac with Homebrew and Xcode, which has these files and the folders above them.
func mac(files ...string) *plan.Facts {
	f := &plan.Facts{
		User:    userenv.Env{Home: home, Dir: project, UID: 501, Vars: []string{"HOME=" + home}},
		Project: project, Features: plan.Features{Seatbelt: true}, Nodes: map[string]plan.Node{}, Globs: map[string]plan.Matches{},
	}
	for _, file := range append([]string{
		project + "/README", home + "/.ssh/id", home + "/Library/Keychains/login", space + "/lock", "/usr/bin/git", "/bin/sh",
		"/System/Library/dyld/cache", "/Library/Developer/CommandLineTools/x", "/opt/homebrew/bin/node", "/opt/homebrew/var/db",
	}, files...) {
		for kind := plan.Regular; file != "/"; kind, file = plan.Folder, path.Dir(file) {
			f.Nodes[file] = plan.Node{Path: file, Name: file, Kind: max(kind, f.Nodes[file].Kind)}
		}
	}
	for _, name := range []string{"/etc", "/tmp", "/var/tmp", "/var/select", "/var/db/timezone"} {
		top := "/" + strings.Split(name, "/")[1]
		f.Nodes[name] = plan.Node{Path: "/private" + name, Name: "/private" + name, Kind: plan.Folder, Via: []plan.Hop{{Path: top, Text: "private" + top}}}
	}
	const xcode = "/Applications/Xcode_26.app/Contents"
	f.Nodes["/var/db/xcode_select_link/.."] = plan.Node{Path: xcode, Name: xcode, Kind: plan.Folder}
	return f
}

func named(paths ...string) (rules []policy.PathRule) {
	for _, file := range paths {
		rules = append(rules, policy.LiteralPath(file, policy.Origin{Layer: policy.LayerUser, File: "test"}))
	}
	return rules
}

// globbed returns a rule for a glob below dir, and tells the facts what it matches.
func globbed(f *plan.Facts, dir, glob string) []policy.PathRule {
	rule := named(dir)[0]
	rule.Path, rule.Glob = strings.ReplaceAll(policy.QuotePath(dir), `\$`, "$")+"/"+glob, true
	var found plan.Matches
	for _, file := range slices.Sorted(maps.Keys(f.Nodes)) {
		if doublestar.MatchUnvalidated(rule.Path, file) {
			found.Nodes = append(found.Nodes, f.Nodes[file])
		}
	}
	f.Globs[rule.Path] = found
	return []policy.PathRule{rule}
}

// ownRows stand for what inplace makes of home and /tmp.
var ownRows = []*inplace.Mount{
	{Op: plan.Scratch, Target: "/", Host: space + "/root", ReadOnly: true, Own: true},
	{Op: plan.Scratch, Target: "/private/tmp", Host: space + "/root/private/tmp", Own: true},
	{Op: plan.Scratch, Target: home, Host: space + "/root" + home, Own: true},
	{Op: plan.File, Target: home + "/.gitconfig", Host: space + "/root" + home + "/.gitconfig", ReadOnly: true, Own: true},
}

func generate(t fataler, p *policy.Policy, f *plan.Facts, extras plan.Extras, ports Ports) (*plan.Plan, Profile, *sbpl.Profile) {
	t.Helper()
	made, err := plan.Make(p, f, extras)
	if err != nil {
		t.Fatalf("%v", err)
	}
	ports.Gateway = 50000
	profile := NewRules(made, ownRows, space, ports).Profile()
	parsed, err := sbpl.Parse(profile.Text, profile.Params)
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, profile.Text)
	}
	for line := range strings.Lines(profile.Text) {
		if !strings.HasPrefix(line, ";") && strings.Contains(line, "/") {
			t.Fatalf("a path stands in the text: %s", line)
		}
	}
	return made, profile, parsed
}

func repository() (*plan.Facts, plan.Extras) {
	f := mac(project+"/.env", project+"/.git/hooks/x", project+"/.git/config", project+"/keys/a.pem", home+"/notes/todo", home+"/agent/socket")
	f.EnvFiles = []plan.Node{f.Nodes[project+"/.env"]}
	return f, plan.Extras{Protected: []plan.Protected{{Path: project + "/.git/hooks"}, {Path: project + "/.git/config"}}}
}

func wide(f *plan.Facts) *policy.Policy {
	return &policy.Policy{
		Filesystem: policy.Filesystem{
			AllowRead: named(home), AllowWrite: named(home + "/notes"),
			DenyRead: globbed(f, project, "**/*.{pem,k?y}"), DenyWrite: named(project + "/déploy/prod"),
		},
		Network: policy.Network{AllowUnixSockets: named(home + "/agent")},
	}
}

func TestGoldenProfiles(t *testing.T) {
	f, extras := repository()
	for name, c := range map[string]struct {
		policy *policy.Policy
		ports  Ports
	}{
		"default": {&policy.Policy{}, Ports{}},
		"wide":    {wide(f), Ports{Host: []int{5432}, Published: []int{3000}, SignIn: true}},
	} {
		_, profile, _ := generate(t, c.policy, f, extras, c.ports)
		generated, hasBase := strings.CutPrefix(profile.Text, base)
		got, file := "; After base.sb:\n"+generated+"\n; -D "+strings.Join(profile.Params, "\n; -D ")+"\n", "testdata/"+name+".sb"
		if *update {
			if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want, err := os.ReadFile(file)
		if diff := cmp.Diff(string(want), got); err != nil || diff != "" || !hasBase {
			t.Errorf("%s differs (%v); if that is meant, run with -update:\n%s", file, err, diff)
		}
	}
}

func TestWhatAProfileOpensAndCloses(t *testing.T) {
	f, extras := repository()
	_, _, usual := generate(t, &policy.Policy{}, f, extras, Ports{})
	_, _, wider := generate(t, wide(f), f, extras, Ports{Host: []int{5432}, Published: []int{3000}})
	for _, c := range []struct {
		// Each of open and closed is a path, or "FILTER=VALUE", or both with a comma.
		profile      *sbpl.Profile
		operation    string
		open, closed []string
	}{
		{usual, "file-read-data",
			[]string{"/", "/private/etc/hosts", "/opt/homebrew/bin/node", "/Applications/Xcode_26.app/Contents/SharedFrameworks/x", "/dev/null", space + "/root/run/x"},
			[]string{"/Users", "/System/Volumes/Data/x", "/opt/homebrew/var/db", "/private/tmp/x", "/private/var/folders/x", "/dev/disk0", project + "/.env", space + "/profile.sb"}},
		{wider, "file-read-data",
			[]string{home + "/Documents/x", project + "/a.pemx", project + "/a.ky"},
			[]string{home + "/Library/Keychains/login", home + "/Library/Cookies/x", home + "/.aws/credentials", project + "/a.\u212aey", project + "/new/A.PEM", project + "/a\nb/c.pem"}},
		{wider, "file-write-create",
			[]string{project + "/deploy/prod", project + "/déploy/other", home + "/notes/x", space + "/root/private/tmp/x"},
			[]string{project + "/DÉPLOY/Prod/x", project + "/de\u0301ploy/prod", project + "/.git/hooks/new", space + "/root/x", space + "/root" + home + "/.gitconfig"}},
		{wider, "file-write-unlink",
			[]string{project + "/README", space + "/root/private/tmp/s,vnode-type=SOCKET"},
			[]string{project, project + "/.git", project + "/keys", project + "/déploy", project + "/s,vnode-type=SOCKET"}},
		{usual, "file-write-flags", []string{space + "/root/private/tmp/x"}, []string{project + "/.envrc"}},
		{usual, "file-link", []string{project + "/README"}, []string{project + "/.env", project + "/.git/config", home + "/.ssh/id"}},
		{usual, "file-clone", []string{project + "/README"}, []string{project + "/.env", project + ",vnode-type=DIRECTORY"}},
		{usual, "process-exec", []string{"/bin/sh"}, []string{home + "/notes/todo"}},
		{usual, "file-write-data", []string{"/dev/ttys004,extension=com.apple.sandbox.pty"}, []string{"/dev/ttys000"}},
		{usual, "file-ioctl", []string{"/dev/tty"}, []string{"/dev/tty,ioctl-command=" + strconv.Itoa(0x80017472)}},
		{usual, "network-outbound",
			[]string{"remote tcp=localhost:50000", space + "/root/run/paddock/why.sock"},
			[]string{"remote tcp=localhost:5432", "remote tcp=203.0.113.1:50000", "remote udp=localhost:50000", "/private/var/run/mDNSResponder", project + "/s"}},
		{wider, "network-outbound",
			[]string{"remote tcp=localhost:5432", "remote tcp=localhost:3000", home + "/agent/socket"},
			[]string{"remote tcp=localhost:22", home + "/.local/state/paddock/run/x.sock"}},
		{wider, "network-bind", []string{"local tcp=localhost:3000"}, []string{"local tcp=localhost:5432", "local tcp=localhost:50000"}},
		{usual, "mach-lookup",
			[]string{"global-name=com.apple.system.opendirectoryd.libinfo"},
			[]string{"global-name=com.apple.SecurityServer", "global-name=com.apple.coreservices.launchservicesd", "global-name=com.example.any"}},
		{usual, "sysctl-read", []string{"sysctl-name=hw.ncpu"}, []string{"sysctl-name=kern.procargs2"}},
		{usual, "signal", []string{"target=same-sandbox"}, []string{"target=others"}},
		{usual, "process-info-pidinfo", []string{"target=same-sandbox"}, []string{"target=others"}},
		{usual, "appleevent-send", nil, []string{""}},
		{usual, "lsopen", nil, []string{""}},
	} {
		for i, text := range slices.Concat(c.open, c.closed) {
			a := sbpl.Access{Facts: map[string]string{}}
			for part := range strings.SplitSeq(text, ",") {
				if name, value, ok := strings.Cut(part, "="); ok {
					a.Facts[name] = value
				} else {
					a.Path = part
				}
			}
			if want := i < len(c.open); c.profile.Allows(c.operation, a) != want {
				t.Errorf("%s of %q: want allowed = %v", c.operation, text, want)
			}
		}
	}
}

func TestAFolderOfSocketsLeavesPaddocksOwnClosed(t *testing.T) {
	_, _, profile := generate(t, &policy.Policy{Network: policy.Network{AllowUnixSockets: named(home)}}, mac(), plan.Extras{}, Ports{})
	if !profile.AllowsFile("network-outbound", home+"/s") || profile.AllowsFile("network-outbound", home+"/.local/state/paddock/run/x.sock") {
		t.Error("want the user's socket open, and the control socket closed")
	}
}

// oddNames differ by more than case or accents, which a profile does not tell apart.
var oddNames = []string{
	"a", "ab", "a-b", "b.pem", ".env", ".ssh", "with space", `q"uote`, `") (allow default) ("`, "semi;colon", `back\slash`, "line\nbreak",
	"[x]", "{y,z}", "st*r", "wh?", "$v", "(1|2)+", "^", "k=v", "日本語", "é",
}

var oddGlobs = []string{
	"**/*.pem", "*", "**", "*/**", "*b/**", "**/a/**", "**/{a,ab}", "{a/b.pem,*/.env}", "{a,{ab,a-b}}/*", "*/*/*", "**/a/*/b.pem", "**/**/ab",
	`**/\[x\]`, `\{y,z\}*`, `**/*\**`, "**/*\n*", "**/日*", "**/é", `*/q"*`, "a?", "**/?", "**/[a-c]*", "[!a]*", `**/[\^(]*`,
}

// The evaluator reads the text and the parameters; plan.Read and Write are what `why` says.
func TestTheProfileAgreesWithWhy(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfNDistinct(rapid.SampledFrom(oddNames), 3, 3, rapid.ID).Draw(t, "names")
		top := rapid.SampledFrom([]string{project, project, project + "/" + names[0], home + "/w", home + "/.ssh", "/Volumes/d", "/private/tmp/x", "/opt/homebrew"}).Draw(t, "top")
		paths := []string{top}
		for i := 0; strings.Count(paths[i], "/") < strings.Count(top, "/")+3; i++ {
			for _, name := range names {
				paths = append(paths, paths[i]+"/"+name)
			}
		}
		// The other paths do not exist yet.
		f := mac(rapid.SliceOfN(rapid.SampledFrom(paths[1:]), 1, 12).Draw(t, "files")...)
		inexact := false
		some := func(label string, also ...string) (rules []policy.PathRule) {
			for _, file := range rapid.SliceOfN(rapid.SampledFrom(slices.Concat(paths[1:], also)), 0, 3).Draw(t, label) {
				rules = append(rules, named(file)...)
			}
			for _, glob := range rapid.SliceOfN(rapid.SampledFrom(oddGlobs), 0, 2).Draw(t, label+" globs") {
				// One that hides the start folder stops the start.
				if dir := rapid.SampledFrom(paths[:4]).Draw(t, "from"); dir != project || glob != "**" {
					rules = append(rules, globbed(f, dir, glob)...)
					inexact = inexact || strings.ContainsAny(glob, "?[")
				}
			}
			return rules
		}
		p := &policy.Policy{Filesystem: policy.Filesystem{
			AllowRead: some("allowRead", top, home, "/"), AllowWrite: some("allowWrite", top, home), DenyRead: some("denyRead"), DenyWrite: some("denyWrite", top),
		}}
		var extras plan.Extras
		for _, file := range rapid.SliceOfN(rapid.SampledFrom(paths[1:]), 0, 2).Draw(t, "protected") {
			extras.Protected = append(extras.Protected, plan.Protected{Path: file})
		}
		for _, file := range paths {
			if path.Base(file) == ".env" && f.Nodes[file].Kind == plan.Regular {
				f.EnvFiles = append(f.EnvFiles, f.Nodes[file])
			}
		}
		made, _, profile := generate(t, p, f, extras, Ports{})
		for _, file := range append(paths, home+"/other", home+"/Library/Keychains/login", "/usr/bin/git", "/private/tmp/y", "/proc/1", top+"x") {
			// ? and classes cannot count the bytes of a character, so there they deny more.
			stricter := inexact && strings.ContainsFunc(file, func(r rune) bool { return r < ' ' || r > '~' })
			for operation, why := range map[string]policy.Decision{
				"file-read-data": made.Read(file), "process-exec": made.Exec(file), "file-write-data": made.Write(file), "file-write-create": made.Write(file),
			} {
				if got := profile.AllowsFile(operation, file); got != why.Allow && (got || !stricter) {
					t.Fatalf("%s of %q: the profile says %v, and why says %v (%s)", operation, file, got, why.Allow, why.Reason())
				}
			}
			if f.Nodes[file].Kind != plan.Missing && !made.Write(file).Allow {
				for dir := path.Dir(file); dir != "/"; dir = path.Dir(dir) {
					if profile.AllowsFile("file-write-unlink", dir) {
						t.Fatalf("%q could be renamed, and take %q along", dir, file)
					}
				}
			}
		}
	})
}
