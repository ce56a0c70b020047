package operator

import (
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
)

// DropTombstones adds a step that keeps the records which have a value.
func DropTombstones[K, V any](in Stream[K, V]) Stream[K, V] {
	step := in.Builder.Step("drop-tombstones", "", nil)
	return KeepKeys(step, in, func(s *task.Step, r record.Record[K, V], next func(record.Record[K, V]) error) error {
		if r.NullValue {
			return Drop(s, NullValue)
		}
		return next(r)
	})
}
