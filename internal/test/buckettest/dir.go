//go:build !s3

package buckettest

import (
	"testing"

	"github.com/millrace/millrace/streams"
)

func newBucket(t testing.TB) *streams.Bucket { return streams.DirBucket(t.TempDir()) }
