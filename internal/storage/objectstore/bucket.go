package objectstore

import "regexp"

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

var (
	startsWithScheme = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]+://`)
	urlWithSecrets   = regexp.MustCompile(`([a-zA-Z][a-zA-Z0-9+.-]+://)(?:[^\s"?]*@)?([^\s"?]*)(?:\?[^\s"]*)?`)
)

// IsURL tells a URL from the path of a directory.
func IsURL(location string) bool { return startsWithScheme.MatchString(location) }

// Redact takes the user, the password and the query out of each URL in a text.
func Redact(text string) string { return urlWithSecrets.ReplaceAllString(text, "$1$2") }
