package bytestore

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/millrace/millrace/internal/base/wake"
)

// throttle makes writes wait for flushes and compactions. Pebble would, but its
// wait cannot be ended when the disk fails, and the database could never close.
type throttle struct {
	memtable     uint64
	maxSublevels int32
	// unchecked is what has been written since the last look at the database.
	unchecked uint64
	// loading holds compactions back, up to half of maxSublevels.
	loading     atomic.Bool
	compactions compactions
	progress    wake.Signal
}

// throttleRecheck covers progress that Pebble reports before it shows.
const throttleRecheck = 20 * time.Millisecond

func (t *throttle) install(o *pebble.Options) {
	t.progress = wake.New()
	t.memtable = o.MemTableSize
	t.maxSublevels = int32(o.L0StopWritesThreshold)
	compactBeforeWritesStop(o)
	o.MemTableStopWritesThreshold = math.MaxInt16
	o.L0StopWritesThreshold = math.MaxInt16
	o.Experimental.CompactionScheduler = &t.compactions
	o.AddEventListener(pebble.EventListener{FlushEnd: func(pebble.FlushInfo) { t.progress.Raise() }})
}

// compactBeforeWritesStop keeps writes from waiting for a compaction that Pebble will never start.
//
// Writes stop at a number of sublevels, but Pebble goes by the most tables that overlap at one key, or by the number of
// tables. Keys that ascend with a little disorder make tables that each overlap only the one before, so only the second
// grows with the sublevels. Both thresholds leave a margin, since Pebble divides its score by how full the next level is.
func compactBeforeWritesStop(o *pebble.Options) {
	stop := o.L0StopWritesThreshold
	o.L0CompactionThreshold = min(o.L0CompactionThreshold, stop)
	o.L0CompactionFileThreshold = min(cmp.Or(o.L0CompactionFileThreshold, stop), max(stop*3/4, 1))
}

// awaitRoom returns when the database can take so many more bytes, or has failed.
func (d *disk) awaitRoom(bytes uint64) error {
	t := &d.throttle
	t.unchecked += bytes
	if t.unchecked < t.memtable/4 {
		return nil
	}
	for t.unchecked = 0; ; {
		m := d.db.Metrics()
		d.splitter.noteSize(m.Total().TablesSize)
		sublevels := m.Levels[0].Sublevels
		t.compactions.hold(t.loading.Load() && sublevels < t.maxSublevels/2)
		if m.MemTable.Size <= 2*t.memtable && sublevels < t.maxSublevels {
			return nil
		}
		select {
		case <-t.progress:
		case <-time.After(throttleRecheck):
		case <-d.failed:
			return d.cause
		}
	}
}

func (d *disk) setLoading(loading bool) {
	d.throttle.loading.Store(loading)
	d.throttle.compactions.hold(loading)
}
