package savepoint

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/storage/objectstore"
)

// download is a local copy of the files of a savepoint in a bucket. A restore reads them several times, and must not
// depend on the bucket once it has deleted topics. They lie end to end in one unlinked file, so a kill leaves nothing.
type download struct {
	file *os.File
	// starts goes by the files' paths.
	starts map[string]int64
}

func (d *download) open(file File) (io.ReadCloser, error) {
	if d == nil {
		return nil, errors.New("the savepoint has not been downloaded")
	}
	return io.NopCloser(io.NewSectionReader(d.file, d.starts[file.Path], file.Bytes)), nil
}

func downloadError(err error) error {
	return diskError{fmt.Errorf("keep a copy of the savepoint: %w: set TMPDIR to a directory that has room for it", err)}
}

// fetch downloads the files, unless they are local already.
func (s *Savepoint) fetch(meter *operation.Meter) error {
	if s.Location.bucket == nil || s.download != nil {
		return nil
	}
	temporary, err := os.CreateTemp("", "millrace-savepoint-")
	if err != nil {
		return downloadError(err)
	}
	if err := os.Remove(temporary.Name()); err != nil {
		return downloadError(errors.Join(err, temporary.Close()))
	}
	d := &download{file: temporary, starts: map[string]int64{}}
	meter.Begin("download", s.Bytes())
	var end int64
	for _, file := range s.files() {
		d.starts[file.Path] = end
		end += file.Bytes
		if err := d.add(s.Location, *file, meter); err != nil {
			return errors.Join(err, temporary.Close())
		}
	}
	s.download = d
	return meter.End()
}

func (d *download) add(from Location, file File, meter *operation.Meter) error {
	name := from.Child(file.Path).String()
	err := from.retry(meter.Context, "download", transferPatience, func(ctx context.Context, moved func()) error {
		object, err := from.bucket.Get(ctx, file.Path)
		if err != nil {
			return err
		}
		defer object.Close()
		digest := sha256.New()
		content := countingReader{io.TeeReader(io.LimitReader(object, file.Bytes+1), digest), func(bytes int) error {
			moved()
			return meter.Add(int64(bytes))
		}}
		size, err := io.Copy(diskWriter{io.NewOffsetWriter(d.file, d.starts[file.Path])}, content)
		if err == nil && (size != file.Bytes || fmt.Sprintf("%x", digest.Sum(nil)) != file.SHA256) {
			err = damaged(name, "does not match its checksum")
		}
		if err != nil {
			return errors.Join(err, meter.Add(-size))
		}
		return nil
	})
	if errors.Is(err, objectstore.ErrNotFound) {
		return damaged(name, "is missing")
	}
	return err
}

// diskWriter marks its errors, so that a full disk is not retried as the bucket's fault.
type diskWriter struct{ to io.Writer }

func (w diskWriter) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	if err != nil {
		return n, downloadError(err)
	}
	return n, nil
}

// Reopen reads the manifest again. If that is the same, the result shares the files that have been downloaded.
func (s *Savepoint) Reopen(ctx context.Context) (*Savepoint, error) {
	again, err := s.Location.Open(ctx)
	if err == nil && again.Checksum == s.Checksum {
		again.download = s.download
	}
	return again, err
}

// Close frees the room that a download takes. Without it, the garbage collector does.
func (s *Savepoint) Close() {
	if s.download != nil {
		_ = s.download.file.Close() // Nothing in it is to be kept.
	}
}
