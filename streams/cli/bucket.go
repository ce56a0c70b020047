package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"

	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/streams"
)

// Buckets lets the commands take a URL wherever they take a bucket. Without it they take only
// directories. Give it Open of package streams/bucket, and import the drivers that you need:
//
//	cli.Main("orders", topology, cli.Buckets(bucket.Open))
func Buckets(open func(ctx context.Context, url string) (*streams.Bucket, error)) Option {
	return Option{func(t *tool) { t.openURL = open }}
}

// bucket opens the path of a directory, or a URL.
func (t *tool) bucket(ctx context.Context, location string) (*streams.Bucket, error) {
	if location == "" {
		return nil, errors.New("the bucket's location is empty: give a directory or a URL")
	}
	if !objectstore.IsURL(location) {
		return streams.DirBucket(location), nil
	}
	address, err := url.Parse(location)
	if err == nil && address.Scheme == "file" && address.Host == "" && address.Path != "" && address.RawQuery == "" {
		return streams.DirBucket(filepath.FromSlash(address.Path)), nil
	}
	if t.openURL == nil {
		return nil, fmt.Errorf("this program cannot open %s: give its command line the option cli.Buckets(bucket.Open), "+
			"and import the driver from gocloud.dev/blob", objectstore.Redact(location))
	}
	return t.openURL(ctx, location)
}
