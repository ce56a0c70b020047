// Package registry connects the Avro, Protobuf and JSON Schema serdes to a
// Confluent-compatible schema registry.
//
// Data carries the Confluent header: a zero byte, then the schema id in four
// big-endian bytes. An id in the record header __key_schema_id or
// __value_schema_id is read too. A failure to reach the registry, refused credentials
// included, is marked with [serde.Retryable], so it never counts as bad data.
//
// The id is part of a key's bytes, so equal keys under two ids miss each other.
// The serdes therefore refuse a second id for the keys of a store or a topic that
// they write, and of the topics that feed a join, an aggregation or a table. A
// Repartition step or [KeyID] is the way out.
package registry

import (
	"context"
	"crypto/tls"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/codec/schemareg"
	"github.com/millrace/millrace/serde"
)

// Client is a registry's address and credentials, with a [Policy] for the serdes
// made from it. It is safe for concurrent use, and needs no closing.
type Client schemareg.Client

// New returns a client for the registry at urls: one address, or several
// separated by commas and tried in order. It sends no request.
func New(urls string, options ...Option) (*Client, error) {
	config := schemareg.Config{Timeout: 5 * time.Second, CacheSize: 1000, Headers: http.Header{}}
	for address := range strings.SplitSeq(urls, ",") {
		config.URLs = append(config.URLs, strings.TrimSpace(address))
	}
	for _, option := range options {
		if option.apply != nil {
			option.apply(&config)
		}
	}
	client, err := schemareg.NewClient(config)
	return (*Client)(client), err
}

// Option configures [New].
type Option struct{ apply func(*schemareg.Config) }

func authorize(set func(*http.Request) error) Option {
	return Option{func(c *schemareg.Config) { c.Authorize = set }}
}

// BasicAuth sends a user name and password with each request.
func BasicAuth(user, password string) Option {
	return authorize(func(r *http.Request) error {
		r.SetBasicAuth(user, password)
		return nil
	})
}

// BearerToken sends a fixed token with each request.
func BearerToken(token string) Option {
	return BearerTokenFunc(func(context.Context) (string, error) { return token, nil })
}

// BearerTokenFunc calls token before each request, for tokens that expire. Its
// error counts as an outage.
func BearerTokenFunc(token func(context.Context) (string, error)) Option {
	return authorize(func(r *http.Request) error {
		text, err := token(r.Context())
		r.Header.Set("Authorization", "Bearer "+text)
		return err
	})
}

// Header sends an HTTP header with each request. Confluent Cloud's OAuth needs
// target-sr-cluster and Confluent-Identity-Pool-Id beside the token.
func Header(name, value string) Option {
	return Option{func(c *schemareg.Config) { c.Headers.Set(name, value) }}
}

// TLS sets the trusted authorities and the client certificate for https addresses.
func TLS(config *tls.Config) Option {
	return Option{func(c *schemareg.Config) { c.TLS = config.Clone() }}
}

// Timeout bounds each request. The default is 5 seconds.
func Timeout(d time.Duration) Option {
	return Option{func(c *schemareg.Config) { c.Timeout = d }}
}

// CacheSize bounds the schema ids, and the topics, that each serde remembers.
// The default is 1,000.
func CacheSize(entries int) Option {
	return Option{func(c *schemareg.Config) { c.CacheSize = entries }}
}

// Policy changes how serdes use the registry. With none, a serde registers its
// schema on first use under the subject <topic>-key or <topic>-value. Changelogs
// and repartition topics work that way under every policy.
type Policy struct{ apply func(*schemareg.Policy) }

// With returns a client for the same registry with the policies added. It leaves
// c as it is.
func (c *Client) With(policies ...Policy) *Client {
	return (*Client)(schemareg.With((*schemareg.Client)(c), func(p *schemareg.Policy) {
		for _, policy := range policies {
			if policy.apply != nil {
				policy.apply(p)
			}
		}
	}))
}

// LookUpOnly never registers: the serde's schema must be under the subject already.
func LookUpOnly() Policy {
	return Policy{func(p *schemareg.Policy) { p.Mode = schemareg.LookUpOnly }}
}

// UseLatest writes under the subject's latest schema, as of the serde's first
// write to the topic, and never registers. The Go type must fit that schema.
func UseLatest() Policy {
	return Policy{func(p *schemareg.Policy) { p.Mode = schemareg.UseLatest }}
}

// Subjects names subjects by a function of the topic and the record's full name.
func Subjects(name func(c serde.Context, record string) string) Policy {
	return Policy{func(p *schemareg.Policy) { p.Subject = name }}
}

// RecordSubjects names a subject after the record, like Java's RecordNameStrategy.
func RecordSubjects() Policy {
	return Subjects(func(_ serde.Context, record string) string { return record })
}

// TopicRecordSubjects names a subject <topic>-<record>, like Java's
// TopicRecordNameStrategy.
func TopicRecordSubjects() Policy {
	return Subjects(func(c serde.Context, record string) string { return c.Topic + "-" + record })
}

// KeyID writes every key under the schema with this id, in stores too, and lets
// no key with another id reach a join, an aggregation or a table directly. Use it
// to keep the bytes that a store or another producer already has.
func KeyID(id int) Policy {
	return Policy{func(p *schemareg.Policy) { p.KeyID = id }}
}

// MixedKeyIDs lets a serde write keys to an output topic whose subject holds
// other schemas. Equal keys may then lie in different partitions, and compaction
// keeps a record for each id. Stores and repartition topics stay checked.
func MixedKeyIDs() Policy {
	return Policy{func(p *schemareg.Policy) { p.MixedKeyIDs = true }}
}

// IgnoreRules lets serdes use schemas that have the named rules, or any rules if
// none is named. The serdes run no rule of a data contract, so without this a rule
// that applies is an error. A field under an ignored ENCRYPT rule is written in
// clear, and read as ciphertext.
func IgnoreRules(names ...string) Policy {
	return Policy{func(p *schemareg.Policy) {
		p.IgnoredRules = slices.Concat(p.IgnoredRules, names)
		p.IgnoreAllRules = p.IgnoreAllRules || len(names) == 0
	}}
}
