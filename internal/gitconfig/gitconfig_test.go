package gitconfig

import (
	"maps"
	"os/exec"
	"testing"

	"paddock/internal/gitrepo"
	"paddock/internal/plan"
)

func TestIndexOfEveryVersionIsRead(t *testing.T) {
	const script = `set -e; git init -q --object-format=$1 .; mkdir -p a/long/name; echo 1 > a/long/name/x; echo 22 > a/long/name/.env
		echo 333 > z; chmod 755 z; : > later; touch -d @7 z a/long/name/.env; git add a z; git add -N later; git update-index --index-version $2`
	want := map[string]plan.Blank{"a/long/name/.env": {Size: 3, Mode: 0o644, ModTime: 7}, "z": {Size: 4, Mode: 0o755, ModTime: 7}}
	for _, format := range [][2]string{{"sha1", "3"}, {"sha1", "4"}, {"sha256", "4"}} {
		git := exec.CommandContext(t.Context(), "sh", "-c", script, "sh", format[0], format[1])
		git.Dir, git.Env = t.TempDir(), []string{"PATH=/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM=1"}
		if out, err := git.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		repo, _ := gitrepo.At(git.Dir)
		if got := readIndex(repo, []string{"a/long/name/.env", "z", "untracked"}); !maps.Equal(got, want) {
			t.Errorf("%v: got %v", format, got)
		}
	}
}

func TestWhatCountsAsASecret(t *testing.T) {
	for text, want := range map[string]bool{
		"[user]\nsigningKey = ABCD":                     false,
		"[alias]\nsecrets = grep -n KEY":                false,
		"[url \"ssh://git@a.test/\"]\ninsteadOf = a:":   false,
		"[url \"https://x:y@a.test/\"]\ninsteadOf = a:": true,
		"[http]\nextraHeader = X: y":                    true,
		"[http]\nproxy = me:pw@proxy:8080":              true,
		"[sendemail]\nsmtpPass = x":                     true,
		"[github]\noauth-token = x":                     true,
		"[credential]\nhelper = !echo password=x":       true,
	} {
		if config, err := gitrepo.ParseConfig([]byte(text)); err != nil || isSecret(config[0]) != want {
			t.Errorf("%q: want %v (%v)", text, want, err)
		}
	}
}
