// Package catrust gathers the CAs that the user trusts, and tells the programs in
// a sandbox to trust one more.
//
// Only certificates are copied from the user's files, which may hold keys too.
package catrust

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"paddock/internal/fsutil"
	"paddock/internal/plan"
	"paddock/internal/userenv"
)

// Where the files lie inside.
const (
	bundlePath = "/run/paddock/ca/bundle.pem"
	extraPath  = "/run/paddock/ca/extra.pem"
	javaPath   = "/run/paddock/ca/truststore.jks"
)

const (
	maxFile = 16 << 20
	// nodeVariable adds to a built-in list, where the others replace one.
	nodeVariable = "NODE_EXTRA_CA_CERTS"
	javaVariable = "JAVA_TOOL_OPTIONS"
)

var bundleVariables = []string{
	"SSL_CERT_FILE", // OpenSSL, Go, Python, Ruby, Rust
	"CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "HTTPLIB2_CA_CERTS",
	"CARGO_HTTP_CAINFO", "DENO_CERT", "NIX_SSL_CERT_FILE", "AWS_CA_BUNDLE",
	"CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
	"npm_config_cafile", "NPM_CONFIG_CAFILE",
}

// systemBundles are the places of Debian and Arch, Fedora, SUSE and Alpine.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// Trust is the CAs that the user trusts, each as DER.
type Trust struct {
	// systemFile is the system's bundle, free of links, or "".
	systemFile   string
	system, user [][]byte
	folders      []string
}

// Load reads the system's bundle and the files that the user's variables name.
// One that cannot be read adds nothing, as it would for any client.
func Load(env userenv.Env) *Trust {
	t := &Trust{folders: filepath.SplitList(env.Get("SSL_CERT_DIR"))}
	for _, path := range systemBundles {
		if t.system = certificates(path); t.system != nil {
			t.systemFile = fsutil.Resolve(path)
			break
		}
	}
	var read []string
	for _, variable := range append([]string{nodeVariable}, bundleVariables...) {
		path := env.Get(variable)
		if path == "" || slices.Contains(read, path) {
			continue
		}
		read = append(read, path)
		if fsutil.Resolve(path) == t.systemFile {
			t.user = append(t.user, t.system...)
		} else {
			t.user = append(t.user, certificates(path)...)
		}
	}
	return t
}

func certificates(path string) (all [][]byte) {
	// Opening a pipe must not hang the start.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	rest, _ := io.ReadAll(io.LimitReader(f, maxFile))
	for {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			return all
		}
		if block.Type == "CERTIFICATE" {
			all = append(all, block.Bytes)
		}
	}
}

// Pool returns the CAs for verifying a server. It takes some milliseconds.
func (t *Trust) Pool() *x509.CertPool {
	all := slices.Concat(t.system, t.user)
	for _, folder := range t.folders {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			all = append(all, certificates(filepath.Join(folder, entry.Name()))...)
		}
	}
	pool := x509.NewCertPool()
	for _, der := range distinct(all) {
		if cert, err := x509.ParseCertificate(der); err == nil {
			pool.AddCert(cert)
		}
	}
	return pool
}

// Inside returns the files and variables with which a sandbox trusts ca as well.
// javaOptions is what JAVA_TOOL_OPTIONS would otherwise be there.
func (t *Trust) Inside(ca []byte, javaOptions string) ([]plan.Step, map[string]string) {
	all := distinct(slices.Concat([][]byte{ca}, t.system, t.user))
	extra := distinct(slices.Concat([][]byte{ca}, t.user))
	bundle := encode(all)
	file := func(target string, data []byte) plan.Step {
		return plan.Step{Op: plan.File, Target: target, Data: data, ReadOnly: true, Why: "the CA for hosts with a secret or a rule"}
	}
	steps := []plan.Step{file(bundlePath, bundle), file(extraPath, encode(extra)), file(javaPath, keyStore(all))}
	if strings.HasPrefix(t.systemFile, "/etc/") {
		// For a program that reads no variable, or is started without them.
		steps = append(steps, file(t.systemFile, bundle))
	}
	vars := map[string]string{
		nodeVariable: extraPath,
		javaVariable: strings.TrimSpace(javaOptions + " -Djavax.net.ssl.trustStore=" + javaPath),
	}
	for _, variable := range bundleVariables {
		vars[variable] = bundlePath
	}
	return steps, vars
}

func distinct(all [][]byte) [][]byte {
	seen := make(map[string]bool, len(all))
	return slices.DeleteFunc(all, func(der []byte) bool {
		known := seen[string(der)]
		seen[string(der)] = true
		return known
	})
}

func encode(all [][]byte) []byte {
	var b bytes.Buffer
	b.Grow(2048 * len(all))
	for _, der := range all {
		_ = pem.Encode(&b, &pem.Block{Type: "CERTIFICATE", Bytes: der}) // A Buffer never fails.
	}
	return b.Bytes()
}
