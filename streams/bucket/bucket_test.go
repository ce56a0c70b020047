package bucket_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"gocloud.dev/blob/memblob"

	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/internal/storage/objectstore/storetest"
	"github.com/millrace/millrace/streams/bucket"
)

func open(t *testing.T, location string) objectstore.Store {
	t.Helper()
	opened, err := objectstore.Open(location)
	if err != nil {
		t.Fatal(err)
	}
	return opened.Store()
}

func TestAnAdaptedBucketIsAStore(t *testing.T) {
	storetest.Run(t, (*objectstore.Bucket)(bucket.From(memblob.OpenBucket(nil))).Store())
}

func TestThePathOfAURLIsAPrefix(t *testing.T) {
	root := "mem://" + rand.Text()
	storetest.Run(t, open(t, root+"/some/prefix"))
	if keys := storetest.Keys(t, open(t, root), "some/prefix/ab"); len(keys) != 1 {
		t.Errorf("the whole bucket has %q", keys)
	}
}

func TestErrorsNameTheCauseAndNoSecret(t *testing.T) {
	_, noDriver := objectstore.Open("nosuch://name?token=secret")
	_, refused := open(t, "mem://name?token=secret").Stat(t.Context(), "key")
	for want, err := range map[string]error{"no driver for nosuch://": noDriver, "token": refused} {
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("the error is %v; want %q, and no secret", err, want)
		}
	}
}
