package savepoint

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/serde"
)

const fixture = "testdata/format1"

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func verify(t *testing.T, dir string) error {
	s, err := Open(dir)
	if err != nil {
		return err
	}
	meter := operation.NewMeter(t.Context(), nil, 0)
	defer meter.Close()
	return s.Verify(meter)
}

func copyFixture(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "copy")
	must(t, os.CopyFS(dir, os.DirFS(fixture)))
	return dir
}

func TestFormat1Opens(t *testing.T) {
	s, err := Open(fixture)
	must(t, err, verify(t, fixture))
	var waiting []string
	for _, file := range s.Repartitions[0].Files {
		must(t, s.Each(file, func(r *record.Raw) error {
			waiting = append(waiting, fmt.Sprintf("%s=%s at %d %s", r.Key, r.Value, r.Time, r.Headers))
			return nil
		}))
	}
	counts, _ := s.Store("counts")
	got := fmt.Sprint(s.Application, " ", counts.Records(), " ", s.StreamTime(), " ",
		s.Inputs[0].Positions[0].Numbers["minutes:time"], " ", waiting)
	if want := "shop 3 1710417690000 1710417690000 [cy=x at 1710417700000 [{trace 7}]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAChangeToAnyFileIsRefused(t *testing.T) {
	dir := copyFixture(t)
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		sound, err := os.ReadFile(path)
		must(t, err)
		check := func(what string, data []byte) {
			must(t, os.WriteFile(path, data, 0o600))
			if verify(t, dir) == nil {
				t.Errorf("%s passes %s", path, what)
			}
		}
		for i := range len(bytes.TrimSpace(sound)) {
			if entry.Name() != manifestFile || i%17 == 0 {
				altered := bytes.Clone(sound)
				altered[i] ^= 1
				check(fmt.Sprint("with a change to byte ", i), altered)
			}
		}
		check("when empty", nil)
		check("when cut short", sound[:len(sound)/2])
		check("with a byte more", append(bytes.Clone(sound), 'x'))
		must(t, os.Remove(path))
		if verify(t, dir) == nil {
			t.Errorf("%s passes when missing", path)
		}
		return os.WriteFile(path, sound, 0o600)
	}))
	must(t, verify(t, dir))
}

func rewriteManifest(t *testing.T, dir, old, fresh string) {
	path := filepath.Join(dir, manifestFile)
	data, err := os.ReadFile(path)
	must(t, err, os.WriteFile(path, bytes.ReplaceAll(data, []byte(old), []byte(fresh)), 0o600))
}

func TestOtherLineEndsPassAndANewerFormatDoesNot(t *testing.T) {
	dir := copyFixture(t)
	rewriteManifest(t, dir, "\n", "\r\n")
	must(t, verify(t, dir))
	rewriteManifest(t, dir, `"format": 1`, `"format": 2`)
	if err := verify(t, dir); err == nil || !strings.Contains(err.Error(), "has format 2, and this release reads 1") {
		t.Errorf("got %v", err)
	}
}

func TestAManifestCannotNameAFileOutsideItsDirectory(t *testing.T) {
	dir := t.TempDir()
	w, err := NewWriter(dir)
	must(t, err)
	defer w.Close()
	_, err = w.Finish(Manifest{Stores: []Store{{Log: Log{Partitions: 1, Files: []File{{Path: "../other"}}}}}})
	must(t, err)
	if !errors.Is(verify(t, dir), ErrDamaged) || !strings.Contains(verify(t, dir).Error(), "makes no sense") {
		t.Errorf("got %v", verify(t, dir))
	}
}

func TestNullAndEmptyStayApart(t *testing.T) {
	want := []record.Raw{
		{Time: -1},
		{Key: []byte{}, Value: []byte{}, Headers: []serde.Header{{}, {Key: "empty", Value: []byte{}}}},
		{Key: []byte("large"), Value: bytes.Repeat([]byte("ab"), 3*snappyBlock), Time: record.MaxTime},
	}
	w, err := NewWriter(t.TempDir())
	must(t, err)
	defer w.Close()
	log := Log{Partitions: 1}
	must(t, w.Write(&log, Repartitions, "topic", 0, func(add func(*record.Raw) error) error {
		return errors.Join(add(&want[0]), add(&want[1]), add(&want[2]))
	}))
	s, err := w.Finish(Manifest{Repartitions: []Repartition{{Log: log}}})
	must(t, err)
	var got []record.Raw
	must(t, s.Each(log.Files[0], func(r *record.Raw) error {
		got = append(got, record.Raw{
			Key:     bytes.Clone(r.Key),
			Value:   bytes.Clone(r.Value),
			Time:    r.Time,
			Headers: record.CloneHeaders(r.Headers),
		})
		return nil
	}))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAWriterTakesOnlyADirectoryThatItCannotHarm(t *testing.T) {
	busy, foreign := t.TempDir(), t.TempDir()
	w, err := NewWriter(busy)
	must(t, err, os.Mkdir(filepath.Join(foreign, Stores), 0o700))
	defer w.Close()
	for dir, want := range map[string]string{
		busy:           "is being written",
		foreign:        `holds "stores"`,
		copyFixture(t): "never overwritten",
		"":             "no directory",
	} {
		if _, err := NewWriter(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := verify(t, busy); !errors.Is(err, ErrDamaged) {
		t.Errorf("an unfinished savepoint gives %v", err)
	}
}
