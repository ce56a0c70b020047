package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/millrace/millrace/streams"
)

// secretEnv has no flag, because other users of a machine can read a command line.
const secretEnv = "MILLRACE_SASL_SECRET"

type security struct {
	tls                         bool
	authority, certificate, key string
	mechanism, user, secretFile string
}

func (s *security) declare(f *pflag.FlagSet) {
	f.BoolVar(&s.tls, "tls", false, "encrypt connections; the other TLS flags imply it")
	f.StringVar(&s.authority, "tls-ca", "", "PEM `file` of the authorities to trust, in place of the system's")
	f.StringVar(&s.certificate, "tls-cert", "", "PEM `file` of the client's certificate")
	f.StringVar(&s.key, "tls-key", "", "PEM `file` of the client's key")
	f.StringVar(&s.mechanism, "sasl", "", "the `mechanism`: plain, scram-sha-256, scram-sha-512 or oauthbearer")
	f.StringVar(&s.user, "sasl-user", "", "the SASL user's `name`")
	f.StringVar(&s.secretFile, "sasl-secret-file", "", "`file` with the password or token, read at each login; or set "+secretEnv)
}

func (s *security) encryption() (none streams.Option, err error) {
	if !s.tls && s.authority == "" && s.certificate == "" && s.key == "" {
		return none, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.authority != "" {
		pem, err := os.ReadFile(s.authority)
		if err != nil {
			return none, fmt.Errorf("--tls-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return none, fmt.Errorf("--tls-ca: %q holds no certificate: give a PEM file", s.authority)
		}
	}
	if (s.certificate == "") != (s.key == "") {
		return none, errors.New("only one of --tls-cert and --tls-key was given: give both")
	}
	if s.certificate != "" {
		// Read for each connection, so that a renewed certificate is taken up.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(s.certificate, s.key)
			return &pair, err
		}
		if _, err := config.GetClientCertificate(nil); err != nil {
			return none, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
	}
	return streams.TLS(config), nil
}

func (s *security) secret() (string, error) {
	secret := os.Getenv(secretEnv)
	if s.secretFile != "" {
		data, err := os.ReadFile(s.secretFile)
		if err != nil {
			return "", fmt.Errorf("--sasl-secret-file: %w", err)
		}
		secret = strings.TrimRight(string(data), "\r\n")
	}
	if secret == "" {
		return "", errors.New("--sasl has no password or token: put one in --sasl-secret-file or " + secretEnv)
	}
	return secret, nil
}

func (s *security) login() (option streams.Option, err error) {
	password := func(context.Context) (streams.Login, error) {
		secret, err := s.secret()
		return streams.Login{User: s.user, Password: secret}, err
	}
	needsUser := true
	switch strings.ToLower(s.mechanism) {
	case "":
		if s.user != "" || s.secretFile != "" {
			err = errors.New("--sasl-user and --sasl-secret-file have no effect alone: name a mechanism with --sasl")
		}
		return option, err
	case "plain":
		option = streams.SASLPlain(password)
	case "scram-sha-256":
		option = streams.SASLScramSHA256(password)
	case "scram-sha-512":
		option = streams.SASLScramSHA512(password)
	case "oauthbearer":
		option = streams.SASLOAuth(func(context.Context) (streams.OAuthToken, error) {
			secret, err := s.secret()
			return streams.OAuthToken{Token: secret}, err
		})
		needsUser = false
	default:
		return option, fmt.Errorf("--sasl is %q: use plain, scram-sha-256, scram-sha-512 or oauthbearer", s.mechanism)
	}
	if needsUser && s.user == "" {
		return option, fmt.Errorf("--sasl %s has no user: give --sasl-user", s.mechanism)
	}
	_, err = s.secret()
	return option, err
}
