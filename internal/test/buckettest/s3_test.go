//go:build s3

package buckettest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/internal/storage/objectstore/storetest"
)

func TestAnObjectOfSeveralUploadsComesBackWhole(t *testing.T) {
	store, content := Store(New(t)), make([]byte, 23<<20)
	_, _ = rand.Read(content) // It never fails.
	if err := store.Put(t.Context(), "large", bytes.NewReader(content)); err != nil {
		t.Fatal(err)
	}
	if got, err := objectstore.ReadAll(t.Context(), store, "large", int64(len(content))); err != nil || !bytes.Equal(got, content) {
		t.Errorf("%d bytes came back, and not the %d that were written: %v", len(got), len(content), err)
	}
}

func TestAListingOfSeveralPagesIsWhole(t *testing.T) {
	store := Store(New(t))
	var want []string
	for i := range 1010 {
		want = append(want, fmt.Sprintf("dir/%04d", i))
		if err := store.Put(t.Context(), want[i], strings.NewReader("")); err != nil {
			t.Fatal(err)
		}
	}
	if got := storetest.Keys(t, store, "dir/"); !slices.Equal(got, want) {
		t.Errorf("the listing has %d keys; want %d", len(got), len(want))
	}
}

func TestThePathOfAURLIsAPrefix(t *testing.T) {
	dir := rand.Text()
	if err := Store(open(t, serverURL(t).JoinPath(dir, "inner"))).Put(t.Context(), "key", strings.NewReader("x")); err != nil {
		t.Fatal(err)
	}
	if _, err := Store(open(t, serverURL(t))).Stat(t.Context(), dir+"/inner/key"); err != nil {
		t.Error(err)
	}
}

func TestAWrongSecretIsNotTakenForAMissingObject(t *testing.T) {
	t.Setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
	_, err := Store(New(t)).Get(t.Context(), "key")
	if err == nil || errors.Is(err, objectstore.ErrNotFound) || strings.Contains(err.Error(), "mistyped") {
		t.Errorf("the read returned %v", err)
	}
}
