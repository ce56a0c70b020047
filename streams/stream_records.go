package streams

import (
	"context"
	"errors"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
)

// FilterRecords keeps the records for which keep returns true. It sees null
// keys, tombstones, times and headers.
func (s Stream[K, V]) FilterRecords(keep func(context.Context, Record[K, V]) (bool, error)) Stream[K, V] {
	step := unnamedStep(s.s.Builder, "filter", keep)
	return Stream[K, V]{operator.Filter(step, s.s, func(ctx context.Context, r record.Record[K, V]) (bool, error) {
		return keep(ctx, publicRecord(r))
	})}
}

// recordResult makes a record that came with [ErrTombstone] a tombstone.
func recordResult[K, V any](r Record[K, V], err error) (Record[K, V], error) {
	if errors.Is(err, ErrTombstone) {
		r.NullValue = true
		err = nil
	}
	return r, err
}

// MapRecords replaces each whole record: key, value, time and headers.
func (s Stream[K, V]) MapRecords[K2, V2 any](f func(context.Context, Record[K, V]) (Record[K2, V2], error)) Stream[K2, V2] {
	step := shiftsTime(unnamedStep(s.s.Builder, "map", f))
	return Stream[K2, V2]{operator.ChangeKeys(step, s.s,
		func(step *task.Step, r record.Record[K, V], next func(record.Record[K2, V2]) error) error {
			out, err := recordResult(f(step.Context(), publicRecord(r)))
			if err != nil {
				return err
			}
			return forwardDated(step, flowRecord(out, r.Time), r.Time, next)
		})}
}

// MapRecordValues replaces each record's value, time and headers. The key that f
// returns is ignored, so it never causes a repartition.
func (s Stream[K, V]) MapRecordValues[V2 any](f func(context.Context, Record[K, V]) (Record[K, V2], error)) Stream[K, V2] {
	step := shiftsTime(unnamedStep(s.s.Builder, "map-values", f))
	return Stream[K, V2]{operator.KeepKeys(step, s.s,
		func(step *task.Step, r record.Record[K, V], next func(record.Record[K, V2]) error) error {
			out, err := recordResult(f(step.Context(), publicRecord(r)))
			if err != nil {
				return err
			}
			out.Key = r.Key
			out.NullKey = r.NullKey
			return forwardDated(step, flowRecord(out, r.Time), r.Time, next)
		})}
}

// FlatMapRecords replaces each record with those that f returns.
func (s Stream[K, V]) FlatMapRecords[K2, V2 any](f func(context.Context, Record[K, V]) ([]Record[K2, V2], error)) Stream[K2, V2] {
	step := shiftsTime(unnamedStep(s.s.Builder, "flat-map", f))
	return Stream[K2, V2]{operator.ChangeKeys(step, s.s,
		func(step *task.Step, r record.Record[K, V], next func(record.Record[K2, V2]) error) error {
			out, err := f(step.Context(), publicRecord(r))
			for i := 0; i < len(out) && err == nil; i++ {
				step.MarkActive()
				err = forwardDated(step, flowRecord(out[i], r.Time), r.Time, next)
			}
			return err
		})}
}

// WithTimeShift declares that the step which made s moves each record's time by at least least and at
// most most. A negative amount moves it back. Watermarks then allow for that, so that no record is late
// because of it. A result outside the bounds is an error of the step.
//
// Call it directly on the result of [Stream.MapRecords], [Stream.MapRecordValues], [Stream.FlatMapRecords],
// [Stream.Process] or [Stream.ProcessValues]. A step that moves all times by the same amount needs no declaration.
func (s Stream[K, V]) WithTimeShift(least, most time.Duration) Stream[K, V] {
	operator.DeclareTimeShift(s.s.Port, least, most)
	return s
}

func shiftsTime(step *operator.Step) *operator.Step {
	step.Node.ShiftsTime = true
	return step
}

// forwardDated forwards a record whose time a user's function has chosen, for one that was dated from.
func forwardDated[K, V any](step *task.Step, r record.Record[K, V], from int64, next func(record.Record[K, V]) error) error {
	if err := step.Redate(from, r.Time); err != nil {
		return err
	}
	return next(r)
}

// ForEachRecord calls f for every record. It is the fallible form of
// [Stream.ForEach], and sees tombstones too.
func (s Stream[K, V]) ForEachRecord(f func(context.Context, Record[K, V]) error) {
	operator.ForEach(unnamedStep(s.s.Builder, topology.ForEachKind, f), s.s, false, func(ctx context.Context, r record.Record[K, V]) error {
		return f(ctx, publicRecord(r))
	})
}
