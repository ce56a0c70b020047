package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/storage/objectstore"
)

// Bucket is one application's snapshots in a store. It is safe for concurrent use.
type Bucket struct {
	// Uploaded and Downloaded count the bytes that have been moved. Reads of manifests are left out.
	Uploaded, Downloaded atomic.Int64

	store       objectstore.Store
	application string
	abandoned   atomic.Int32
}

// NewBucket returns an application's part of a store.
func NewBucket(store objectstore.Store, application string) *Bucket {
	return &Bucket{store: store, application: application}
}

// prefix keeps clusters apart, or an application would collect the snapshots of its namesake on another.
func (b *Bucket) prefix(cluster string) string {
	return b.application + "/snapshots/cluster-" + url.PathEscape(cluster) + "/"
}

// Task returns the snapshots of a task.
func (b *Bucket) Task(cluster string, id taskid.ID) *Archive {
	return &Archive{bucket: b, prefix: b.prefix(cluster) + id.String() + "/"}
}

// Tasks lists, in order, the tasks that have any object.
func (b *Bucket) Tasks(ctx context.Context, cluster string) ([]taskid.ID, error) {
	objects, err := b.list(ctx, b.prefix(cluster))
	tasks := map[taskid.ID]bool{}
	for _, object := range objects {
		task, _, _ := strings.Cut(object.Key, "/")
		if id, err := taskid.Parse(task); err == nil {
			tasks[id] = true
		}
	}
	return slices.SortedFunc(maps.Keys(tasks), taskid.ID.Compare), err
}

// list leaves the prefix out of the keys.
func (b *Bucket) list(ctx context.Context, prefix string) ([]objectstore.Object, error) {
	objects, err := request(ctx, b, readPatience, func(ctx context.Context, progress func()) (objects []objectstore.Object, _ error) {
		for object, err := range b.store.List(ctx, prefix) {
			if err != nil {
				return nil, err
			}
			progress()
			object.Key = strings.TrimPrefix(object.Key, prefix)
			objects = append(objects, object)
		}
		return objects, nil
	})
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", prefix, err)
	}
	return objects, nil
}

// Archive is the snapshots of one task. It is safe for concurrent use.
type Archive struct {
	bucket *Bucket
	prefix string
}

// Entry is a manifest in a listing.
type Entry struct {
	Name
	// Published is by the bucket's clock.
	Published time.Time
}

// Manifests lists the snapshots, newest first. It skips objects with other names, here and in all listings.
func (a *Archive) Manifests(ctx context.Context) ([]Entry, error) {
	objects, err := a.bucket.list(ctx, a.prefix+manifestsDir)
	var entries []Entry
	for _, object := range objects {
		if name, valid := parseName(object.Key); valid {
			entries = append(entries, Entry{Name: name, Published: object.Modified})
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(b.Sequence, a.Sequence), b.Published.Compare(a.Published), cmp.Compare(b.SHA256, a.SHA256))
	})
	return entries, err
}

// storedParts returns the size of each part that the bucket has.
func (a *Archive) storedParts(ctx context.Context) (map[Name]int64, error) {
	objects, err := a.bucket.list(ctx, a.prefix+partsDir)
	sizes := map[Name]int64{}
	for _, object := range objects {
		if name, valid := parseName(object.Key); valid {
			sizes[name] = object.Size
		}
	}
	return sizes, err
}

func (a *Archive) key(dir string, name Name) string { return a.prefix + dir + name.String() }

func (a *Archive) unusable(dir string, name Name, reason string) error {
	return &UnusableError{Key: a.key(dir, name), Reason: reason, name: name}
}

// Read returns a manifest.
func (a *Archive) Read(ctx context.Context, name Name) (*Manifest, error) {
	return request(ctx, a.bucket, readPatience, func(ctx context.Context, progress func()) (*Manifest, error) {
		var data bytes.Buffer
		if _, err := a.copyObject(ctx, &data, manifestsDir, name, largestManifest, progress); err != nil {
			return nil, err
		}
		if hashOf(data.Bytes()) != name.SHA256 {
			return nil, a.unusable(manifestsDir, name, reasonDamaged)
		}
		m, err := decodeManifest(data.Bytes())
		if err != nil {
			return nil, a.unusable(manifestsDir, name, err.Error())
		}
		return m, nil
	})
}

// copyBytes is the buffer of each transfer. It stays in the processor's cache between the read, the checksum and the write.
const copyBytes = 128 << 10

// copyObject is one try at a read. An object that is longer than limit is damaged.
func (a *Archive) copyObject(ctx context.Context, to io.Writer, dir string, name Name, limit int64, progress func()) (int64, error) {
	content, err := a.bucket.store.Get(ctx, a.key(dir, name))
	if errors.Is(err, objectstore.ErrNotFound) {
		return 0, a.unusable(dir, name, reasonMissing)
	} else if err != nil {
		return 0, fmt.Errorf("read %s: %w", a.key(dir, name), err)
	}
	defer func() { _ = content.Close() }() // The checksum says whether the read was whole.
	buffer := make([]byte, min(copyBytes, limit+1))
	for copied := int64(0); ; {
		n, readErr := content.Read(buffer)
		progress()
		copied += int64(n)
		if copied > limit {
			return 0, a.unusable(dir, name, reasonDamaged)
		}
		// A try that has been given up must not write over the next one's work.
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return 0, err
		}
		if readErr == io.EOF {
			return copied, nil
		} else if readErr != nil {
			// Its text may quote a URL with a token.
			return 0, fmt.Errorf("read %s: %s", a.key(dir, name), objectstore.Redact(readErr.Error()))
		}
	}
}

func (a *Archive) put(ctx context.Context, dir string, name Name, from io.ReaderAt, offset, size int64) error {
	_, err := request(ctx, a.bucket, writePatience, func(ctx context.Context, _ func()) (struct{}, error) {
		return struct{}{}, a.bucket.store.Put(ctx, a.key(dir, name), io.NewSectionReader(from, offset, size))
	})
	if err != nil {
		return fmt.Errorf("write %s: %w", a.key(dir, name), err)
	}
	a.bucket.Uploaded.Add(size)
	return nil
}

func (a *Archive) deleteAll(ctx context.Context, dir string, names []Name) error {
	return forEach(ctx, names, func(ctx context.Context, name Name) error {
		_, err := request(ctx, a.bucket, writePatience, func(ctx context.Context, _ func()) (struct{}, error) {
			return struct{}{}, a.bucket.store.Delete(ctx, a.key(dir, name))
		})
		if err != nil {
			return fmt.Errorf("delete %s: %w", a.key(dir, name), err)
		}
		return nil
	})
}
