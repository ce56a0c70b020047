package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"github.com/millrace/millrace/internal/storage/objectstore"
)

// partBytes is what a driver buffers of an upload. It is the least that S3 takes as a part.
const partBytes = 5 << 20

// store is a bucket as an [objectstore.Store].
type store struct{ bucket *blob.Bucket }

func (s store) Put(ctx context.Context, key string, content io.Reader) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	options := &blob.WriterOptions{ContentType: "application/octet-stream", BufferSize: partBytes, MaxConcurrency: 1}
	writer, err := s.bucket.NewWriter(ctx, key, options)
	if err != nil {
		return translate(err)
	}
	if _, err := io.Copy(writer, content); err != nil {
		// Close stores what has been written so far, unless the context has ended.
		cancel()
		_ = writer.Close()
		return translate(err)
	}
	return translate(writer.Close())
}

func (s store) Get(ctx context.Context, key string) (io.ReadCloser, error) {
	reader, err := s.bucket.NewReader(ctx, key, nil)
	if err != nil {
		return nil, translateRead(err, key)
	}
	return reader, nil
}

func (s store) Stat(ctx context.Context, key string) (objectstore.Object, error) {
	attributes, err := s.bucket.Attributes(ctx, key)
	if err != nil {
		return objectstore.Object{}, translateRead(err, key)
	}
	return objectstore.Object{Key: key, Size: attributes.Size, Modified: attributes.ModTime}, nil
}

func (s store) List(ctx context.Context, prefix string) iter.Seq2[objectstore.Object, error] {
	return func(yield func(objectstore.Object, error) bool) {
		objects := s.bucket.List(&blob.ListOptions{Prefix: prefix})
		for {
			object, err := objects.Next(ctx)
			// A connection that breaks gives an error that wraps io.EOF, and that is not the listing's end.
			if err == io.EOF { //nolint:errorlint // See above.
				return
			}
			if err != nil {
				yield(objectstore.Object{}, translate(err))
				return
			}
			if !yield(objectstore.Object{Key: object.Key, Size: object.Size, Modified: object.ModTime}, nil) {
				return
			}
		}
	}
}

func (s store) Delete(ctx context.Context, key string) error {
	err := translateRead(s.bucket.Delete(ctx, key), key)
	if errors.Is(err, objectstore.ErrNotFound) {
		return nil
	}
	return err
}

func translateRead(err error, key string) error {
	if gcerrors.Code(err) == gcerrors.NotFound {
		return fmt.Errorf("%s: %w", key, objectstore.ErrNotFound)
	}
	return translate(err)
}

func translate(err error) error {
	if err == nil {
		return nil
	}
	return redacted{err}
}

// redacted is a driver's error, whose text may quote a URL with a token in it.
type redacted struct{ cause error }

func (r redacted) Error() string { return objectstore.Redact(r.cause.Error()) }
func (r redacted) Unwrap() error { return r.cause }
