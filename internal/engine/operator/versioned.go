package operator

import (
	"errors"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Versioned is the option that gives a table a history of the given length.
const Versioned Setting[time.Duration] = "Versioned"

// TooOld is the reason to drop a version from before a store's history.
const TooOld = "older than the table's history"

// VersionedStore declares a versioned store that the step writes. Its rows do not
// depend on the retention, which may therefore change between deployments.
func (s *Step) VersionedStore(name string, retention time.Duration) *topology.Store {
	if retention < 0 {
		s.Fail("the history of store %q is %v long: it cannot be negative", name, retention)
	}
	s.Node.Clocked = true
	s.Node.DeclareClock(historyClock(name))
	return s.Store(name, versionedKind(), "")
}

// OpenVersioned returns the task's typed view of a versioned store. The step that
// owns def must be among the callers, and Clocked: the store's time is its clock.
func OpenVersioned[K, V any](
	s *task.Step, def *topology.Store, retention time.Duration, keys serde.Serde[K], values serde.Serde[V],
) *typedstore.Versioned[K, V] {
	versions := task.Shared(s, def, func() *typedstore.Versioned[K, V] {
		return typedstore.NewVersioned(s.Bytes(def), task.StoreCodec(s, def, keys, true),
			task.StoreCodec(s, def, values, false), retention.Milliseconds())
	})
	if s.Node == def.Owner {
		clock := s.Clock(historyClock(def.Name))
		versions.SetClock(clock, s.LocalInt64(0))
		clock.OnAdvance(versions.Expire)
	}
	return versions
}

// toVersionedTable adds step to keep each key's recent versions. It forwards every
// one, because a later version need not replace an earlier.
func toVersionedTable[K, V any](step *Step, in Stream[K, V], retention time.Duration) Table[K, V] {
	step.Node.Keyed = true
	def, keys, values := step.VersionedStore(step.Node.Name, retention), RequireSerde(step,
		"keys", in.Keys.Serde), RequireSerde(step, "values", in.Values)
	KeepsHistory(Readable(def, keys, values), retention.Milliseconds()).Partitioning = QueryPartitioning(in.Keys, keys)
	open := func(s *task.Step) *typedstore.Versioned[K, V] {
		return OpenVersioned(s, def, retention, keys.Serde, values.Serde)
	}
	needOld := false
	port := step.Add(func(s *task.Step) error {
		versions, next := open(s), task.Forward[record.Change[K, V]](s, 0)
		task.Receive(s, 0, func(r record.Record[K, V]) error {
			s.MarkActive()
			if r.NullKey {
				return Drop(s, NullKey)
			}
			c := record.Change[K, V]{Record: r}
			if needOld {
				old, found, err := versions.Get(r.Key, Latest)
				c.Old = old.Value
				c.HasOld = found
				if err != nil {
					return err
				}
			}
			isLatest, err := versions.Put(r.Key, typedstore.Version[V]{
				Stamped: typedstore.Stamped[V]{Value: r.Value, Time: r.Time}, Deleted: r.NullValue,
			})
			if errors.Is(err, typedstore.ErrTooOld) {
				return Drop(s, TooOld)
			}
			c.Superseded = !isLatest
			if err != nil {
				return err
			}
			return next(c)
		})
		return nil
	}, in.Port)
	return Table[K, V]{
		Port: port, Keys: in.Keys, Values: in.Values, Stores: []*topology.Store{def}, Versioned: true, History: retention,
		Open:        func(s *task.Step) Getter[K, V] { return open(s).Get },
		NeedOld:     func() { needOld = true },
		KeepHistory: func(s *task.Step, oldest func() int64) { typedstore.KeepHistory(open(s), oldest) },
	}
}
