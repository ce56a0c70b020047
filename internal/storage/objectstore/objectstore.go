// Package objectstore is what snapshots and savepoints need of a bucket. It has a directory implementation, and links
// no cloud SDK: package streams/bucket adds those. Anything in the stores' layer or above may use it.
package objectstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"
)

// ErrNotFound is wrapped by the error of a read of an object that does not exist.
var ErrNotFound = errors.New("no such object")

// Object describes a stored object.
type Object struct {
	Key  string
	Size int64
	// Modified is by the store's clock, which may differ from the caller's.
	Modified time.Time
}

// Store holds objects by key. A key is names joined by slashes, as [io/fs.ValidPath] allows, and no key is another
// followed by a slash. The methods are safe for concurrent use, and set no time limit of their own.
type Store interface {
	// Put stores all of content, replacing any object of that key. Readers never see a part of it.
	// After an error the whole object may exist, unless the error was content's.
	Put(ctx context.Context, key string, content io.Reader) error
	// Get opens an object. The context covers the reads too.
	Get(ctx context.Context, key string) (io.ReadCloser, error)
	// Stat describes an object.
	Stat(ctx context.Context, key string) (Object, error)
	// List yields the objects whose keys start with prefix, at any depth and in no set order. An error is the last.
	List(ctx context.Context, prefix string) iter.Seq2[Object, error]
	// Delete removes an object. One that does not exist is no error.
	Delete(ctx context.Context, key string) error
}

// ReadAll returns an object of at most limit bytes.
func ReadAll(ctx context.Context, store Store, key string, limit int64) ([]byte, error) {
	content, err := store.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(content, limit+1))
	if err := errors.Join(err, content.Close()); err != nil {
		return nil, fmt.Errorf("read %s: %w", key, err)
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the %d bytes that it may be", key, limit)
	}
	return data, nil
}

// Under returns the part of a store whose keys start with dir and a slash, with that left out of the keys.
func Under(store Store, dir string) Store {
	dir = strings.Trim(dir, "/")
	if dir == "" {
		return store
	}
	return under{store: store, prefix: dir + "/"}
}

type under struct {
	store  Store
	prefix string
}

func (u under) Put(ctx context.Context, key string, content io.Reader) error {
	return u.store.Put(ctx, u.prefix+key, content)
}

func (u under) Get(ctx context.Context, key string) (io.ReadCloser, error) {
	return u.store.Get(ctx, u.prefix+key)
}

func (u under) Stat(ctx context.Context, key string) (Object, error) {
	object, err := u.store.Stat(ctx, u.prefix+key)
	object.Key = strings.TrimPrefix(object.Key, u.prefix)
	return object, err
}

func (u under) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		for object, err := range u.store.List(ctx, u.prefix+prefix) {
			object.Key = strings.TrimPrefix(object.Key, u.prefix)
			if !yield(object, err) {
				return
			}
		}
	}
}

func (u under) Delete(ctx context.Context, key string) error {
	return u.store.Delete(ctx, u.prefix+key)
}
