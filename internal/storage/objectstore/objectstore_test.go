package objectstore_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/internal/storage/objectstore/storetest"
)

func TestADirectoryIsAStore(t *testing.T) {
	storetest.Run(t, objectstore.Dir(filepath.Join(t.TempDir(), "new")))
}

func TestAPartOfAStoreIsAStore(t *testing.T) {
	whole := objectstore.Dir(t.TempDir())
	if err := whole.Put(t.Context(), "some/partner", strings.NewReader("x")); err != nil {
		t.Fatal(err)
	}
	storetest.Run(t, objectstore.Under(whole, "/some/part/"))
}

func TestKeysCannotLeaveTheDirectory(t *testing.T) {
	store := objectstore.Dir(filepath.Join(t.TempDir(), "inner"))
	for _, key := range []string{"../out", "a/../../out", "", ".", "a//b", ".partial/x"} {
		if store.Put(t.Context(), key, strings.NewReader("x")) == nil {
			t.Errorf("the key %q was taken", key)
		}
	}
}

func TestWhatAKilledWriterLeftIsRemoved(t *testing.T) {
	dir := t.TempDir()
	left, longAgo := filepath.Join(dir, ".partial", "left"), time.Now().Add(-48*time.Hour)
	for _, err := range []error{
		os.Mkdir(filepath.Dir(left), 0o700), os.WriteFile(left, nil, 0o600), os.Chtimes(left, longAgo, longAgo),
		objectstore.Dir(dir).Put(t.Context(), "key", strings.NewReader("x")),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if _, err := os.Stat(left); err == nil {
		t.Error("the abandoned file is still there")
	}
}

func TestURLsLoseTheirSecrets(t *testing.T) {
	got := objectstore.Redact(`open s3://user:sec/ret@name/dir?token=secret failed: GET "https://host/key?sig=secret": EOF`)
	if want := `open s3://name/dir failed: GET "https://host/key": EOF`; got != want {
		t.Errorf("got %s; want %s", got, want)
	}
}
