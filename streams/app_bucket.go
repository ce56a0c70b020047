package streams

import "github.com/millrace/millrace/internal/storage/objectstore"

// Bucket is a place for snapshots and savepoints. Get one from [OpenBucket], or from
// package streams/bucket for a gocloud.dev bucket that you have opened yourself.
type Bucket objectstore.Bucket

// OpenBucket returns the bucket at a location: the path of a directory, or a URL such as
// "s3://name/some/prefix?region=eu-west-1". For a URL other than file://, the program must import
// package streams/bucket and the scheme's driver. It does not connect, and the bucket needs no closing.
func OpenBucket(location string) (*Bucket, error) {
	bucket, err := objectstore.Open(location)
	return (*Bucket)(bucket), err
}
