// Package schemareg is the part of the registry serdes that every format shares:
// the wire format, subjects, caches, and telling an outage from bad data.
package schemareg

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace/millrace/serde"
)

const (
	maxResponseSize = 8 << 20
	maxReferences   = 100
	latestVersion   = -1
)

// Config says how to reach a registry.
type Config struct {
	URLs      []string
	TLS       *tls.Config
	Authorize func(*http.Request) error
	Timeout   time.Duration
	CacheSize int
}

// Mode says where the id for writing comes from.
type Mode int

// The modes.
const (
	AutoRegister Mode = iota
	LookUpOnly
	UseLatest
)

// Policy says how serdes use a registry.
type Policy struct {
	Mode Mode
	// Subject names the subject for a topic. Nil means the topic strategy.
	Subject     func(c serde.Context, record string) string
	MixedKeyIDs bool
	KeyID       int
}

// Client is a connection and a policy.
type Client struct {
	conn   *connection
	policy Policy
}

type connection struct {
	api       *sr.Client
	cacheSize int
	// firstKeys maps the name of a set of co-partitioned topics to its first keyCheck.
	firstKeys sync.Map
}

// NewClient checks the configuration. It sends no request.
func NewClient(config Config) (*Client, error) {
	if config.Timeout <= 0 || config.CacheSize <= 0 {
		return nil, errors.New("schema registry: the timeout and the cache size must be positive")
	}
	for _, address := range config.URLs {
		u, err := url.Parse(address)
		// The address stays out of the message, since it may hold a password.
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, errors.New("schema registry: give each address as http://host:port or https://host:port")
		}
		if config.TLS != nil && u.Scheme != "https" {
			return nil, fmt.Errorf("schema registry: TLS is configured, but %s is not an https address", u.Redacted())
		}
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config.TLS, DisableKeepAlives: true}
	api, err := sr.NewClient(
		sr.URLs(config.URLs...),
		sr.UserAgent("millrace"),
		sr.PreReq(config.Authorize),
		sr.HTTPClient(&http.Client{Timeout: config.Timeout, Transport: boundedTransport{transport}}),
	)
	if err != nil {
		return nil, fmt.Errorf("schema registry: %w", err)
	}
	return &Client{conn: &connection{api: api, cacheSize: config.CacheSize}}, nil
}

// With returns a client on the same connection with a changed policy.
func With(c *Client, change func(*Policy)) *Client {
	derived := *c
	change(&derived.policy)
	return &derived
}

// boundedTransport limits the size of an answer, and reports a gateway's failure
// as a failed request, so that the next address is tried. Requests are rare, so
// no connection is kept and a client needs no Close.
type boundedTransport struct{ next http.RoundTripper }

func (t boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode > http.StatusInternalServerError {
		_ = response.Body.Close()
		return nil, fmt.Errorf("the answer was %s", response.Status)
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{http.MaxBytesReader(nil, response.Body, maxResponseSize), response.Body}
	return response, nil
}

// The registry's own error codes.
const (
	codeNoSubject = 40401
	codeNoVersion = 40402
	codeNoSchema  = 40403
)

func isNotFound(err error) bool {
	answer, ok := errors.AsType[*sr.ResponseError](err)
	return ok && answer.ErrorCode >= codeNoSubject && answer.ErrorCode <= codeNoSchema
}

// classify marks every failure as retryable except the registry's own verdict
// on a schema. Refused credentials, or a proxy's 404, say nothing about the
// record, so they must not send it to a dead-letter topic.
func classify(err error, doing string) error {
	answer, answered := errors.AsType[*sr.ResponseError](err)
	switch {
	case !answered:
		return serde.Retryable(fmt.Errorf("%s: the schema registry is unavailable: %w", doing, err))
	case isNotFound(err) || answer.StatusCode == http.StatusConflict || answer.StatusCode == http.StatusUnprocessableEntity:
		return fmt.Errorf("%s: the schema registry says: %.1000w", doing, err)
	case answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden:
		return serde.Retryable(fmt.Errorf("%s: the schema registry answered %d: check the credentials and their rights: %.200w",
			doing, answer.StatusCode, err))
	}
	return serde.Retryable(fmt.Errorf("%s: the schema registry answered %d: %.200w", doing, answer.StatusCode, err))
}

// Schema is a schema's text and the schemas it refers to.
type Schema struct {
	// Name is what a referring schema calls this one, and Subject is where it
	// is registered. Both are empty for the outermost schema.
	Name, Subject string
	Text          string
	References    []*Schema
}

// Texts lists the text of s and of all that it refers to, each once and after
// those it needs.
func (s *Schema) Texts() []string {
	var texts []string
	seen := map[*Schema]bool{}
	var visit func(*Schema)
	visit = func(s *Schema) {
		if seen[s] {
			return
		}
		seen[s] = true
		for _, reference := range s.References {
			visit(reference)
		}
		if !slices.Contains(texts, s.Text) {
			texts = append(texts, s.Text)
		}
	}
	visit(s)
	return texts
}

func (c *connection) byID(ctx context.Context, id int, want sr.SchemaType) (sr.Schema, error) {
	schema, err := c.api.SchemaByID(ctx, id)
	switch {
	case isNotFound(err):
		return schema, fmt.Errorf("unknown schema id %d: check that the writer uses the same schema registry", id)
	case err != nil:
		return schema, classify(err, fmt.Sprintf("fetch schema id %d", id))
	}
	return schema, checkType(schema, id, want)
}

func checkType(schema sr.Schema, id int, want sr.SchemaType) error {
	if strings.TrimSpace(schema.Schema) == "" {
		return serde.Retryable(fmt.Errorf("the answer for schema id %d holds no schema: check the schema registry's address", id))
	}
	if schema.Type != want {
		return fmt.Errorf("schema id %d is %s, not %s: use the serde for that format", id, schema.Type, want)
	}
	return nil
}

// withReferences fetches what schema refers to. seen starts empty.
func (c *connection) withReferences(ctx context.Context, schema sr.Schema, seen map[sr.SchemaReference]*Schema) (*Schema, error) {
	whole := &Schema{Text: schema.Schema}
	for _, reference := range schema.References {
		known, started := seen[reference]
		if !started {
			seen[reference] = nil
			if len(seen) > maxReferences {
				return nil, fmt.Errorf("the schema has more references than the limit of %d", maxReferences)
			}
			// A deleted version still serves the schemas that refer to it.
			found, err := c.api.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), reference.Subject, reference.Version)
			if err != nil {
				return nil, classify(err,
					fmt.Sprintf("fetch version %d of the referenced subject %q", reference.Version, reference.Subject))
			}
			known, err = c.withReferences(ctx, found.Schema, seen)
			if err != nil {
				return nil, err
			}
			known.Name = reference.Name
			known.Subject = reference.Subject
			seen[reference] = known
		}
		if known == nil {
			return nil, fmt.Errorf("the references of subject %q form a cycle", reference.Subject)
		}
		whole.References = append(whole.References, known)
	}
	return whole, nil
}

// publisher finds, and if allowed registers, schemas of one format.
type publisher struct {
	*connection
	kind     sr.SchemaType
	register bool
	versions map[*Schema]int
}

// request is s as the registry takes it, with a version for each reference.
func (p publisher) request(ctx context.Context, s *Schema) (sr.Schema, error) {
	request := sr.Schema{Schema: s.Text, Type: p.kind}
	for _, reference := range s.References {
		if p.versions[reference] == 0 {
			inner, err := p.request(ctx, reference)
			if err != nil {
				return request, err
			}
			found, err := p.publish(ctx, reference.Subject, inner)
			if err != nil {
				return request, err
			}
			p.versions[reference] = found.Version
		}
		request.References = append(request.References,
			sr.SchemaReference{Name: reference.Name, Subject: reference.Subject, Version: p.versions[reference]})
	}
	return request, nil
}

// publish looks the schema up first, which needs no right to write.
func (p publisher) publish(ctx context.Context, subject string, request sr.Schema) (sr.SubjectSchema, error) {
	found, err := p.api.LookupSchema(ctx, subject, request)
	if isNotFound(err) {
		if !p.register {
			return found, fmt.Errorf("the schema is not registered under subject %q: register it, or drop registry.LookUpOnly", subject)
		}
		_, err = p.api.RegisterSchema(ctx, subject, request, -1, -1)
		if err != nil {
			return found, classify(err, fmt.Sprintf("register the schema under subject %q", subject))
		}
		found, err = p.api.LookupSchema(ctx, subject, request)
		if isNotFound(err) {
			return found, serde.Retryable(fmt.Errorf("the schema just registered under subject %q is not visible yet", subject))
		}
	}
	switch {
	case err != nil:
		return found, classify(err, fmt.Sprintf("look up the schema under subject %q", subject))
	case found.ID <= 0:
		return found, serde.Retryable(fmt.Errorf("the answer for subject %q holds no id: check the schema registry's address", subject))
	}
	return found, nil
}
