package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/internal/storage/objectstore/flaky"
	"github.com/millrace/millrace/internal/storage/objectstore/storetest"
)

const testPartBytes = 10

// files is a checkpoint's contents, by name.
type files map[string]string

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func archiveIn(store objectstore.Store) *Archive {
	return NewBucket(store, "shop").Task("one", taskid.ID{Subtopology: "orders", Partition: 3})
}

func uploaderTo(store objectstore.Store) *Uploader {
	return NewUploader(archiveIn(store), testPartBytes, NewLimiter(0))
}

func tryUpload(t *testing.T, u *Uploader, contents files) (*Manifest, bool, error) {
	dir := t.TempDir()
	for name, content := range contents {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return u.Upload(t.Context(), dir, bytestore.Summary{Format: 1}, time.Now())
}

func upload(t *testing.T, u *Uploader, contents files) *Manifest {
	t.Helper()
	m, _, err := tryUpload(t, u, contents)
	must(t, err)
	return m
}

func readDir(t *testing.T, dir string) files {
	entries, err := os.ReadDir(dir)
	must(t, err)
	contents := files{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		must(t, err)
		contents[entry.Name()] = string(data)
	}
	return contents
}

// downloadNewest returns the files of the snapshot that a task would try first.
func downloadNewest(t *testing.T, store objectstore.Store) (files, error) {
	archive := archiveIn(store)
	entries, err := archive.Manifests(t.Context())
	if err != nil {
		return nil, err
	}
	m, err := archive.Read(t.Context(), entries[0].Name)
	if err != nil {
		return nil, err
	}
	d := NewDownloader(archive, t.TempDir())
	err = d.Download(t.Context(), m)
	return readDir(t, d.Dir()), err
}

func wantNewest(t *testing.T, store objectstore.Store, want files) {
	t.Helper()
	if got, err := downloadNewest(t, store); err != nil || !maps.Equal(got, want) {
		t.Fatalf("the newest snapshot is %q, %v; want %q", got, err, want)
	}
}

func partKey(part Part) string { return archiveIn(nil).key(partsDir, part.Name) }

// hooked calls a function before each write.
type hooked struct {
	objectstore.Store
	beforePut func(key string) error
}

func (h hooked) Put(ctx context.Context, key string, content io.Reader) error {
	if err := h.beforePut(key); err != nil {
		return err
	}
	return h.Store.Put(ctx, key, content)
}

func TestOnlyNewPartsAreSent(t *testing.T) {
	store := objectstore.Dir(t.TempDir())
	first := files{"1.sst": "a table of three parts", "MANIFEST-1": "0123456789ab", "LOCK": ""}
	upload(t, uploaderTo(store), first)
	wantNewest(t, store, first)

	restarted := uploaderTo(store)
	if _, published, err := tryUpload(t, restarted, first); published || err != nil {
		t.Errorf("the same tables were published again: %t, %v", published, err)
	}
	second := files{"1.sst": first["1.sst"], "2.sst": "new", "MANIFEST-1": "0123456789abcd", "LOCK": ""}
	m := upload(t, restarted, second)
	wantNewest(t, store, second)
	encoded, err := m.encode()
	must(t, err)
	if got, want := restarted.archive.bucket.Uploaded.Load(), len("new")+len("abcd")+len(encoded); got != int64(want) {
		t.Errorf("%d bytes were sent; want %d", got, want)
	}
}

func TestAnUploadThatFailsPublishesNothingAndTheNextGoesOnFromIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, contents := objectstore.Dir(t.TempDir()), files{"1.sst": "a table of three parts"}
		puts, allowed := 0, 2
		counting := hooked{store, func(string) error {
			if puts == allowed {
				return flaky.ErrInjected
			}
			puts++
			return nil
		}}
		if _, _, err := tryUpload(t, uploaderTo(counting), contents); !errors.Is(err, flaky.ErrInjected) {
			t.Fatalf("the upload returned %v", err)
		}
		if entries, err := archiveIn(store).Manifests(t.Context()); len(entries) > 0 || err != nil {
			t.Fatalf("the bucket has %v, %v", entries, err)
		}
		allowed = 4 // The third part, and the manifest.
		upload(t, uploaderTo(counting), contents)
		wantNewest(t, store, contents)
	})
}

func TestDamageIsFoundAndTheNextUploadMendsIt(t *testing.T) {
	for name, content := range map[string]string{"missing": "", "short": "0123", "long": "0123456789!", "changed": "0123456780"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store, contents := objectstore.Dir(t.TempDir()), files{"1.sst": "0123456789abc"}
				u := uploaderTo(store)
				m := upload(t, u, contents)
				key := partKey(m.Files[0].Parts[0])
				must(t, store.Delete(t.Context(), key))
				if content != "" {
					must(t, store.Put(t.Context(), key, strings.NewReader(content)))
				}
				checker, err := NewChecker(t.Context(), u.archive)
				must(t, err)
				if listed := checker.CheckListed(m); IsUnusable(listed) == (name == "changed") {
					t.Errorf("a check of the listing returned %v", listed)
				}
				_, err = downloadNewest(t, store)
				read := checker.CheckContents(t.Context(), m)
				if !IsUnusable(err) || !IsUnusable(read) || !strings.Contains(err.Error(), key) {
					t.Fatalf("a download returned %v, and a check %v", err, read)
				}
				if name == "changed" { // No listing shows it.
					u.Distrust(err)
				}
				upload(t, u, contents)
				wantNewest(t, store, contents)
			})
		})
	}
}

func TestADownloadKeepsTheFilesThatTheLastOneFinished(t *testing.T) {
	u := uploaderTo(objectstore.Dir(t.TempDir()))
	first := upload(t, u, files{"1.sst": "shared", "2.sst": "dropped", "MANIFEST-1": "old"})
	want := files{"1.sst": "shared", "3.sst": "added", "MANIFEST-1": "new"}
	second := upload(t, u, want)
	d := NewDownloader(u.archive, t.TempDir())
	must(t, d.Download(t.Context(), first), d.Download(t.Context(), second))
	moved := u.archive.bucket.Downloaded.Load() - first.Bytes()
	if got := readDir(t, d.Dir()); !maps.Equal(got, want) || moved != int64(len("added")+len("new")) {
		t.Errorf("the directory has %q, after %d more bytes", got, moved)
	}
}

func TestCollectionLeavesTheNewestTwoAndTheirPartsAlone(t *testing.T) {
	store := objectstore.Dir(t.TempDir())
	u := uploaderTo(store)
	stray := archiveIn(nil).prefix + partsDir + "notes.txt"
	must(t, store.Put(t.Context(), stray, strings.NewReader("not ours")))
	want := map[string]bool{stray: true}
	for i := range 5 {
		m := upload(t, u, files{"0.sst": "for ever", fmt.Sprintf("%d.sst", i+1): fmt.Sprint("table ", i)})
		for part := range m.parts() {
			want[partKey(part)] = want[partKey(part)] || i >= 3
		}
	}
	maps.DeleteFunc(want, func(_ string, kept bool) bool { return !kept })
	for _, c := range []struct {
		grace time.Duration
		left  int
	}{{time.Hour, 5}, {0, 2}} {
		must(t, u.archive.Collect(t.Context(), c.grace))
		if entries, err := u.archive.Manifests(t.Context()); err != nil || len(entries) != c.left || entries[0].Sequence != 5 {
			t.Fatalf("a grace of %v left %v, %v", c.grace, entries, err)
		}
	}
	if got := storetest.Keys(t, store, archiveIn(nil).prefix+partsDir); !slices.Equal(got, slices.Sorted(maps.Keys(want))) {
		t.Errorf("the parts are %q; want %v", got, want)
	}
}

// A deposed owner's upload reuses a part that the new owner has no use for, and is held up before its manifest.
func TestAnUploadThatIsOvertakenNeverLeavesTheNewestSnapshotDamaged(t *testing.T) {
	for overtakes := range 4 {
		store := objectstore.Dir(t.TempDir())
		slow := files{"1.sst": "reused", "2.sst": "slow"}
		upload(t, uploaderTo(store), files{"0.sst": "oldest"})
		upload(t, uploaderTo(store), files{"1.sst": "reused"})
		owner, want := uploaderTo(store), slow
		upload(t, uploaderTo(hooked{store, func(key string) error {
			for i := 0; i < overtakes && strings.Contains(key, manifestsDir); i++ {
				want = files{fmt.Sprintf("%d.sst", 10+i): fmt.Sprint("owner ", i)}
				upload(t, owner, want)
				must(t, owner.archive.Collect(t.Context(), 0))
			}
			return nil
		}}), slow)
		must(t, owner.archive.Collect(t.Context(), 0))
		got, err := downloadNewest(t, store)
		// After one overtake the two have the same number, and either may count as the newest.
		if tie := overtakes == 1 && maps.Equal(got, slow); err != nil || !maps.Equal(got, want) && !tie {
			t.Errorf("after %d overtakes, the newest snapshot is %q, %v", overtakes, got, err)
		}
	}
}

func TestAFlakyBucketNeverGivesWrongFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seed, sound := rand.Uint64(), objectstore.Dir(t.TempDir())
		t.Logf("seed %d", seed)
		store := flaky.New(sound, seed, flaky.Faults{Fail: 0.25, Hang: 0.05, Corrupt: 0.1})
		u, uploads, downloads := uploaderTo(store), 0, 0
		for i := range 40 {
			contents := files{"0.sst": "a table for ever", fmt.Sprintf("%d.sst", i+1): fmt.Sprint("table ", i)}
			if _, _, err := tryUpload(t, u, contents); err != nil {
				continue
			}
			uploads++
			_ = u.archive.Collect(t.Context(), 0) // It may be cut short anywhere.
			wantNewest(t, sound, contents)
			if got, err := downloadNewest(t, store); err == nil {
				downloads++
				if !maps.Equal(got, contents) {
					t.Fatalf("downloaded %q; want %q", got, contents)
				}
			}
		}
		if uploads < 10 || downloads < 5 || store.Injected() < 50 {
			t.Errorf("%d uploads and %d downloads passed, under %d faults", uploads, downloads, store.Injected())
		}
	})
}

// deaf ignores the contexts of its listings, as a file server that has gone does.
type deaf struct {
	objectstore.Store
	released chan struct{}
}

func (d deaf) List(context.Context, string) iter.Seq2[objectstore.Object, error] {
	return func(func(objectstore.Object, error) bool) { <-d.released }
}

func TestAStoreThatNeverReturnsCostsBoundedTimeAndGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := deaf{released: make(chan struct{})}
		archive := archiveIn(store)
		for range mostAbandoned {
			began := time.Now()
			if _, err := archive.Manifests(t.Context()); !errors.Is(err, ErrNoAnswer) || time.Since(began) > 7*time.Second {
				t.Fatalf("a listing returned %v after %v", err, time.Since(began))
			}
		}
		if left := archive.bucket.abandoned.Load(); left != mostAbandoned {
			t.Errorf("%d calls are left running", left)
		}
		close(store.released)
		synctest.Wait()
		_, err := archive.Manifests(t.Context())
		must(t, err)
	})
}

func TestUploadsKeepToTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		u := NewUploader(archiveIn(objectstore.Dir(t.TempDir())), 1000, NewLimiter(100))
		upload(t, u, files{"1.sst": strings.Repeat("a", 1000) + strings.Repeat("b", 1000)})
		if took := time.Since(began).Round(time.Second); took != 20*time.Second {
			t.Errorf("2,000 bytes at 100 a second took %v", took)
		}
	})
}
