// Package storetest checks that an implementation keeps the promises of objectstore.Store. Only tests import it.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/millrace/millrace/internal/storage/objectstore"
)

// Keys returns the keys with a prefix, sorted.
func Keys(t testing.TB, store objectstore.Store, prefix string) []string {
	t.Helper()
	var keys []string
	for object, err := range store.List(t.Context(), prefix) {
		must(t, err)
		keys = append(keys, object.Key)
	}
	slices.Sort(keys)
	return keys
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Run checks an empty store.
func Run(t *testing.T, store objectstore.Store) {
	ctx := t.Context()
	wantKeys := func(prefix string, want ...string) {
		t.Helper()
		if got := Keys(t, store, prefix); !slices.Equal(got, want) {
			t.Errorf("the keys that start with %q are %q; want %q", prefix, got, want)
		}
	}
	wantKeys("")
	contents := map[string][]byte{"a/b/empty": {}, "a/b/large": bytes.Repeat([]byte("0123456789"), 300_000), "a/c d%": {1}, "ab": {2}}
	must(t, store.Put(ctx, "ab", strings.NewReader("to be replaced")))
	for key, content := range contents {
		must(t, store.Put(ctx, key, bytes.NewReader(content)))
		got, err := objectstore.ReadAll(ctx, store, key, int64(len(content)))
		must(t, err)
		object, err := store.Stat(ctx, key)
		must(t, err)
		if !bytes.Equal(got, content) || object.Key != key || object.Size != int64(len(content)) || object.Modified.IsZero() {
			t.Errorf("%s came back as %d bytes and %+v; want %d bytes", key, len(got), object, len(content))
		}
	}
	wantKeys("a/", "a/b/empty", "a/b/large", "a/c d%")
	wantKeys("a/b/l", "a/b/large")
	wantKeys("none/")

	broken := errors.New("the content broke off")
	if err := store.Put(ctx, "torn", io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken))); !errors.Is(err, broken) {
		t.Errorf("a write of content that fails returned %v", err)
	}
	ended, cancel := context.WithCancel(ctx)
	cancel()
	if store.Put(ended, "cancelled", strings.NewReader("x")) == nil {
		t.Error("a write under an ended context passed")
	}
	must(t, store.Delete(ctx, "a/b/large"))
	must(t, store.Delete(ctx, "a/b/large"))
	wantKeys("", "a/b/empty", "a/c d%", "ab")
	_, getErr := store.Get(ctx, "a/b/large")
	_, statErr := store.Stat(ctx, "a/b/large")
	if !errors.Is(getErr, objectstore.ErrNotFound) || !errors.Is(statErr, objectstore.ErrNotFound) {
		t.Errorf("reads of a deleted object returned %v and %v", getErr, statErr)
	}
}
