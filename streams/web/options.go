package web

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/millrace/millrace/internal/engine/task"
)

// Option is a setting of the handler.
type Option struct{ apply func(*config) error }

type config struct {
	tokens      []string
	middleware  []func(http.Handler) http.Handler
	address     string
	transport   http.RoundTripper
	stores      []string
	mounts      []mount
	hotKeys     bool
	deadLetters bool
}

type mount struct {
	path    string
	handler http.Handler
}

func configure(options []Option) (c config, err error) {
	for _, option := range options {
		if option.apply != nil {
			err = errors.Join(err, option.apply(&c))
		}
	}
	if err == nil && len(c.tokens) == 0 && len(c.middleware) == 0 {
		err = errors.New("nothing guards the handler: give it a web.Token or a web.Middleware")
	}
	return c, err
}

const minTokenLength = 16

// Token makes requests carry the header "Authorization: Bearer TOKEN", and sends it
// to the other instances, so give them all the same. It has at least 16 characters.
// Health, readiness and the dashboard's static files need none.
//
// To change the token in a running group, deploy three times: with the new one also
// accepted, with the two swapped, and with the new one alone.
func Token(token string, alsoAccepted ...string) Option {
	return Option{func(c *config) error {
		c.tokens = append([]string{token}, alsoAccepted...)
		for _, token := range c.tokens {
			if len(token) < minTokenLength || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
				return fmt.Errorf("the token must be at least %d printable ASCII characters, with no spaces: "+
					"make one with `openssl rand -hex 16`", minTokenLength)
			}
		}
		return nil
	}}
}

// Middleware puts a guard of your own around the routes that a [Token] guards, in
// its place or before it. Requests from other instances meet it too: give them their
// credentials with [Transport]. The first one given is the outermost. In every request
// that reads a store, PathValue("name") is the store's name.
func Middleware(guard func(http.Handler) http.Handler) Option {
	return Option{func(c *config) error {
		if guard == nil {
			return errors.New("the Middleware is nil: pass a function")
		}
		c.middleware = append(c.middleware, guard)
		return nil
	}}
}

// Stores names the stores that may be read over HTTP, by clients and by other
// instances. The default is none.
func Stores(names ...string) Option {
	return Option{func(c *config) error {
		c.stores = append(c.stores, names...)
		return nil
	}}
}

// Advertise tells the group the URL at which other instances reach this handler,
// with its prefix if it has one, as in "http://10.0.0.7:8080/millrace". Without one,
// they cannot ask this instance for its keys.
func Advertise(address string) Option {
	return Option{func(c *config) (err error) {
		c.address, err = checkAddress(address)
		return err
	}}
}

const maxAddressLength = 1024

func checkAddress(address string) (string, error) {
	u, err := url.Parse(address)
	if err != nil || len(address) > maxAddressLength || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" ||
		u.User != nil || strings.ContainsAny(address, "?#") {
		// Not quoted, since it may hold a password.
		return "", errors.New(
			"the advertised address must be an http or https URL with no user, query or fragment, as in http://10.0.0.7:8080")
	}
	return strings.TrimRight(address, "/"), nil
}

// Transport carries the requests to other instances, as for TLS or for the
// credentials that a [Middleware] wants. The default uses no proxy. Redirects are
// never followed.
func Transport(transport http.RoundTripper) Option {
	return Option{func(c *config) error {
		c.transport = transport
		if transport == nil {
			return errors.New("the Transport is nil: pass one, or leave the option out")
		}
		return nil
	}}
}

// Mount serves GET requests for one more path, such as "/metrics", behind the guard.
func Mount(path string, handler http.Handler) Option {
	return Option{func(c *config) error {
		if handler == nil || !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "/v1/") {
			return fmt.Errorf("cannot mount %q: give a handler, and a path that starts with a slash and is not under /v1/", path)
		}
		c.mounts = append(c.mounts, mount{path, handler})
		return nil
	}}
}

func (h *handler) addMounts() error {
	for _, m := range h.mounts {
		// The mux panics at a pattern that is malformed or taken.
		if task.Protect(func() error { h.guarded("GET "+m.path, m.handler); return nil }) != nil {
			return fmt.Errorf("cannot mount %q, which is malformed or in use: choose another path", m.path)
		}
	}
	return nil
}
