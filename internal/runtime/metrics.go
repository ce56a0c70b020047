package runtime

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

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
	// Throttled is how long brokers' quotas have made the workers' producers wait, in all.
	Throttled time.Duration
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

// metrics keeps the numbers that Status reads. It is safe for concurrent use.
type metrics struct {
	mu      sync.Mutex
	commits Commits
	// lastThrottle is nil until a broker has throttled a commit. Workers read it often, so it needs no lock.
	lastThrottle atomic.Pointer[time.Time]
	// stores has at most an entry for each store and partition of the topology.
	stores map[storeID]StoreStatus
}

func (m *metrics) noteCommit(took time.Duration, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := &m.commits
	c.Duration += took
	if err == nil {
		c.Succeeded++
		c.Last = time.Now()
	} else {
		c.Failed++
	}
	for i, bound := range CommitBounds() {
		if took <= bound {
			c.Within[i]++
		}
	}
}

func (m *metrics) noteThrottle(wait time.Duration) {
	m.lastThrottle.Store(new(time.Now()))
	m.mu.Lock()
	defer m.mu.Unlock()
	m.commits.Throttled += wait
}

func (m *metrics) throttledAt() time.Time {
	if at := m.lastThrottle.Load(); at != nil {
		return *at
	}
	return time.Time{}
}

func (m *metrics) commitsSoFar() Commits {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.commits
}

func (m *metrics) changeStore(id storeID, change func(*StoreStatus)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stores == nil {
		m.stores = map[storeID]StoreStatus{}
	}
	status := m.stores[id]
	change(&status)
	m.stores[id] = status
}

func (m *metrics) noteRestore(p RestoreProgress) {
	m.changeStore(storeID{p.Task, p.Store}, func(s *StoreStatus) { s.Restore = &p })
}

func (m *metrics) noteSizes(id taskid.ID, sizes map[string]bytestore.Size) {
	for name, size := range sizes {
		m.changeStore(storeID{id, name}, func(s *StoreStatus) { s.Size = size })
	}
}

func (m *metrics) storesOf(t taskSnapshot) []StoreStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	var stores []StoreStatus
	for _, spec := range t.spec.Stores {
		status := m.stores[storeID{t.spec.ID, spec.Name}]
		status.Name = spec.Name
		status.InMemory = spec.InMemory
		// A restore that was interrupted never reports its end.
		if status.Restore == nil || status.Restore.Done || t.onWorker || t.restoreLag == 0 {
			status.Restore = nil
		} else {
			status.Restore = new(*status.Restore)
		}
		stores = append(stores, status)
	}
	return stores
}
