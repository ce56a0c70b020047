package wholetable

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
)

const (
	// pageBytes bounds the stale keys that a task holds at once. Each page costs a read of the old changelog.
	pageBytes = 8 << 20
	// keyOverhead is the memory of a stale key apart from its bytes.
	keyOverhead = 80
)

// staleKey is a key that the old table has and the new one lacks, with the time of its row.
type staleKey struct {
	key  string
	time int64
}

// page is the stale keys of one range, sorted.
type page struct {
	keys []staleKey
	// end is the first key of the next range, unless this is the last.
	end  string
	last bool
}

// findPage returns as many stale keys from a first one on as fit in so many bytes. Neither
// table changes, and compaction keeps each key's last record, so it always gives the same keys in the same order.
func findPage(ctx context.Context, old *task.OldTable, first string, limit int, lacks func(key []byte) (bool, error)) (page, error) {
	found := page{last: true}
	times, size := map[string]int64{}, 0
	forget := func(key string) {
		delete(times, key)
		size -= keyOverhead + len(key)
	}
	err := old.Read(ctx, func(r *record.Raw) error {
		if string(r.Key) < first || !found.last && string(r.Key) >= found.end {
			return nil
		}
		if _, held := times[string(r.Key)]; held {
			forget(string(r.Key))
		}
		if r.Value == nil {
			return nil
		}
		if stale, err := lacks(r.Key); err != nil || !stale {
			return err
		}
		times[string(r.Key)] = r.Time
		size += keyOverhead + len(r.Key)
		if size > limit && len(times) > 1 {
			// The later half is left to the next page.
			later := slices.Sorted(maps.Keys(times))[len(times)/2:]
			found.end = later[0]
			found.last = false
			for _, key := range later {
				forget(key)
			}
		}
		return nil
	})
	for _, key := range slices.Sorted(maps.Keys(times)) {
		found.keys = append(found.keys, staleKey{key: key, time: times[key]})
	}
	return found, err
}

// staleKeys gives a task its stale keys in order. It looks for each page on a goroutine
// of its own, so that the worker's other tasks go on. Only the task's goroutine calls it.
type staleKeys struct {
	step  *task.Step
	ctx   context.Context
	find  func(ctx context.Context, first string) (page, error)
	table string

	// current comes after so many keys. The zero page is the one before the first.
	current page
	before  int64
	// search is nil unless one has begun whose result is not yet taken.
	search *search
}

type search struct {
	cancel context.CancelFunc
	// done is closed once the rest is set.
	done chan struct{}
	page page
	err  error
}

func newStaleKeys(s *task.Step, def *topology.Store, old *task.OldTable) *staleKeys {
	ctx, layout, partition := s.Context(), s.Layout(), s.TaskPartition()
	store, keys := s.Bytes(def), task.StoreContext(s, def, true)
	var scratch []byte
	lacks := func(key []byte) (bool, error) {
		if old.Mixed {
			if owner, err := storequery.Of(def).PartitionOfStored(ctx, layout, keys, key); err != nil || owner != partition {
				return false, err
			}
		}
		_, found, err := store.GetCommitted(key, &scratch)
		return !found, err
	}
	find := func(ctx context.Context, first string) (page, error) {
		return findPage(ctx, old, first, pageBytes, lacks)
	}
	return &staleKeys{step: s, ctx: ctx, find: find, table: def.Name}
}

// from returns some of the keys that follow the first so many, and whether they are the last.
// While it is still looking it returns none, and a tick follows.
func (k *staleKeys) from(sent int64) (keys []staleKey, last bool, err error) {
	for {
		skipped := sent - k.before
		if skipped < int64(len(k.current.keys)) || k.current.last {
			return k.current.keys[min(skipped, int64(len(k.current.keys))):], k.current.last, nil
		}
		if k.search == nil {
			k.startSearch()
		}
		select {
		case <-k.search.done:
		default:
			return nil, false, nil
		}
		finished := k.search
		k.stop()
		if finished.err != nil {
			return nil, false, k.describe(finished.err)
		}
		k.before += int64(len(k.current.keys))
		k.current = finished.page
	}
}

// describe keeps the error policies from counting the failure against a record. An outage is still waited out.
func (k *staleKeys) describe(err error) error {
	return fatal.Mark(fmt.Errorf("look for the keys that only the old release has in table %q: %w", k.table, err))
}

func (k *staleKeys) startSearch() {
	ctx, cancel := context.WithCancel(k.ctx)
	started, first := &search{cancel: cancel, done: make(chan struct{})}, k.current.end
	k.search = started
	go func() {
		started.err = task.Protect(func() (err error) {
			started.page, err = k.find(ctx, first)
			return err
		})
		close(started.done)
		k.step.Wake()
	}()
}

// stop waits for a search to end, since it reads a store that may be about to close.
func (k *staleKeys) stop() {
	if k.search != nil {
		k.search.cancel()
		<-k.search.done
		k.search = nil
	}
}
