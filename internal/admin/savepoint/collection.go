package savepoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Entry is one of the savepoints in a location that holds many.
type Entry struct {
	Name string
	// Saved is nil if the manifest cannot be read. Problem then says why.
	Saved   *Savepoint
	Problem error
	// Unfinished says that it has no manifest: it is being written or deleted, or that was interrupted.
	Unfinished bool
}

// List reads the manifests of the savepoints directly under the location. The oldest comes first, after those that
// cannot be read. It fails if the bucket does, so that nobody takes an older savepoint for the latest.
func (l Location) List(ctx context.Context) ([]Entry, error) {
	finished, err := l.names(ctx)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(finished)) {
		entry := Entry{Name: name, Unfinished: !finished[name]}
		if entry.Unfinished {
			entry.Problem = errors.New("it is unfinished")
		} else {
			entry.Saved, entry.Problem = l.Child(name).Open(ctx)
		}
		if _, outage := errors.AsType[outageError](entry.Problem); outage {
			return nil, entry.Problem
		}
		if !errors.Is(entry.Problem, fs.ErrNotExist) { // Or else it has just been deleted.
			entries = append(entries, entry)
		}
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.created().Compare(b.created()) })
	return entries, nil
}

func (e Entry) created() time.Time {
	if e.Saved == nil {
		return time.Time{}
	}
	return e.Saved.Created
}

// names returns the savepoints under the location, and whether each has a manifest.
func (l Location) names(ctx context.Context) (map[string]bool, error) {
	finished := map[string]bool{}
	if l.bucket != nil {
		keys, err := l.keys(ctx, "")
		for _, key := range keys {
			if name, rest, _ := strings.Cut(key, "/"); rest == manifestFile || strings.HasPrefix(rest, workDir+"/") {
				finished[name] = finished[name] || rest == manifestFile
			}
		}
		return finished, err
	}
	children, err := os.ReadDir(l.name)
	if err != nil {
		return nil, fmt.Errorf("list the savepoints: %w: name the directory that holds them", err)
	}
	for _, child := range children {
		dir := filepath.Join(l.name, child.Name())
		_, err := os.Stat(filepath.Join(dir, manifestFile))
		if closed := errors.Is(err, fs.ErrPermission) && child.Name() != "lost+found"; err == nil || closed {
			finished[child.Name()] = true
		} else if unfinished(dir) {
			finished[child.Name()] = false
		}
	}
	return finished, nil
}

// Latest returns the last savepoint that was made of an application at or before a time. If none is of that
// application, they must all be of one other, of which the restore will start a copy. Edits do not count, as their
// time is not their state's. The notes name the savepoints that were passed over because they cannot be read.
func (l Location) Latest(ctx context.Context, app string, at time.Time) (_ *Savepoint, notes []string, _ error) {
	entries, err := l.List(ctx)
	if err != nil {
		return nil, nil, err
	}
	byApp := map[string][]*Savepoint{}
	for _, entry := range entries {
		if entry.Saved != nil && entry.Saved.EditedFrom == "" {
			byApp[entry.Saved.Application] = append(byApp[entry.Saved.Application], entry.Saved)
		} else if entry.Saved == nil && !entry.Unfinished {
			notes = append(notes, fmt.Sprintf("Savepoint %q is passed over: %v.", entry.Name, entry.Problem))
		}
	}
	apps := slices.Sorted(maps.Keys(byApp))
	switch {
	case len(apps) == 0:
		return nil, nil, fmt.Errorf("there is no finished savepoint under %q: with a time, name the place that holds them all", l)
	case len(apps) == 1:
		app = apps[0]
	case byApp[app] == nil:
		return nil, nil, fmt.Errorf("%q has savepoints of %q, and none of %q: name one savepoint, and no time", l, apps, app)
	}
	for _, saved := range slices.Backward(byApp[app]) {
		if !saved.Created.After(at) {
			return saved, notes, nil
		}
	}
	return nil, nil, fmt.Errorf("the first savepoint of %q under %q is from %s, which is after %s: give a later time",
		app, l, byApp[app][0].Created.Format(time.RFC3339Nano), at.UTC().Format(time.RFC3339Nano))
}

// Delete removes the savepoint at the location, and nothing else that is there. It marks it as unfinished and
// takes its manifest first, so an interrupted deletion leaves nothing that looks whole, and can be repeated.
func (l Location) Delete(ctx context.Context) error {
	if l.bucket == nil {
		return deleteDir(l.name)
	}
	const marker = workDir + "/deleting"
	err := l.retry(ctx, "write to", requestPatience, func(ctx context.Context, _ func()) error {
		return l.bucket.Put(ctx, marker, strings.NewReader(""))
	})
	if err == nil {
		err = l.deleteKeys(ctx, manifestFile)
	}
	if err != nil {
		return err
	}
	for _, dir := range []string{Stores, Repartitions, workDir} {
		keys, err := l.keys(ctx, dir+"/")
		if err == nil {
			err = l.deleteKeys(ctx, keys...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func deleteDir(dir string) error {
	err := os.MkdirAll(filepath.Join(dir, workDir), 0o700)
	for _, name := range []string{manifestFile, Stores, Repartitions, workDir} {
		if err == nil {
			err = os.RemoveAll(filepath.Join(dir, name))
		}
	}
	if err != nil {
		return fmt.Errorf("delete savepoint %q: %w", dir, err)
	}
	_ = os.Remove(dir) // It stays if somebody has put other files there.
	return nil
}
