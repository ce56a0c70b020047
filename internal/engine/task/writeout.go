package task

import (
	"context"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/topology"
)

// WriteOut asks a task to send whole tables to their outputs, before it does anything else.
//
// Until it has, the task takes no record, runs no tick and moves no clock, so the tables stand
// still. A count of rows is then a place in a table, and is committed with the rows that it counts.
type WriteOut struct {
	// Tables must be the same, in the same order, for each incarnation of the task.
	Tables []TableWriteOut
}

// TableWriteOut is one table of a [WriteOut].
type TableWriteOut struct {
	Store *topology.Store
	Route topology.WriteOutRoute
	// Old is nil unless the keys that only the old release's table has are to get tombstones.
	Old *OldTable
}

// OldTable is the table of the release that has been fenced, which no longer changes.
type OldTable struct {
	// Read visits its changelog, each partition in order. It runs beside the task.
	Read func(ctx context.Context, visit func(*record.Raw) error) error
	// Mixed says that Read gives the keys of other tasks too.
	Mixed bool
}

// TableWriter sends one batch of a table from its step. It goes on from a position that it has returned, or
// from zero, and asks take before each record. Positions only grow, and are less than [WriteOutPositions].
type TableWriter func(table *TableWriteOut, from int64, take func() bool) (position int64, done bool, err error)

// The entry of offset metadata is a table's index times WriteOutPositions, plus the position in that table.
const (
	writeOutEntry     = "#write-out"
	WriteOutPositions = 1 << 48
	writeOutDone      = math.MaxInt64
)

// WrittenOut reports whether an offset's metadata says that its task has finished its write-out.
func WrittenOut(metadata string) bool {
	_, numbers := offsetmeta.Decode(metadata)
	return numbers.Value(writeOutEntry) == writeOutDone
}

// writeOutState is a task's write-out. Only the goroutine that runs the task uses it.
type writeOutState struct {
	task    *Task
	writers map[*topology.Store]TableWriter
	tables  []TableWriteOut
	// progress is nil in a task with nothing to write out.
	progress *Int64State
	// correcting is set during a batch of a table that corrects its outputs.
	correcting bool
}

// OfferWriteOut says how the step writes out the table in one of its stores.
func (s *Step) OfferWriteOut(def *topology.Store, write TableWriter) {
	w := &s.task.writeOut
	if w.writers == nil {
		w.writers = map[*topology.Store]TableWriter{}
	}
	w.writers[def] = write
}

// CountWrittenOut counts a row or a tombstone of a write-out.
func (s *Step) CountWrittenOut(def *topology.Store) {
	s.task.counters.writtenOut.add(s.task.numbers, def.Name)
}

// Correcting reports whether the change in hand corrects an output. The output may then have
// the row though this release has never sent it, so a tombstone is never idle.
func (s *Step) Correcting() bool { return s.task.writeOut.correcting }

// WritingOut reports whether the task has tables still to write out.
func (t *Task) WritingOut() bool {
	progress := t.writeOut.progress
	return progress != nil && progress.value != writeOutDone
}

// open runs once all steps have started.
func (w *writeOutState) open(t *Task) {
	w.task = t
	// The entry stays for good. Without it, an instance that has yet to hear of the write-out's end would start again.
	if _, found := t.numbers.loaded.Get(writeOutEntry); found {
		t.numbers.named(writeOutEntry, 0)
	}
	if !t.Muted() {
		w.begin(t.config.WriteOut)
	}
}

func (w *writeOutState) begin(order *WriteOut) {
	if order == nil || len(order.Tables) == 0 {
		return
	}
	w.tables = order.Tables
	w.progress = w.task.numbers.named(writeOutEntry, 0)
	if w.task.WritingOut() {
		w.task.config.Wake()
	}
}

// batch sends as many rows as one batch has room for. It is the task's whole tick.
func (w *writeOutState) batch() error {
	t := w.task
	index := w.progress.Get() / WriteOutPositions
	if index >= int64(len(w.tables)) || w.writers[w.tables[index].Store] == nil {
		w.finishTable(index) // A deploy has removed it, or its outputs.
		return nil
	}
	table := &w.tables[index]
	t.counters.restrict(table.Route.Steps)
	defer t.counters.restrict(nil)
	w.correcting = table.Old != nil
	defer func() { w.correcting = false }()

	left, fullAt := backlogRows, t.growth()+t.batchBytes
	full := false
	take := func() bool {
		full = full || left == 0 || t.growth() >= fullAt
		left--
		return !full
	}
	t.stepOf(table.Store.Owner).MarkActive()
	position, done, err := w.writers[table.Store](table, w.progress.Get()%WriteOutPositions, take)
	switch {
	case err != nil:
		return err
	case done:
		w.finishTable(index)
	default:
		w.progress.Set(index*WriteOutPositions + position)
	}
	if full {
		t.config.Wake()
	}
	return nil
}

func (w *writeOutState) finishTable(index int64) {
	if index+1 < int64(len(w.tables)) {
		w.progress.Set((index + 1) * WriteOutPositions)
	} else {
		w.progress.Set(writeOutDone)
	}
	w.task.config.Wake()
}

// restrict has steps forward only to the given ones or, for nil, to all again.
func (c *counters) restrict(to map[*topology.Node]bool) {
	c.steps = c.takeSteps() // What has passed so far went to the receivers of then.
	for _, out := range c.outlets {
		out.openAll()
		if to != nil {
			out.open = slices.DeleteFunc(out.open, func(i int) bool { return !to[out.to[i].step.Node] })
		}
	}
}

func (o *outlet) openAll() {
	o.open = o.open[:0]
	for i := range o.to {
		o.open = append(o.open, i)
	}
}
