package snapshot

import (
	"context"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// Downloader fills a directory with a snapshot's files. It keeps the files of a download that did not
// finish, for the next to use if it has them too. One goroutine at a time may use it.
type Downloader struct {
	archive *Archive
	dir     string

	mu sync.Mutex
	// whole has the parts of each file that has been checked.
	whole map[string][]Part
}

// NewDownloader returns a downloader that has a directory to itself.
func NewDownloader(archive *Archive, dir string) *Downloader {
	return &Downloader{archive: archive, dir: dir, whole: map[string][]Part{}}
}

// Dir returns the directory.
func (d *Downloader) Dir() string { return d.dir }

// Download returns once the directory holds exactly a snapshot's files. It does not sync them.
func (d *Downloader) Download(ctx context.Context, m *Manifest) error {
	missing, err := d.keepOnly(m)
	if err != nil {
		return err
	}
	return forEach(ctx, missing, d.fetch)
}

// Discard removes the directory, if it has not been moved away.
func (d *Downloader) Discard() error {
	clear(d.whole)
	return os.RemoveAll(d.dir)
}

// keepOnly removes the files that are not a snapshot's, and returns those that the directory then lacks.
func (d *Downloader) keepOnly(m *Manifest) (missing []File, _ error) {
	wanted := map[string][]Part{}
	for _, file := range m.Files {
		if parts, found := d.whole[file.Name]; found && slices.Equal(parts, file.Parts) {
			wanted[file.Name] = parts
		} else {
			missing = append(missing, file)
		}
	}
	d.whole = wanted
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(d.dir)
	for _, entry := range entries {
		if _, keep := wanted[entry.Name()]; !keep {
			err = errors.Join(err, os.Remove(filepath.Join(d.dir, entry.Name())))
		}
	}
	return missing, err
}

func (d *Downloader) fetch(ctx context.Context, file File) error {
	to, err := os.OpenFile(filepath.Join(d.dir, file.Name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if err := errors.Join(d.fill(ctx, to, file.Parts), to.Close()); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.whole[file.Name] = file.Parts
	return nil
}

func (d *Downloader) fill(ctx context.Context, to *os.File, parts []Part) error {
	next := int64(0)
	for _, part := range parts {
		offset := next
		next += part.Size
		_, err := request(ctx, d.archive.bucket, readPatience, func(ctx context.Context, progress func()) (struct{}, error) {
			return struct{}{}, d.archive.copyPart(ctx, io.NewOffsetWriter(to, offset), part, progress)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// copyPart is one try at a read of a part.
func (a *Archive) copyPart(ctx context.Context, to io.Writer, part Part, progress func()) error {
	checksum := crc32.New(castagnoli())
	size, err := a.copyObject(ctx, io.MultiWriter(checksum, to), partsDir, part.Name, part.Size, progress)
	if err != nil {
		return err
	}
	a.bucket.Downloaded.Add(size)
	if size != part.Size || checksum.Sum32() != part.CRC32C {
		return a.unusable(partsDir, part.Name, reasonDamaged)
	}
	return nil
}
