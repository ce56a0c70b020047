package objectstore

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"sync"
)

// Bucket is a store with a name. It is what a public *streams.Bucket converts to.
type Bucket struct {
	store Store
	name  string
}

// NewBucket names a store. The name goes into logs and errors.
func NewBucket(store Store, name string) *Bucket { return &Bucket{store: store, name: name} }

// Store returns the bucket's objects, or nil for a nil or zero bucket.
func (b *Bucket) Store() Store {
	if b == nil {
		return nil
	}
	return b.store
}

// String returns the bucket's name, which holds no secret.
func (b *Bucket) String() string { return b.name }

// Opener returns the store that a URL names. It does not connect, so that an outage is an error of each request.
type Opener func(*url.URL) (Store, error)

// AnyScheme registers an opener for the schemes that have none of their own.
const AnyScheme = "*"

var openers sync.Map

// Register has [Open] use an opener for a URL scheme. A package does so when it is linked, as with database/sql,
// which is how a command line that does not import a cloud SDK comes to open its buckets.
func Register(scheme string, open Opener) { openers.Store(scheme, open) }

var (
	startsWithScheme = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]+://`)
	urlWithSecrets   = regexp.MustCompile(`([a-zA-Z][a-zA-Z0-9+.-]+://)(?:[^\s"?]*@)?([^\s"?]*)(?:\?[^\s"]*)?`)
)

// IsURL tells a URL from the path of a directory.
func IsURL(location string) bool { return startsWithScheme.MatchString(location) }

// Redact takes the user, the password and the query out of each URL in a text.
func Redact(text string) string { return urlWithSecrets.ReplaceAllString(text, "$1$2") }

// Open returns the bucket at a location: the path of a directory, a file:// URL, or a URL such as
// s3://name/some/prefix?region=eu-west-1. It does no I/O, and the bucket needs no closing.
func Open(location string) (*Bucket, error) {
	if location == "" {
		return nil, errors.New("the bucket's location is empty: give a directory or a URL")
	}
	if !IsURL(location) {
		return NewBucket(Dir(location), location), nil
	}
	name := Redact(location)
	address, err := url.Parse(location)
	if err != nil {
		// The parser's error quotes the secrets.
		return nil, fmt.Errorf("the bucket's location %s is not a valid URL: escape its special characters", name)
	}
	if address.Scheme == "file" && address.Host == "" && address.Path != "" && address.RawQuery == "" {
		return NewBucket(Dir(filepath.FromSlash(address.Path)), name), nil
	}
	open, found := openers.Load(address.Scheme)
	if !found {
		open, found = openers.Load(AnyScheme)
	}
	if !found {
		return nil, fmt.Errorf("this program cannot open %s: import Millrace's package streams/bucket, "+
			"and the driver for %s:// from gocloud.dev/blob", name, address.Scheme)
	}
	store, err := open.(Opener)(address)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", name, err)
	}
	return NewBucket(store, name), nil
}
