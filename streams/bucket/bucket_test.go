package bucket_test

import (
	"strings"
	"testing"

	"gocloud.dev/blob/memblob"

	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/internal/storage/objectstore/storetest"
	"github.com/millrace/millrace/streams/bucket"
)

func TestAnAdaptedBucketIsAStore(t *testing.T) {
	storetest.Run(t, (*objectstore.Bucket)(bucket.From(memblob.OpenBucket(nil))).Store())
}

func TestAURLOpensAStore(t *testing.T) {
	opened, err := bucket.Open(t.Context(), "mem://name/some/prefix")
	if err != nil {
		t.Fatal(err)
	}
	storetest.Run(t, (*objectstore.Bucket)(opened).Store())
}

func TestErrorsNameTheCauseAndNoSecret(t *testing.T) {
	for location, want := range map[string]string{
		"nosuch://name?token=secret":   "no driver for nosuch://",
		"mem://name?token=secret":      "token",
		"mem://user:%zzsecret@name/in": `"mem://name/in" is not a bucket's URL`,
	} {
		_, err := bucket.Open(t.Context(), location)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gave %v; want %q, and no secret", location, err, want)
		}
	}
}
