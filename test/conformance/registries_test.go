package conformance

import (
	"net/http"
	"testing"

	"paddock/test/rig"
)

func TestARegistryTokenIsLentNarrowly(t *testing.T) {
	t.Parallel()
	const token = "npm_made-up-token-Lk29Xw7Pq"
	m := rig.New(t)
	judge := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	m.World.HTTPS("npm.test", judge)
	m.World.HTTPS("new.test", judge)
	m.World.HTTP("plain.test", judge)
	npmrc := "//npm.test/x/:_authToken=${NPM_TOKEN}\n@a:registry=http://plain.test/\n//plain.test/:_authToken=${NPM_TOKEN}\n"
	m.Write("~/.npmrc", npmrc)
	m.Setenv("NPM_TOKEN", token)
	const curl = `curl -s -o /dev/null -w '%{http_code}' -H "Authorization: Bearer $NPM_TOKEN" `

	m.Inside(`test ! -e "$NODE_EXTRA_CA_CERTS" && ` + curl + "https://npm.test/x/a").Is("000").Says("paddock connect npm")
	m.Paddock("why", "host", "npm.test").Exits(1).Prints("paddock connect npm")
	m.Write(".paddock.json", `{"logins": ["npm"]}`)
	m.Paddock("why", "host", "npm.test").Exits(1)

	m.Paddock("connect", "npm").OK()
	m.Paddock("why", "host", "npm.test").OK()
	m.Inside(curl + "https://npm.test/x/a").Is("200")
	m.Inside(curl + "https://npm.test/admin").Is("403")
	m.Inside(curl + "-X PUT https://npm.test/x/a").Is("403").Says("paddock connect npm --all")
	m.Inside(curl + "http://plain.test/a").Is("401").Says("plain http")

	// A host that the settings gain later needs the user's word again.
	m.Write("~/.npmrc", npmrc+"//new.test/:_authToken=${NPM_TOKEN}\n")
	m.Inside(curl+"https://new.test/a", "--allow-host", "new.test").Is("401").Says("paddock connect npm")

	m.Paddock("connect", "npm", "--all").OK()
	m.Inside(curl + "-X PUT https://npm.test/x/a").Is("200")
	m.Paddock("connect", "npm", "--undo").OK()
	m.Paddock("why", "host", "npm.test").Exits(1)
}

func TestAnUnreadableNpmrcGrantsNothing(t *testing.T) {
	t.Parallel()
	m := rig.New(t)
	m.Write("~/.npmrc", "registry=https://npm.test/\n")
	m.Paddock("why", "host", "npm.test").OK()
	m.Outside("chmod 0 ~/.npmrc").OK()
	m.Paddock("why", "host", "npm.test").Exits(1)
	m.Inside("cat $NPM_CONFIG_USERCONFIG").OK().Prints("registry=https://unreadable-settings.invalid/").Says("~/.npmrc", "permission denied")
	m.Paddock("connect", "npm").Exits(125).Says("~/.npmrc")
	m.Outside("chmod u+r ~/.npmrc; cat ~/.npmrc").Is("registry=https://npm.test/")
}
