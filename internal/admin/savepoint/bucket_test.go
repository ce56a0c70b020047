package savepoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/internal/storage/objectstore/flaky"
)

func inBucket(t *testing.T, faults flaky.Faults) (Location, *flaky.Store, string) {
	dir := t.TempDir()
	store := flaky.New(objectstore.Dir(dir), 1, faults)
	at, err := Locate(objectstore.NewBucket(store, "bucket"), "all/")
	must(t, err)
	return at, store, filepath.Join(dir, "all")
}

func hour(n int) time.Time { return time.Date(2026, 1, 31, n, 0, 0, 0, time.UTC) }

// draft has a row with a value in each of three partitions.
func draft(t *testing.T, at Location, value string) (*Draft, Manifest) {
	t.Helper()
	d, err := NewDraft(t.Context(), at, t.TempDir())
	must(t, err)
	store := Store{Name: "rows", Log: Log{Partitions: 3}}
	for partition := range store.Partitions {
		must(t, d.Write(&store.Log, Stores, store.Name, partition, func(add func(*record.Raw) error) error {
			return add(&record.Raw{Key: fmt.Append(nil, partition), Value: []byte(value)})
		}))
	}
	return d, Manifest{Application: "app", Stores: []Store{store}}
}

func finish(ctx context.Context, d *Draft, m Manifest) error {
	meter := operation.NewMeter(ctx, nil, 0)
	defer meter.Close()
	defer d.Close()
	_, err := d.Finish(m, meter)
	return err
}

func put(t *testing.T, at Location, app string, created time.Time) {
	t.Helper()
	d, m := draft(t, at, "value")
	m.Application = app
	m.Created = created
	must(t, finish(t.Context(), d, m))
}

func values(t *testing.T, at Location) (string, error) {
	saved, err := at.Open(t.Context())
	if err != nil {
		return "", err
	}
	defer saved.Close()
	meter := operation.NewMeter(t.Context(), nil, 0)
	defer meter.Close()
	if err := saved.Verify(meter); err != nil {
		return "", err
	}
	var rows []string
	for _, file := range saved.files() {
		must(t, saved.Each(*file, func(r *record.Raw) error {
			rows = append(rows, fmt.Sprintf("%s=%s", r.Key, r.Value))
			return nil
		}))
	}
	return strings.Join(rows, " "), nil
}

func wantValues(t *testing.T, at Location, want string) {
	t.Helper()
	if got, err := values(t, at); err != nil || got != want {
		t.Fatalf("got %q and %v, want %q", got, err, want)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
}

func TestAFlakyBucketKeepsASavepoint(t *testing.T) {
	t.Parallel()
	at, store, dir := inBucket(t, flaky.Faults{Fail: 0.25, Corrupt: 0.1})
	put(t, at, "app", hour(1))
	for range 3 {
		wantValues(t, at, "0=value 1=value 2=value")
	}
	if store.Injected() == 0 {
		t.Error("no request failed")
	}
	// Its objects, copied to a directory, are a savepoint too.
	must(t, verify(t, dir))
	_, err := NewDraft(t.Context(), at, t.TempDir())
	wantError(t, err, "never overwritten")
}

func TestTheLoserOfTwoUploadsHarmsNothing(t *testing.T) {
	t.Parallel()
	at, _, dir := inBucket(t, flaky.Faults{})
	first, firstManifest := draft(t, at, "first")
	second, secondManifest := draft(t, at, "second")
	must(t, finish(t.Context(), first, firstManifest))
	if err := finish(t.Context(), second, secondManifest); !errors.Is(err, ErrExists) {
		t.Errorf("the second upload ended with %v", err)
	}
	wantValues(t, at, "0=first 1=first 2=first")
	if files, _ := filepath.Glob(filepath.Join(dir, "*", "*")); len(files) != 3 {
		t.Errorf("the bucket has %q", files)
	}
}

func TestDamageInABucketIsFound(t *testing.T) {
	t.Parallel()
	at, _, dir := inBucket(t, flaky.Faults{})
	put(t, at, "app", hour(1))
	files, _ := filepath.Glob(filepath.Join(dir, Stores, "*"))
	must(t, os.WriteFile(files[1], []byte("other"), 0o600))
	_, err := values(t, at)
	wantError(t, err, "does not match its checksum")
	must(t, os.Remove(files[1]))
	_, err = values(t, at)
	wantError(t, err, "is missing")
	_, err = values(t, at.Child("nothing"))
	wantError(t, err, "is not a savepoint")
}

func TestAnOutageHidesNoSavepoint(t *testing.T) {
	t.Parallel()
	at, store, _ := inBucket(t, flaky.Faults{})
	d, m := draft(t, at.Child("a"), "value")
	store.Set(flaky.Faults{Hang: 1, HangFor: time.Millisecond})
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, _, err := at.Latest(ctx, "app", hour(9))
	wantError(t, err, "failed on purpose")
	store.Set(flaky.Faults{})
	if err := finish(ctx, d, m); err == nil {
		t.Error("an upload outlived its context")
	}
	put(t, at.Child("a"), "app", hour(1))
}

func TestAKilledDraftLeavesNoStagingFiles(t *testing.T) {
	t.Parallel()
	at, _, _ := inBucket(t, flaky.Faults{})
	staging := t.TempDir()
	left := filepath.Join(staging, "0", scratchDir, "left")
	must(t, os.MkdirAll(left, 0o700))
	first, err := NewDraft(t.Context(), at, staging)
	must(t, err)
	defer first.Close()
	second, err := NewDraft(t.Context(), at, staging)
	must(t, err)
	defer second.Close()
	if _, err := os.Stat(left); err == nil || first.dir == second.dir {
		t.Errorf("the drafts are in %q and %q, and the old file gives %v", first.dir, second.dir, err)
	}
}

func TestCollections(t *testing.T) {
	t.Parallel()
	remote, _, remoteDir := inBucket(t, flaky.Faults{})
	localDir := t.TempDir()
	for dir, all := range map[string]Location{remoteDir: remote, localDir: {name: localDir}} {
		put(t, all.Child("c"), "app", hour(1))
		put(t, all.Child("b"), "app", hour(3))
		put(t, all.Child("torn"), "app", hour(2))
		must(t, os.Truncate(filepath.Join(dir, "torn", manifestFile), 9), os.MkdirAll(filepath.Join(dir, "begun", workDir), 0o700),
			os.WriteFile(filepath.Join(dir, "begun", workDir, "x"), nil, 0o600), os.WriteFile(filepath.Join(dir, "c", "notes"), nil, 0o600))
		latest := func(app string, at time.Time) (string, error) {
			saved, notes, err := all.Latest(t.Context(), app, at)
			if err != nil {
				return "", err
			}
			return fmt.Sprint(filepath.Base(saved.Location.String()), len(notes)), nil
		}
		for at, want := range map[time.Time]string{hour(1): "c1", hour(3).Add(-1): "c1", hour(3): "b1"} {
			if got, err := latest("copy", at); got != want {
				t.Errorf("at %v: got %q and %v, want %q", at, got, err, want)
			}
		}
		_, err := latest("app", hour(0))
		wantError(t, err, "give a later time")
		put(t, all.Child("a"), "other", hour(4))
		if got, err := latest("app", hour(5)); got != "b1" {
			t.Errorf("beside another application's: got %q and %v", got, err)
		}
		_, err = latest("copy", hour(5))
		wantError(t, err, `none of "copy"`)

		must(t, all.Child("c").Delete(t.Context()))
		entries, err := all.List(t.Context())
		var names []string
		for _, entry := range entries {
			names = append(names, entry.Name)
		}
		if want := []string{"begun", "torn", "b", "a"}; err != nil || !slices.Equal(names, want) {
			t.Errorf("listed %q and %v, want %q", names, err, want)
		}
		if left, _ := filepath.Glob(filepath.Join(dir, "c", "*")); len(left) != 1 || filepath.Base(left[0]) != "notes" {
			t.Errorf("the deletion left %q", left)
		}
	}
}

func TestLocationsThatAreRefused(t *testing.T) {
	_, err := Locate(nil, "s3://user:secret@name/x?token=secret")
	wantError(t, err, "s3://name/x is a URL")
	_, err = Locate(objectstore.NewBucket(objectstore.Dir("dir"), "dir"), "../out")
	wantError(t, err, "cannot be a prefix")
	_, err = Locate(&objectstore.Bucket{}, "x")
	wantError(t, err, "the bucket is empty")
}

func TestASpoolKeepsEachPartitionInOrder(t *testing.T) {
	s, a, b := NewSpool(t.TempDir()), record.TopicPartition{Topic: "t"}, record.TopicPartition{Topic: "t", Partition: 1}
	large := make([]byte, 3*snappyBlock)
	must(t, s.Append(a, []record.Raw{{Offset: 1, Key: []byte("dropped")}}), s.Drop(a),
		s.Append(a, []record.Raw{{Offset: 3, Key: []byte("k"), Value: large}}),
		s.Append(b, []record.Raw{{Offset: 4, Key: []byte("other")}}),
		s.Append(a, []record.Raw{{Offset: 7, Key: []byte("k")}, {Offset: 8, Key: []byte("e"), Value: []byte{}}}))
	var got []string
	collect := func(r *record.Raw) error {
		got = append(got, fmt.Sprintf("%d %s %d %t", r.Offset, r.Key, len(r.Value), r.Value == nil))
		return nil
	}
	must(t, s.Take(a, collect))
	if want := []string{"3 k 196608 false", "7 k 0 true", "8 e 0 false"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	must(t, os.Truncate(s.path(b), 0))
	wantError(t, s.Take(b, collect), "unexpected EOF")
}

func TestTheManifestOfALiveSavepointOpens(t *testing.T) {
	const body = `{"application":"shop","cluster":"c","created":"2026-01-31T03:00:00Z","live":true,"heldMillis":120,"inputs":[],` +
		`"repartitions":[{"name":"rows-sink","sink":{"application":"shop","topicId":"id","offsets":[3,0]},"positions":[],"waiting":0,` +
		`"partitions":2,"files":[]}],"stores":[]}`
	sum, err := checksum([]byte(body))
	must(t, err)
	s, err := decodeManifest(Location{}, fmt.Appendf(nil, `{"format":1,"sha256":%q,"savepoint":%s}`, sum, body))
	must(t, err)
	if got, want := fmt.Sprint(s.Live, s.HeldMillis, *s.Repartitions[0].Sink), "true 120 {shop id [3 0] false}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
