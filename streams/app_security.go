package streams

import (
	"context"
	"crypto/tls"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// TLS encrypts the connections to the brokers. A nil config trusts the system's
// authorities. For mutual TLS set its Certificates, or GetClientCertificate for a
// certificate that is renewed.
func TLS(settings *tls.Config) Option {
	if settings == nil {
		settings = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	return setting(func(c *config) { c.connection = append(c.connection, kgo.DialTLSConfig(settings)) })
}

// Credentials returns a secret. It is called for each new connection and whenever
// a broker asks for a fresh login, so it may return a new one each time. It must be
// safe for concurrent use. An error from it counts as an outage.
type Credentials[T any] func(context.Context) (T, error)

// Login is a user's name and password.
type Login struct{ User, Password string }

// Password returns credentials that never change.
func Password(user, password string) Credentials[Login] {
	return func(context.Context) (Login, error) { return Login{User: user, Password: password}, nil }
}

// OAuthToken is a bearer token, with the extensions that some services need.
type OAuthToken struct {
	Token      string
	Extensions map[string]string
}

// AWSKeys are the keys of an IAM identity. SessionToken is for temporary ones.
type AWSKeys struct{ AccessKey, SecretKey, SessionToken string }

func mechanism[T, Auth any](
	credentials Credentials[T], open func(func(context.Context) (Auth, error)) sasl.Mechanism, convert func(T) Auth,
) Option {
	return required("a SASL option", credentials == nil, func(c *config) {
		c.connection = append(c.connection, kgo.SASL(open(func(ctx context.Context) (Auth, error) {
			secret, err := credentials(ctx)
			return convert(secret), err
		})))
	})
}

func scramAuth(l Login) scram.Auth { return scram.Auth{User: l.User, Pass: l.Password} }

// SASLPlain logs in with SASL/PLAIN, which sends the password as it is: use [TLS] too.
func SASLPlain(login Credentials[Login]) Option {
	return mechanism(login, plain.Plain, func(l Login) plain.Auth { return plain.Auth{User: l.User, Pass: l.Password} })
}

// SASLScramSHA256 logs in with SASL/SCRAM-SHA-256.
func SASLScramSHA256(login Credentials[Login]) Option {
	return mechanism(login, scram.Sha256, scramAuth)
}

// SASLScramSHA512 logs in with SASL/SCRAM-SHA-512.
func SASLScramSHA512(login Credentials[Login]) Option {
	return mechanism(login, scram.Sha512, scramAuth)
}

// SASLOAuth logs in with SASL/OAUTHBEARER.
func SASLOAuth(token Credentials[OAuthToken]) Option {
	return mechanism(token, oauth.Oauth, func(t OAuthToken) oauth.Auth { return oauth.Auth{Token: t.Token, Extensions: t.Extensions} })
}

// SASLAWS logs in to Amazon MSK with IAM. For Kerberos, which is a module of its
// own, pass franz-go's mechanism through [ClientOptions].
func SASLAWS(keys Credentials[AWSKeys]) Option {
	return mechanism(keys, aws.ManagedStreamingIAM, func(k AWSKeys) aws.Auth {
		return aws.Auth{AccessKey: k.AccessKey, SecretKey: k.SecretKey, SessionToken: k.SessionToken}
	})
}
