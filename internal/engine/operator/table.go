package operator

import (
	"math"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Table is a port that carries flow.Change[K, V], and a way to look rows up.
type Table[K, V any] struct {
	Port
	Keys   Keying[K]
	Values serde.Serde[V]
	// Stores are what Open reads. A step that calls Open lists them in its Reads.
	Stores []*topology.Store
	// Open returns the table's getter in one task.
	Open func(*task.Step) Getter[K, V]
	// NeedOld makes the table's changes carry old values.
	NeedOld func()
	// Versioned says that the getter heeds asOf, for History back, and that
	// changes may be superseded.
	Versioned bool
	History   time.Duration
	// KeepHistory makes a versioned table answer, in one task, for times back to oldest.
	KeepHistory func(s *task.Step, oldest func() int64)
}

// Getter returns a copy of a key's row. Only a versioned table heeds asOf.
type Getter[K, V any] func(key K, asOf int64) (row typedstore.Stamped[V], found bool, err error)

// Latest asks a [Getter] for the current row.
const Latest = math.MaxInt64

// ToTable adds step to keep each key's latest value, in a store of the step's name.
func ToTable[K, V any](step *Step, in Stream[K, V]) Table[K, V] {
	in = ByKey(step, WithSerdes(step, in), step.Node.Name)
	if retention, set := Versioned.Get(step); set {
		return toVersionedTable(step, in, retention)
	}
	m := Materialize(step, in.Keys, in.Values)
	step.Add(func(s *task.Step) error {
		Upsert(s, m.Own(s))
		return nil
	}, Expiring(step, m, in))
	return m.Table()
}

// Upsert makes each record of the step's input replace or delete its key's row.
func Upsert[K, V any](s *task.Step, rows *typedstore.KV[K, V]) {
	task.Receive(s, 0, func(r record.Record[K, V]) error {
		s.MarkActive()
		switch {
		case r.NullKey:
			return Drop(s, NullKey)
		case r.NullValue:
			return rows.Delete(r.Key, r.Time, r.Headers)
		default:
			return rows.Put(r.Key, r.Value, r.Time, r.Headers)
		}
	})
}

// ToStream turns a table's changes into records.
func ToStream[K, V any](in Table[K, V]) Stream[K, V] {
	port := in.Builder.Step("to-stream", "", nil).Add(func(s *task.Step) error {
		next := task.Forward[record.Record[K, V]](s, 0)
		task.Receive(s, 0, func(c record.Change[K, V]) error { return next(c.Record) })
		return nil
	}, in.Port)
	return Stream[K, V]{Port: port, Keys: in.Keys, Values: in.Values}
}
