package objectstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

const (
	// partialDir holds the files that are being written. They get their names by a rename.
	partialDir = ".partial"
	// abandonedAfter is how long a partial file may go unwritten before it counts as left by a killed process.
	abandonedAfter = 24 * time.Hour
	// renameTries bounds the races that a Put may lose against a Delete that removes the emptied directory.
	renameTries = 10
)

// Dir is a store of files under a directory, which the first Put creates. Processes may share it.
type Dir string

func (d Dir) path(ctx context.Context, key string) (string, error) {
	relative, err := filepath.Localize(key)
	if err != nil || key == "." || strings.HasPrefix(key+"/", partialDir+"/") {
		return "", fmt.Errorf("%q cannot be the key of an object", key)
	}
	return filepath.Join(string(d), relative), ctx.Err()
}

// Put implements [Store].
func (d Dir) Put(ctx context.Context, key string, content io.Reader) error {
	final, err := d.path(ctx, key)
	if err != nil {
		return err
	}
	partials := filepath.Join(string(d), partialDir)
	if err := os.MkdirAll(partials, 0o777); err != nil {
		return err
	}
	removeAbandoned(partials)
	partial := filepath.Join(partials, rand.Text())
	err = writeFile(ctx, partial, content)
	if err == nil {
		err = rename(partial, final)
	}
	if err != nil {
		_ = os.Remove(partial) // One that stays is removed as abandoned.
	}
	return err
}

func removeAbandoned(partials string) {
	entries, _ := os.ReadDir(partials)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(filepath.Join(partials, entry.Name())) // The next Put tries again.
		}
	}
}

func writeFile(ctx context.Context, name string, content io.Reader) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = io.Copy(cancellable{ctx: ctx, file: file}, content)
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

func rename(from, to string) (err error) {
	for range renameTries {
		err = os.MkdirAll(filepath.Dir(to), 0o777)
		if err == nil {
			err = os.Rename(from, to)
		}
		if err == nil {
			syncDir(filepath.Dir(to))
			return nil
		}
	}
	return err
}

// syncDir makes a rename durable, on the systems that can sync a directory.
func syncDir(name string) {
	if dir, err := os.Open(name); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}

// Get implements [Store].
func (d Dir) Get(ctx context.Context, key string) (io.ReadCloser, error) {
	if _, err := d.Stat(ctx, key); err != nil {
		return nil, err
	}
	file, err := os.Open(filepath.Join(string(d), filepath.FromSlash(key)))
	if err != nil {
		return nil, notFound(err, key)
	}
	return cancellable{ctx: ctx, file: file}, nil
}

// Stat implements [Store].
func (d Dir) Stat(ctx context.Context, key string) (Object, error) {
	name, err := d.path(ctx, key)
	if err != nil {
		return Object{}, err
	}
	info, err := os.Stat(name)
	if err == nil && info.IsDir() {
		err = fs.ErrNotExist
	}
	if err != nil {
		return Object{}, notFound(err, key)
	}
	return Object{Key: key, Size: info.Size(), Modified: info.ModTime()}, nil
}

func notFound(err error, key string) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w", key, ErrNotFound)
	}
	return err
}

// List implements [Store].
func (d Dir) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		err := fs.WalkDir(os.DirFS(string(d)), path.Dir(prefix), func(key string, entry fs.DirEntry, err error) error {
			var info fs.FileInfo
			if err == nil {
				info, err = entry.Info()
			}
			switch {
			case ctx.Err() != nil:
				return ctx.Err()
			case errors.Is(err, fs.ErrNotExist): // It was never written, or has just been deleted.
			case err != nil:
				return err
			case key == partialDir:
				return fs.SkipDir
			case entry.IsDir() || !strings.HasPrefix(key, prefix):
			case !yield(Object{Key: key, Size: info.Size(), Modified: info.ModTime()}, nil):
				return fs.SkipAll
			}
			return nil
		})
		if err != nil {
			yield(Object{}, fmt.Errorf("list %s: %w", filepath.Join(string(d), prefix), err))
		}
	}
}

// Delete implements [Store]. It removes the directories that it leaves empty.
func (d Dir) Delete(ctx context.Context, key string) error {
	name, err := d.path(ctx, key)
	if err != nil {
		return err
	}
	if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for dir := path.Dir(key); dir != "."; dir = path.Dir(dir) {
		if os.Remove(filepath.Join(string(d), filepath.FromSlash(dir))) != nil {
			break
		}
	}
	return nil
}

// cancellable is a file whose reads and writes fail once a context has ended.
type cancellable struct {
	ctx  context.Context
	file *os.File
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.file.Read(p)
}

func (c cancellable) Write(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.file.Write(p)
}

func (c cancellable) Close() error { return c.file.Close() }
