package savepoint

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/admin/operation"
)

// stagingSlots bounds the savepoints that share a staging directory at one time.
const stagingSlots = 64

// Draft is a savepoint on its way to a location. One for a bucket is written to a local directory first.
type Draft struct {
	*Writer
	to Location
}

// NewDraft takes a location that is empty or holds an unfinished savepoint. Staging is a directory that
// drafts for buckets share. Each takes the first slot in it that is not locked, and so clears what a killed one has left.
func NewDraft(ctx context.Context, to Location, staging string) (*Draft, error) {
	if to.bucket == nil {
		w, err := NewWriter(to.name)
		return &Draft{Writer: w, to: to}, err
	}
	if err := to.checkVacant(ctx); err != nil {
		return nil, err
	}
	for slot := 0; ; slot++ {
		w, err := NewWriter(filepath.Join(staging, strconv.Itoa(slot)))
		if !errors.Is(err, errBeingWritten) || slot == stagingSlots {
			return &Draft{Writer: w, to: to}, err
		}
	}
}

func (l Location) checkVacant(ctx context.Context) error {
	keys, err := l.keys(ctx, "")
	if err != nil {
		return err
	}
	var stranger string
	for _, key := range keys {
		switch top, _, _ := strings.Cut(key, "/"); {
		case key == manifestFile:
			return taken(l.name)
		case top != workDir && top != Stores && top != Repartitions && key != "": // A console makes a folder as an object.
			stranger = key
		}
	}
	if stranger != "" {
		return fmt.Errorf("%q holds %q: name a new or empty prefix for the savepoint", l, stranger)
	}
	return nil
}

// Finish makes the savepoint whole at its location. The meter should have no stall timeout: requests have their own.
func (d *Draft) Finish(m Manifest, meter *operation.Meter) (*Savepoint, error) {
	if d.to.bucket == nil {
		return d.Writer.Finish(m)
	}
	u := &upload{from: d.dir, to: d.to, meter: meter, id: strings.ToLower(rand.Text()[:10])}
	if err := u.putFiles(&m); err != nil {
		u.undo()
		return nil, err
	}
	data, sum, err := m.encode()
	if err == nil {
		// After a failure the manifest may exist all the same, so its files must stay.
		err = u.put(manifestFile, bytes.NewReader(data))
	}
	if err != nil {
		return nil, err
	}
	u.written = []string{u.marker()}
	u.undo()
	return &Savepoint{Manifest: m, Location: d.to, Checksum: sum}, nil
}

// upload copies a draft to a bucket. A bucket has no lock, so each upload has its id in its objects' names:
// of two that race, whichever manifest stays names only files that the other never touches.
type upload struct {
	from  string
	to    Location
	meter *operation.Meter
	id    string
	// written holds the keys that may exist, the marker last.
	written []string
}

func (u *upload) marker() string { return workDir + "/" + u.id }

// putFiles changes the manifest's paths to the objects' keys.
func (u *upload) putFiles(m *Manifest) error {
	u.written = []string{u.marker()}
	if err := u.put(u.marker(), strings.NewReader("")); err != nil {
		return err
	}
	u.meter.Begin("upload", m.Bytes())
	for _, file := range m.files() {
		content, err := os.Open(filepath.Join(u.from, file.Path))
		if err != nil {
			return err
		}
		file.Path = strings.TrimSuffix(file.Path, ".sz") + "." + u.id + ".sz"
		u.written = append([]string{file.Path}, u.written...)
		if err := errors.Join(u.put(file.Path, content), content.Close()); err != nil {
			return err
		}
	}
	if err := u.meter.End(); err != nil {
		return err
	}
	return u.to.checkVacant(u.meter.Context)
}

func (u *upload) put(key string, content io.ReadSeeker) error {
	return u.to.retry(u.meter.Context, "upload to", transferPatience, func(ctx context.Context, moved func()) error {
		sent, err := content.Seek(0, io.SeekCurrent)
		if err == nil {
			_, err = content.Seek(0, io.SeekStart)
		}
		if err := errors.Join(err, u.meter.Add(-sent)); err != nil {
			return diskError{err}
		}
		return u.to.bucket.Put(ctx, key, countingReader{content, func(bytes int) error {
			moved()
			return u.meter.Add(int64(bytes))
		}})
	})
}

// undoTimeout is short, as the bucket's outage may be why the upload failed.
const undoTimeout = 3 * time.Second

// undo deletes what has been written. What it cannot delete is named by no manifest, and does no harm.
func (u *upload) undo() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(u.meter.Context), undoTimeout)
	defer cancel()
	_ = u.to.deleteKeys(ctx, u.written...)
}
