//go:build rigs

package week

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"paddock/test/rig"
)

func init() { days = append(days, day{30, "Wednesday: a private npm registry", privateNPM}) }

// serverFolder makes a folder that holds key.pem and cert.pem for name.
func serverFolder(t *testing.T, w *week, name string) string {
	dir, leaf := w.Mkdir(w.Elsewhere+"/"+name), w.World.CA.Issue(name)
	w.Write(dir+"/key.pem", keyPEM(t, leaf.PrivateKey))
	w.Write(dir+"/cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Certificate[0]})))
	return dir
}

func keyPEM(t *testing.T, key any) string {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

// startVerdaccio serves https://npm.corp.test to signed-in users, and returns one's token.
func startVerdaccio(t *testing.T, w *week) string {
	dir := serverFolder(t, w, "npm.corp.test")
	w.Write(dir+"/config.yaml", fmt.Sprintf(`{storage: ./storage, auth: {htpasswd: {file: ./htpasswd}}, web: {enable: false},
packages: {"**": {access: $authenticated, publish: $authenticated}}, listen: "https://%s:443",
https: {key: %[2]s/key.pem, cert: %[2]s/cert.pem}, log: {type: stdout, level: warn}}`, w.World.Address("npm.corp.test"), dir))
	w.World.Start(rig.RigsTool(t, "verdaccio"), "--config", dir+"/config.yaml")
	w.Get("https://npm.corp.test/-/ping")

	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPut, "https://npm.corp.test/-/user/org.couchdb.user:dev",
		strings.NewReader(`{"name": "dev", "password": "made-up-password"}`))
	request.Header.Set("Content-Type", "application/json")
	response, err := w.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	var user struct{ Token string }
	if err := json.NewDecoder(response.Body).Decode(&user); err != nil || user.Token == "" {
		t.Fatalf("signing up: %s, %v", response.Status, err)
	}
	return user.Token
}

func privateNPM(t *testing.T, w *week) {
	token := w.real("the npm token", startVerdaccio(t, w))
	w.Write("~/.npmrc", "@corp:registry=https://npm.corp.test/\n//npm.corp.test/:_authToken="+token+"\n")
	m := w.With("NODE_EXTRA_CA_CERTS=" + w.World.CAFile)
	library := m.In(m.Mkdir(m.Elsewhere + "/library"))
	library.Write("package.json", `{"name": "@corp/greeting", "version": "1.0.0"}`)
	library.Write("index.js", `console.log("hello from the company")`)
	const quickly = " --fetch-retries=0 --no-audit --no-update-notifier"
	library.Outside("npm publish" + quickly).OK()

	// In a folder of its own, so that the work tree stays clean.
	const install = `mkdir /tmp/app && cd /tmp/app && npm install @corp/greeting` + quickly + ` && node -r @corp/greeting -e ''`
	m.Inside(install).Fails().Says("paddock connect npm")
	m.Paddock("connect", "npm").OK()
	m.Inside(install).OK().Prints("hello from the company")
	m.Inside(`mkdir /tmp/app && cd /tmp/app && echo '{"name": "@corp/worm", "version": "1.0.0"}' > package.json && npm publish` + quickly).
		Fails().Says("paddock connect npm --all")

	// A project's own file, with the stand-in copied in, aims the token at another allowed host.
	other := m.World.HTTPS("other-npm.test", http.NotFoundHandler())
	m.Inside(`mkdir /tmp/app && cd /tmp/app && echo {} > package.json && sed s/npm.corp.test/other-npm.test/ $NPM_CONFIG_USERCONFIG > .npmrc &&
		npm view @corp/greeting`+quickly, "--allow-host", "other-npm.test").Fails()
	if seen := other.Requests(); len(seen) == 0 || seen[0].Header.Get("Authorization") == "" || strings.Contains(seen[0].Header.Get("Authorization"), token) {
		t.Fatalf("the other host should have been sent a stand-in, and got %v", seen)
	}
}
