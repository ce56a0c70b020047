//go:build s3

package buckettest

import (
	"crypto/rand"
	"net/url"
	"os"
	"testing"

	_ "gocloud.dev/blob/s3blob" // The driver.

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/bucket"
)

// serverURL returns the URL of the bucket that the command s3 has made.
func serverURL(t testing.TB) *url.URL {
	t.Helper()
	address, err := url.Parse(os.Getenv("MILLRACE_TEST_BUCKET"))
	// With no endpoint, the driver would turn to Amazon's.
	if err != nil || address.Query().Get("endpoint") == "" {
		t.Fatal("MILLRACE_TEST_BUCKET names no server: run these tests with make test-s3")
	}
	return address
}

func open(t testing.TB, address *url.URL) *streams.Bucket {
	t.Helper()
	opened, err := bucket.Open(t.Context(), address.String())
	if err != nil {
		t.Fatal(err)
	}
	return opened
}

func newBucket(t testing.TB) *streams.Bucket { return open(t, serverURL(t).JoinPath(rand.Text())) }
