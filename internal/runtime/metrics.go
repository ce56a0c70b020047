package runtime

import (
	"errors"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

// WatchConfig says who observes the application.
type WatchConfig struct {
	// Tracing is nil unless records are traced.
	Tracing task.Tracing
}

// Trace has the application's tasks traced. It must come before Run.
func (a *App) Trace(tracing task.Tracing) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.phase != Created {
		return errors.New("the application has been run already: turn tracing on before Run")
	}
	a.config.Tracing = tracing
	return nil
}

// HotKeys returns the tasks' hot keys, and has them sample for a while.
func (a *App) HotKeys() []task.HotKey { return a.stats.HotKeys(time.Now()) }

// CommitBounds returns the upper bounds of [Commits.Within].
func CommitBounds() [commitBuckets]time.Duration {
	const ms = time.Millisecond
	return [...]time.Duration{5 * ms, 10 * ms, 25 * ms, 50 * ms, 100 * ms, 250 * ms, 500 * ms, 1000 * ms, 2500 * ms, 5000 * ms, 10_000 * ms}
}

const commitBuckets = 11

// Commits counts the workers' commits, from each one's seal to its result.
type Commits struct {
	Succeeded, Failed int64
	Duration          time.Duration
	Last              time.Time
	// Within counts those that took no longer than each of the CommitBounds.
	Within [commitBuckets]int64
}

// StoreStatus is a snapshot of one store of one task.
type StoreStatus struct {
	Name     string
	InMemory bool
	bytestore.Size
	Restore *RestoreProgress
}

type storeID struct {
	task taskid.ID
	name string
}

// watch keeps the numbers that only Status reads. Its lock is the innermost.
type watch struct {
	mu      sync.Mutex
	commits Commits
	// stores has at most an entry for each store and partition of the topology.
	stores map[storeID]StoreStatus
}

// noteCommit counts the result of a flight.
func (w *watch) noteCommit(f *flight, err error) {
	if len(f.runs) == 0 { // It only connected.
		return
	}
	now := time.Now()
	took := now.Sub(f.sealedAt)
	w.mu.Lock()
	defer w.mu.Unlock()
	c := &w.commits
	c.Duration += took
	if err == nil {
		c.Succeeded += 1
		c.Last = now
	} else {
		c.Failed++
	}
	for i, bound := range CommitBounds() {
		if took <= bound {
			c.Within[i]++
		}
	}
}

func (w *watch) commitsSoFar() Commits {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.commits
}

func (w *watch) changeStore(id storeID, change func(*StoreStatus)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stores == nil {
		w.stores = map[storeID]StoreStatus{}
	}
	status := w.stores[id]
	change(&status)
	w.stores[id] = status
}

func (w *watch) noteRestore(p RestoreProgress) {
	w.changeStore(storeID{p.Task, p.Store}, func(s *StoreStatus) { s.Restore = &p })
}

// noteSizes is called by whoever has the slot's state.
func (s *slot) noteSizes() {
	for _, store := range s.state.Stores() {
		size := store.Size()
		s.in.app.watch.changeStore(storeID{s.spec.ID, store.Name}, func(s *StoreStatus) { s.Size = size })
	}
}

// storesOf is called with the instance's lock held.
func (w *watch) storesOf(s *slot) []StoreStatus {
	w.mu.Lock()
	defer w.mu.Unlock()
	var stores []StoreStatus
	for _, spec := range s.spec.Stores {
		status := w.stores[storeID{s.spec.ID, spec.Name}]
		status.Name = spec.Name
		status.InMemory = spec.InMemory
		// A restore that was called off never reports its end.
		if status.Restore == nil || status.Restore.Done || s.run != nil || s.lag == 0 {
			status.Restore = nil
		} else {
			status.Restore = new(*status.Restore)
		}
		stores = append(stores, status)
	}
	return stores
}
