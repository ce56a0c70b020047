package savepoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/millrace/millrace/internal/storage/objectstore"
)

// Location is a directory or a prefix in a bucket. It holds one savepoint, or a savepoint under each name in it.
type Location struct {
	// name is the directory's path, or else what errors call the prefix. It holds no secret.
	name string
	// bucket has the objects under the prefix. It is nil for a directory.
	bucket objectstore.Store
}

// Locate finds a directory or, with a bucket, a prefix in that.
func Locate(bucket *objectstore.Bucket, place string) (Location, error) {
	switch {
	case objectstore.IsURL(place):
		return Location{}, fmt.Errorf("%s is a URL: open it with bucket.Open, and give the result as the option Bucket",
			objectstore.Redact(place))
	case bucket == nil:
		return Location{name: place}, nil
	}
	return locateIn(bucket, place)
}

func locateIn(bucket *objectstore.Bucket, prefix string) (Location, error) {
	if bucket.Store() == nil {
		return Location{}, errors.New("the bucket is empty: get one from streams.DirBucket or package bucket, and check its error")
	}
	root := Location{name: bucket.String(), bucket: bucket.Store()}
	if dir, local := bucket.Store().(objectstore.Dir); local {
		root = Location{name: string(dir)} // It then needs no second copy on the way in or out.
	}
	trimmed := strings.Trim(prefix, "/")
	switch {
	case trimmed == "" || trimmed == ".":
		return root, nil
	case !fs.ValidPath(trimmed):
		return Location{}, fmt.Errorf("%q cannot be a prefix in a bucket: give names joined by slashes", prefix)
	}
	return root.Child(trimmed), nil
}

// String names the location for people.
func (l Location) String() string { return l.name }

// Child returns the location under a name.
func (l Location) Child(name string) Location {
	if l.bucket == nil {
		return Location{name: filepath.Join(l.name, name)}
	}
	return Location{name: strings.TrimSuffix(l.name, "/") + "/" + name, bucket: objectstore.Under(l.bucket, name)}
}

// Open reads the manifest of the savepoint at the location. [Savepoint.Verify] checks the rest.
func (l Location) Open(ctx context.Context) (*Savepoint, error) {
	if l.bucket == nil {
		return Open(l.name)
	}
	var saved *Savepoint
	var refusal error
	err := l.retry(ctx, "read", requestPatience, func(ctx context.Context, _ func()) error {
		data, err := objectstore.ReadAll(ctx, l.bucket, manifestFile, maxManifest)
		if err != nil {
			return err
		}
		saved, refusal = decodeManifest(l, data)
		if errors.Is(refusal, ErrDamaged) {
			return refusal
		}
		return nil
	})
	if !errors.Is(err, objectstore.ErrNotFound) {
		return saved, cmp.Or(err, refusal)
	}
	markers, err := l.keys(ctx, workDir+"/")
	switch {
	case err != nil:
		return nil, err
	case len(markers) > 0:
		return nil, damaged(l.name, "was never finished")
	}
	return nil, fmt.Errorf("%q is not a savepoint: %w: name the prefix that holds %s", l, fs.ErrNotExist, manifestFile)
}
