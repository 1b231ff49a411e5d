package catrust

import (
	"bytes"
	"encoding/pem"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"paddock/internal/userenv"
)

func TestTheUsersCAsAreKeptAndTheirKeysAreNot(t *testing.T) {
	file, pipe := filepath.Join(t.TempDir(), "corp.pem"), filepath.Join(t.TempDir(), "pipe")
	corp, ca := encode([][]byte{[]byte("corp")}), encode([][]byte{[]byte("sandbox")})
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("made up")})
	if os.WriteFile(file, append(key, corp...), 0o600) != nil || syscall.Mkfifo(pipe, 0o600) != nil {
		t.Fatal("cannot make the files")
	}
	env := userenv.Env{Vars: []string{"REQUESTS_CA_BUNDLE=" + file, "PIP_CERT=" + file, "SSL_CERT_FILE=" + pipe, "DENO_CERT=/absent"}}
	steps, vars := Load(env).Inside([]byte("sandbox"), "-Xmx1g")
	files := map[string][]byte{}
	for _, step := range steps {
		files[step.Target] = step.Data
	}
	for _, variable := range []string{"SSL_CERT_FILE", "GIT_SSL_CAINFO", nodeVariable} {
		if data := files[vars[variable]]; bytes.Count(data, corp) != 1 || !bytes.Contains(data, ca) || bytes.Contains(data, []byte("PRIVATE KEY")) {
			t.Errorf("%s leads to %.200q", variable, data)
		}
	}
	if got := vars[javaVariable]; got != "-Xmx1g -Djavax.net.ssl.trustStore="+javaPath || !bytes.Contains(files[javaPath], []byte("corp")) {
		t.Errorf("Java gets %q", got)
	}
}
