package kafkatest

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

// Certificates is a throwaway authority with a server certificate for
// loopback and a client certificate for the principal User:CN=client.
type Certificates struct {
	// AuthorityPEM is the certificate that signed both.
	AuthorityPEM []byte
	// Server and Client are what each side presents.
	Server, Client KeyPair

	roots *x509.CertPool
}

// KeyPair is a certificate with its unencrypted PKCS #8 key.
type KeyPair struct {
	// CertPEM and KeyPEM are as they would be in files.
	CertPEM, KeyPEM []byte

	parsed tls.Certificate
}

// NewCertificates generates certificates that are valid for a day.
func NewCertificates() (*Certificates, error) {
	authority, err := issue("authority", &x509.Certificate{
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return nil, err
	}
	c := &Certificates{AuthorityPEM: authority.CertPEM, roots: x509.NewCertPool()}
	c.roots.AddCert(authority.parsed.Leaf)
	c.Server, err = issue("localhost", &x509.Certificate{
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, &authority)
	if err != nil {
		return nil, err
	}
	c.Client, err = issue("client", &x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}, &authority)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// issue makes a key and a certificate signed by signer, or by itself if that is nil.
func issue(name string, template *x509.Certificate, signer *KeyPair) (KeyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return KeyPair{}, err
	}
	template.Subject = pkix.Name{CommonName: name}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	signing := tls.Certificate{Leaf: template, PrivateKey: key}
	if signer != nil {
		signing = signer.parsed
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, signing.Leaf, key.Public(), signing.PrivateKey)
	if err != nil {
		return KeyPair{}, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return KeyPair{}, err
	}
	pair := KeyPair{
		CertPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		KeyPEM:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}
	pair.parsed, err = tls.X509KeyPair(pair.CertPEM, pair.KeyPEM)
	return pair, err
}

// ServerConfig returns a configuration for kfake.TLS. With mutual it demands the client certificate.
func (c *Certificates) ServerConfig(mutual bool) *tls.Config {
	cfg := &tls.Config{Certificates: []tls.Certificate{c.Server.parsed}}
	if mutual {
		cfg.ClientAuth = tls.RequireAndVerifyClientCert
		cfg.ClientCAs = c.roots
	}
	return cfg
}

// ClientConfig returns a configuration that trusts the server. With mutual it presents the client certificate.
func (c *Certificates) ClientConfig(mutual bool) *tls.Config {
	cfg := &tls.Config{RootCAs: c.roots}
	if mutual {
		cfg.Certificates = []tls.Certificate{c.Client.parsed}
	}
	return cfg
}
