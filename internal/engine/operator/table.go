package operator

import (
	"math"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
)

// AnyTable is a [Table] of any types.
type AnyTable struct {
	Port
	Keys      AnyKeying
	Values    any
	Stores    []*topology.Store
	Open      func(*task.Step) AnyGetter
	NeedOld   func()
	Versioned bool
	History   time.Duration
	Versions  func(*task.Step) *typedstore.AnyVersioned
}

// AnyGetter is a [Getter] that takes and gives pointers, as [typedstore.AnyKV.Get] does.
type AnyGetter func(key any, asOf int64) (row typedstore.Stamped[any], found bool, err error)

// Latest asks a [Getter] for the current row.
const Latest = math.MaxInt64

// toTable adds step to keep each key's latest value, in a store of the step's name.
func (in AnyStream) toTable(step *Step, rows *TableType) AnyTable {
	in = in.withSerdes(step).byKey(step, step.Node.Name)
	step.Node.Upserts = true
	if retention, set := Versioned.Get(step); set {
		return in.toVersionedTable(step, rows, retention)
	}
	m := MaterializeAny(step, rows, in.Keys, in.Values)
	step.Add(func(s *task.Step) error {
		Upsert(s, in.Records, m.Own(s))
		return nil
	}, m.expiring(step, in))
	return m.Table()
}

// Upsert makes each record of the step's input replace or delete its key's row.
func Upsert(s *task.Step, records *RecordType, rows *typedstore.AnyKV) {
	records.Receive(s, 0, func(r *record.Ref) error {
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
