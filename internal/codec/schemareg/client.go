// Package schemareg is the part of the registry serdes that every format shares:
// the wire format, subjects, caches, and telling an outage from bad data.
package schemareg

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace/millrace/serde"
)

const (
	maxResponseSize = 8 << 20
	maxReferences   = 100
)

// Config says how to reach a registry.
type Config struct {
	URLs      []string
	TLS       *tls.Config
	Authorize func(*http.Request) error
	Headers   http.Header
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
	// IgnoredRules names rules that need not run. IgnoreAllRules stands for every name.
	IgnoredRules   []string
	IgnoreAllRules bool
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
	for name, values := range config.Headers {
		// The value stays out of the message, since it may be a secret.
		if !headerName.MatchString(name) || strings.ContainsFunc(strings.Join(values, ""), unicode.IsControl) {
			return nil, fmt.Errorf("schema registry: the header %q has a name or a value that HTTP does not allow", name)
		}
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config.TLS, DisableKeepAlives: true}
	api, err := sr.NewClient(
		sr.URLs(config.URLs...),
		sr.UserAgent("millrace"),
		sr.PreReq(config.prepare),
		sr.HTTPClient(&http.Client{Timeout: config.Timeout, Transport: boundedTransport{transport}}),
	)
	if err != nil {
		return nil, fmt.Errorf("schema registry: %w", err)
	}
	return &Client{conn: &connection{api: api, cacheSize: config.CacheSize}}, nil
}

var headerName = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")

func (c Config) prepare(request *http.Request) error {
	maps.Copy(request.Header, c.Headers.Clone())
	if c.Authorize == nil {
		return nil
	}
	return c.Authorize(request)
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
