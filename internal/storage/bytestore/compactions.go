package bytestore

import (
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// compactions schedules one database's compactions. It can hold them back, so
// that what a restore writes is merged once, after it, and not again and again.
type compactions struct {
	db       pebble.DBForCompaction
	granting sync.WaitGroup

	mu      sync.Mutex
	running int
	// refused says that the database waits for a grant.
	refused, held, closed bool
}

// Register implements pebble.CompactionScheduler.
func (c *compactions) Register(_ int, db pebble.DBForCompaction) { c.db = db }

// Unregister implements pebble.CompactionScheduler.
func (c *compactions) Unregister() {
	c.stop()
	c.granting.Wait()
}

// stop refuses every compaction from now on.
func (c *compactions) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
}

func (c *compactions) hold(held bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = held
	c.offer()
}

func (c *compactions) hasRoom() bool {
	return !c.held && !c.closed && c.running < c.db.GetAllowedWithoutPermission()
}

// TrySchedule implements pebble.CompactionScheduler.
func (c *compactions) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.hasRoom() {
		c.refused = true
		return false, nil
	}
	c.running++
	return true, c
}

// offer grants a compaction if one waits and may run. The caller holds the lock,
// and perhaps the database's, so the database is called from another goroutine.
func (c *compactions) offer() {
	if !c.refused || !c.hasRoom() {
		return
	}
	c.refused = false
	c.running += 1
	c.granting.Go(func() {
		accepted := c.db.Schedule(c)
		c.mu.Lock()
		defer c.mu.Unlock()
		if accepted {
			c.refused = true // It goes on waiting until it declines a grant.
		} else {
			c.running--
		}
		c.offer()
	})
}

// UpdateGetAllowedWithoutPermission implements pebble.CompactionScheduler.
func (c *compactions) UpdateGetAllowedWithoutPermission() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.offer()
}

// Done implements pebble.CompactionGrantHandle, as do the methods below.
func (c *compactions) Done() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running--
	c.offer()
}

func (*compactions) Started()                                          {}
func (*compactions) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*compactions) CumulativeStats(pebble.CompactionGrantHandleStats) {}
