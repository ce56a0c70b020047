// Package bucket keeps snapshots and savepoints in S3, Google Cloud Storage, Azure Blob Storage or
// any other bucket of gocloud.dev/blob. No other package of Millrace links that library.
//
// The program imports the driver that it needs. [From] takes a bucket that is open, and [Open] a URL.
// To let the command line take URLs, give it cli.Buckets(bucket.Open).
package bucket

import (
	"context"
	"fmt"
	"net/url"

	"gocloud.dev/blob"

	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/streams"
)

// From adapts a bucket that you have opened. Close it only after all that uses it has returned.
// For a part of a bucket, use [blob.PrefixedBucket]. From(nil) is nil, which the options refuse.
func From(bucket *blob.Bucket) *streams.Bucket {
	if bucket == nil {
		return nil
	}
	return (*streams.Bucket)(objectstore.NewBucket(store{bucket}, "the program's bucket"))
}

// Open opens a URL such as "s3://name/some/prefix?region=eu-west-1", with the driver that the program has
// imported for its scheme. The path is a prefix in the bucket. The query goes to the driver, and errors
// and logs leave it out. The bucket stays open while the process runs; to close one, use [From].
func Open(ctx context.Context, location string) (*streams.Bucket, error) {
	name := objectstore.Redact(location)
	address, err := url.Parse(location)
	if err != nil || !objectstore.IsURL(location) {
		// The parser's error quotes the secrets.
		return nil, fmt.Errorf("%q is not a bucket's URL: write it as s3://name/prefix, with special characters escaped", name)
	}
	if !blob.DefaultURLMux().ValidBucketScheme(address.Scheme) {
		return nil, fmt.Errorf("open %s: this program has no driver for %s://: import one, as gocloud.dev/blob/s3blob is for s3://",
			name, address.Scheme)
	}
	prefix := ""
	// Only the driver for files reads the path.
	if address.Scheme != "file" {
		prefix = address.Path
		address.Path, address.RawPath = "", ""
	}
	// Some drivers keep the context, to renew their credentials with.
	bucket, err := blob.DefaultURLMux().OpenBucketURL(context.WithoutCancel(ctx), address)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", name, translate(err))
	}
	return (*streams.Bucket)(objectstore.NewBucket(objectstore.Under(store{bucket}, prefix), name)), nil
}
