package snapshot

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/internal/storage/objectstore/storetest"
)

func TestTheStoredFormatIsReadAndWritten(t *testing.T) {
	golden, want := objectstore.Dir("testdata/format1"), files{"000007.sst": "0123456789abc", "LOCK": ""}
	wantNewest(t, golden, want)
	entries, err := archiveIn(golden).Manifests(t.Context())
	must(t, err)
	m, err := archiveIn(golden).Read(t.Context(), entries[0].Name)
	must(t, err)
	position := m.State.Position(bytestore.Spec{Name: "counts", Changelog: "shop-counts-changelog"})
	if position != (bytestore.Position{TopicID: "topic", Offset: 42, CaughtUp: 1799999999000}) || m.State.Checkpoint.Epoch != "first" {
		t.Errorf("the state is %+v", m.State)
	}

	dir, store := t.TempDir(), objectstore.Dir(t.TempDir())
	for name, content := range want {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	_, _, err = uploaderTo(store).Upload(t.Context(), dir, m.State, time.UnixMilli(1800000000000))
	must(t, err)
	// The keys hold the hashes of the contents.
	if got, want := storetest.Keys(t, store, ""), storetest.Keys(t, golden, ""); !slices.Equal(got, want) {
		t.Errorf("the objects are %q; want %q", got, want)
	}
}

func TestBadManifestsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"format":2,"files":7}`:                                   "format 2, of a newer release",
		`{"format":1,"state":{"format":2}}`:                        "state of format 2",
		`{"format":1,"files":[{"name":"../lock"}]}`:                `the file "../lock"`,
		`{"format":1,"files":[{"name":"a"},{"name":"a"}]}`:         `the file "a"`,
		`{"format":1,"files":[{"name":"a","parts":[{"size":1}]}]}`: "lists the part",
		`{"format":1`: "is not a manifest",
	} {
		if _, err := decodeManifest([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v; want %q", text, err, want)
		}
	}
}
