package worker

import (
	"math"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/txn"
)

// outbox holds the records of one task's commit. Once sealed, it belongs to the commit's goroutine until that has ended.
type outbox struct {
	txn.Records
	// origins holds what a task in a write-through replay knows of the records' causes, in their order.
	origins []originRun

	// spillAt is the size in memory at which the records move to a file in spillDir.
	spillAt  int
	spillDir string
	logger   *zap.Logger
}

// originRun says that one input record led to the records with indexes from first to last.
type originRun struct {
	first, last int
	origin      task.Origin
}

// smallestSpill keeps small outputs off the disk, however full the worker is.
const smallestSpill = 512 << 10

func newOutbox(spare *sync.Pool, spillDir string, logger *zap.Logger) *outbox {
	return &outbox{Records: txn.Records{Spare: spare}, spillAt: smallestSpill, spillDir: spillDir, logger: logger}
}

// allow lets the outbox take so many more bytes of memory.
func (o *outbox) allow(bytes int) { o.spillAt = o.InMemory() + max(bytes, smallestSpill) }

// Add implements [task.Overflow].
func (o *outbox) Add(out *task.Output) {
	if out.Origin != nil {
		o.noteOrigin(o.Len(), *out.Origin)
	}
	o.Records.Add(out.To.Topic, out.Partition, &out.Raw)
	if o.InMemory() >= o.spillAt && o.spillDir != "" {
		o.spill()
	}
}

func (o *outbox) spill() {
	o.spillAt = smallestSpill
	if err := o.Spill(o.spillDir); err != nil {
		o.logger.Warn("one call's output exceeds the memory budget, and stays in memory, as it cannot be written to disk: "+
			"make room in StateDir, or forward less in one call", zap.Error(err))
		o.spillAt = math.MaxInt
	}
}

// DropLast implements [task.Overflow].
func (o *outbox) DropLast(count int) {
	o.Records.DropLast(count)
	for len(o.origins) > 0 && o.origins[len(o.origins)-1].first >= o.Len() {
		o.origins = o.origins[:len(o.origins)-1]
	}
	if n := len(o.origins); n > 0 {
		o.origins[n-1].last = min(o.origins[n-1].last, o.Len()-1)
	}
}

func (o *outbox) noteOrigin(index int, origin task.Origin) {
	if n := len(o.origins); n > 0 && o.origins[n-1].origin == origin && o.origins[n-1].last == index-1 {
		o.origins[n-1].last = index
		return
	}
	o.origins = append(o.origins, originRun{first: index, last: index, origin: origin})
}

func (o *outbox) originOf(index int) (origin task.Origin, known bool) {
	i := slices.IndexFunc(o.origins, func(run originRun) bool { return run.first <= index && index <= run.last })
	if i < 0 {
		return origin, false
	}
	return o.origins[i].origin, true
}

func (o *outbox) reset() {
	o.Reset()
	o.origins = nil
}
