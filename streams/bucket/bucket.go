// Package bucket keeps snapshots and savepoints in S3, Google Cloud Storage, Azure Blob Storage or
// any other bucket of gocloud.dev/blob. No other package of Millrace links that library.
//
// Importing it, with a driver, lets [streams.OpenBucket] and every command take the driver's URLs:
//
//	import (
//		_ "github.com/millrace/millrace/streams/bucket"
//		_ "gocloud.dev/blob/s3blob"
//	)
//
// A URL's path is a prefix in the bucket, and its query goes to the driver:
// "s3://name/some/prefix?region=eu-west-1". Errors and logs leave the query out.
package bucket

import (
	"context"
	"fmt"
	"net/url"
	"sync"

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
	opened := store{open: func(context.Context) (*blob.Bucket, error) { return bucket, nil }}
	return (*streams.Bucket)(objectstore.NewBucket(opened, "the program's bucket"))
}

func init() { objectstore.Register(objectstore.AnyScheme, openURL) }

func openURL(address *url.URL) (objectstore.Store, error) {
	if !blob.DefaultURLMux().ValidBucketScheme(address.Scheme) {
		return nil, fmt.Errorf("this program has no driver for %s://: import one, as gocloud.dev/blob/s3blob is for s3://", address.Scheme)
	}
	root, prefix := *address, ""
	// Only the driver for files reads the path.
	if root.Scheme != "file" {
		prefix = root.Path
		root.Path, root.RawPath = "", ""
	}
	return objectstore.Under(store{open: func(ctx context.Context) (*blob.Bucket, error) { return shared(ctx, &root) }}, prefix), nil
}

// byURL holds the buckets that URLs have opened. They stay open, so that all users of one share its connections.
var byURL sync.Map

// shared opens a bucket at its first request, since a driver may need the network to find its credentials.
func shared(ctx context.Context, root *url.URL) (*blob.Bucket, error) {
	if bucket, found := byURL.Load(root.String()); found {
		return bucket.(*blob.Bucket), nil
	}
	// Some drivers keep the context, to renew their credentials with.
	opened, err := blob.DefaultURLMux().OpenBucketURL(context.WithoutCancel(ctx), root)
	if err != nil {
		return nil, err
	}
	bucket, lostRace := byURL.LoadOrStore(root.String(), opened)
	if lostRace {
		_ = opened.Close() // It was never used.
	}
	return bucket.(*blob.Bucket), nil
}
