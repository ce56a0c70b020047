package process

import (
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

// unloaded is the position of a watch that has yet to load its table.
const unloaded = -1

// watch tells a processor of a global table's changes, in one task.
//
// It keeps only a position in the store's feed, which has only keys. The row is read when its key comes up, so a processor
// is never told of a row older than one that it has seen, and may be told of one twice.
type watch struct {
	runner *Runner
	table  *bytestore.Store
	load   func() error
	change func(key []byte) error
	// next is the number of the first change that the processor has yet to hear of. It goes back with work that is undone.
	next    *task.Int64State
	batches *task.Batches
}

// Watch calls load before all else, and then change with each key that changes in a global table.
// It calls load again in place of changes that the table's feed has let go.
func (r *Runner) Watch(table *bytestore.Store, load func() error, change func(key []byte) error) {
	if !r.Starting("WatchGlobal") {
		return
	}
	s := r.Step
	w := &watch{runner: r, table: table, load: load, change: change, next: s.LocalInt64(unloaded), batches: s.Batches(timequeue.TickBatch)}
	r.watches = append(r.watches, w)
	s.OnClose(table.Changes.Watch(s.Wake))
	s.PauseWhile(func() bool { return w.next.Get() < table.Changes.End() })
	s.OnTick(w.tick)
	s.Wake()
}

// loadWatched comes before each call, as a timer or a step upstream may not wait for the first tick.
func (r *Runner) loadWatched() error {
	for _, w := range r.watches {
		if w.next.Get() != unloaded {
			continue
		}
		if err := w.reload(); err != nil {
			return err
		}
	}
	return nil
}

// call runs a function of the user's, dated by the task's input: a row's own time would be late downstream, or make the input late.
// No policy may skip its failure, or records would be handled by rows that are out of date.
func (w *watch) call(what string, user func() error) error {
	err := w.runner.call(max(w.runner.Step.StreamTime(), 0), onClock, user)
	if _, final := errors.AsType[*task.Failure](err); err == nil || final {
		return err
	}
	return fatal.Mark(fmt.Errorf("%s global table %q: %w", what, w.table.Name, err))
}

func (w *watch) reload() error {
	// The position comes first, so a change that the load may miss is still to be heard of.
	w.next.Set(w.table.Changes.End())
	return w.call("load", w.load)
}

func (w *watch) tick() error {
	if err := w.runner.loadWatched(); err != nil {
		return err
	}
	if err := w.batches.Run(w.tellChanges); err != nil {
		return err
	}
	return w.runner.catchUp()
}

func (w *watch) tellChanges() error {
	for end := w.table.Changes.End(); w.next.Get() < end && w.batches.Take(); {
		key, kept := w.table.Changes.Key(w.next.Get())
		if !kept {
			return w.reload()
		}
		w.next.Add(1)
		if err := w.call("handle a change of", func() error { return w.change([]byte(key)) }); err != nil {
			return err
		}
	}
	return nil
}
