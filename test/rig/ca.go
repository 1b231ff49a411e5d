package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// CA is a certificate authority whose certificates pass strict X.509 checks.
type CA struct {
	// PEM is its own certificate.
	PEM string

	t    TB
	root tls.Certificate
}

// NewCA makes an authority that nothing trusts yet.
func NewCA(t TB) *CA {
	t.Helper()
	ca := &CA{t: t}
	ca.root = ca.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Test CA " + rand.Text()[:8]},
		IsCA:    true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	})
	ca.PEM = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.root.Leaf.Raw}))
	return ca
}

// Issue returns a server's certificate for names and addresses.
func (ca *CA) Issue(names ...string) tls.Certificate {
	ca.t.Helper()
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: names[0]},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range names {
		if address := net.ParseIP(name); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return ca.sign(template)
}

// ServerConfig returns TLS settings with a certificate for names.
func (ca *CA) ServerConfig(names ...string) *tls.Config {
	ca.t.Helper()
	return &tls.Config{Certificates: []tls.Certificate{ca.Issue(names...)}}
}

// ClientConfig returns TLS settings that trust this authority alone.
func (ca *CA) ClientConfig() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(ca.root.Leaf)
	return &tls.Config{RootCAs: roots}
}

// sign certifies a new key. The authority's own certificate signs itself.
func (ca *CA) sign(template *x509.Certificate) tls.Certificate {
	ca.t.Helper()
	check := func(err error) {
		if err != nil {
			ca.t.Fatalf("make a certificate: %v", err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	template.BasicConstraintsValid = true
	parent, signer := ca.root.Leaf, ca.root.PrivateKey
	if parent == nil {
		parent, signer = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	check(err)
	leaf, err := x509.ParseCertificate(der)
	check(err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}
