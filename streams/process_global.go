package streams

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/millrace/millrace/internal/engine/operator/process"
	"github.com/millrace/millrace/internal/engine/operator/table"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/state"
)

// ScanGlobal yields a copy of every row of a connected global table, in the order of
// the keys' bytes. A row that changes during the loop is seen either as it was or as
// it is. An error is the last thing that it yields.
func (p *ProcessorContext[K, V]) ScanGlobal[GK, GV any](g GlobalTable[GK, GV]) iter.Seq2[state.Entry[GK, GV], error] {
	rows := process.Opened[*table.GlobalReader[GK, GV]](p.runner, g.processorStore())
	return func(yield func(state.Entry[GK, GV], error) bool) {
		if rows == nil { // The call has failed.
			return
		}
		for stored, err := range rows.Bytes.ScanShared(bytestore.Span{}) {
			var entry state.Entry[GK, GV]
			if err == nil {
				entry, err = globalEntry(rows, stored)
			} else {
				err = serde.Retryable(err) // This task's own state is sound, so an error policy would skip the record.
			}
			if !yield(entry, err) || err != nil {
				return
			}
		}
	}
}

func globalEntry[K, V any](rows *table.GlobalReader[K, V], stored bytestore.Row) (state.Entry[K, V], error) {
	key, err := rows.DecodeKey(stored.Key)
	if err != nil {
		return state.Entry[K, V]{}, err
	}
	row, err := rows.Decode(stored)
	return state.Entry[K, V]{Key: key, Value: row.Value, Time: time.UnixMilli(row.Time).UTC()}, err
}

// WatchGlobal keeps a processor up to date with a connected global table, such as rules
// that change at run time. Call it while the processor is being made.
//
// Load is called before any record, timer or punctuation. It must replace all that the
// processor knows of the table, as with [ProcessorContext.ScanGlobal]. After that, change
// is called between records for each key that changes, with the key's current row or a
// tombstone. So it may miss a row that was soon replaced, or get one twice.
//
// Changes are not kept across restarts: a processor that is made anew starts with load.
// Load is also called in place of the changes when a task is a mebibyte of keys behind.
//
// Every task calls its own functions. They may use stores and timers and, in [Stream.Process],
// forward. Their errors stop the application under any policy, unless marked [serde.Retryable].
func (p *ProcessorContext[K, V]) WatchGlobal[GK, GV any](
	g GlobalTable[GK, GV], load func(ctx context.Context) error, change Processor[GK, GV],
) {
	rows := process.Opened[*table.GlobalReader[GK, GV]](p.runner, g.processorStore())
	if rows == nil {
		return
	}
	if load == nil || change == nil {
		_ = p.runner.Fail(errors.New("a function of WatchGlobal is nil: pass both"))
		return
	}
	ctx := p.runner.Step.Context()
	p.runner.Watch(rows.Bytes, func() error { return load(ctx) }, func(stored []byte) error {
		key, err := rows.DecodeKey(stored)
		if err != nil {
			return err
		}
		row, found, err := rows.Stored(stored)
		if err != nil {
			return err
		}
		if !found {
			return change(ctx, Record[GK, GV]{Key: key, NullValue: true})
		}
		return change(ctx, Record[GK, GV]{Key: key, Value: row.Value, Time: time.UnixMilli(row.Time).UTC()})
	})
}
