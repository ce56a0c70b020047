package streams

import "github.com/millrace/millrace/internal/storage/objectstore"

// Bucket is a place for snapshots and savepoints. Get one from [DirBucket], or from
// package streams/bucket for S3, Google Cloud Storage or Azure Blob Storage.
type Bucket objectstore.Bucket

// DirBucket returns a bucket that is a directory, such as one on a network file system. The first
// write creates it, and processes may share it. For an empty path it returns nil, which is refused.
func DirBucket(path string) *Bucket {
	if path == "" {
		return nil
	}
	return (*Bucket)(objectstore.NewBucket(objectstore.Dir(path), path))
}
