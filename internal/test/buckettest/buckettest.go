// Package buckettest gives tests a bucket: a directory or, under `make test-s3`, a place on a real S3 server.
// That target builds with the tag s3, without which no test links the AWS SDK.
//
// Only tests call it.
package buckettest

import (
	"testing"

	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/streams"
)

// New returns an empty bucket that is the test's own.
func New(t testing.TB) *streams.Bucket {
	t.Helper()
	return newBucket(t)
}

// Store returns a bucket's objects.
func Store(bucket *streams.Bucket) objectstore.Store { return (*objectstore.Bucket)(bucket).Store() }

// Over returns a bucket of some objects, such as a flaky store's.
func Over(store objectstore.Store) *streams.Bucket {
	return (*streams.Bucket)(objectstore.NewBucket(store, "the test's bucket"))
}
