package operator

import (
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// RecordType connects a step that is not generic to ports of record.Record[K, V].
type RecordType struct {
	Key, Value *record.Type
	// Receive is [task.Receive]. Refs are reused, which is safe because a
	// topology has no cycles: a handler is never entered again before it has returned.
	Receive func(s *task.Step, input int, handle func(*record.Ref) error)
	// Forward is [task.Forward]. It has read the whole Ref before anything downstream runs.
	Forward func(s *task.Step, port int) func(*record.Ref) error
}

// RecordTypeOf returns the RecordType of a Stream[K, V].
//
//go:noinline
func RecordTypeOf[K, V any]() *RecordType {
	return &RecordType{
		Key:   record.TypeOf[K](),
		Value: record.TypeOf[V](),
		Receive: func(s *task.Step, input int, handle func(*record.Ref) error) {
			var key K
			var value V
			ref := &record.Ref{Key: &key, Value: &value}
			task.Receive(s, input, func(r record.Record[K, V]) error {
				key = r.Key
				value = r.Value
				ref.Time = r.Time
				ref.Headers = r.Headers
				ref.NullKey = r.NullKey
				ref.NullValue = r.NullValue
				return handle(ref)
			})
			s.ReceiveRefs(input, handle)
		},
		Forward: func(s *task.Step, port int) func(*record.Ref) error {
			next := task.Forward[record.Record[K, V]](s, port)
			return func(r *record.Ref) error { return next(record.Deref[K, V](r)) }
		},
	}
}

// ForwardChanges is [RecordType.Forward] for a table's port.
type ForwardChanges func(s *task.Step) func(*record.Ref) error

// ChangesOf returns the ForwardChanges of a Table[K, V].
//
//go:noinline
func ChangesOf[K, V any]() ForwardChanges {
	return func(s *task.Step) func(*record.Ref) error {
		next := task.Forward[record.Change[K, V]](s, 0)
		return func(r *record.Ref) error {
			c := record.Change[K, V]{Record: record.Deref[K, V](r), Superseded: r.Superseded}
			if r.Old != nil {
				c.Old = *r.Old.(*V)
				c.HasOld = true
			}
			return next(c)
		}
	}
}

// TableType is what a step that is not generic needs to keep a Table[K, V] in a store.
type TableType struct {
	Entries *typedstore.EntryType
	Changes ForwardChanges
}

// TableTypeOf returns the TableType of a Table[K, V].
func TableTypeOf[K, V any]() *TableType {
	return &TableType{Entries: typedstore.EntryTypeOf[K, V](), Changes: ChangesOf[K, V]()}
}
