package operator

import (
	"errors"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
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

// OpenVersioned returns the task's versioned store. The step that owns def must be
// among the callers, and Clocked: the store's time is its clock.
func OpenVersioned(s *task.Step, def *topology.Store, retention time.Duration, keys, values *AnySerdeRef) *typedstore.AnyVersioned {
	versions := task.Shared(s, def, func() *typedstore.AnyVersioned {
		return typedstore.NewAnyVersioned(s.Bytes(def),
			typedstore.NewAnyCodec(keys.Type, keys.Serde, task.StoreContext(s, def, true)).ReportTo(s.Scope(), def.Name),
			typedstore.NewAnyCodec(values.Type, values.Serde, task.StoreContext(s, def, false)).ReportTo(s.Scope(), def.Name),
			retention.Milliseconds())
	})
	if s.Node == def.Owner {
		clock := s.Clock(historyClock(def.Name))
		clock.TrailReaders(def)
		versions.SetClock(clock, s.LocalInt64(0))
		clock.OnAdvance(versions.Expire)
		s.Cache(versions.CacheLatest(s.LocalInt64(0)))
	}
	return versions
}

// toVersionedTable adds step to keep each key's recent versions. It forwards every
// one, because a later version need not replace an earlier.
func (in AnyStream) toVersionedTable(step *Step, table *TableType, retention time.Duration) AnyTable {
	step.Node.Keyed = true
	def := step.VersionedStore(step.Node.Name, retention)
	keys := RequireAnySerde(step, "keys", in.Records.Key, in.Keys.Serde)
	values := RequireAnySerde(step, "values", in.Records.Value, in.Values)
	KeepsHistory(AnyReadable(def, keys, values), retention.Milliseconds()).Partitioning = in.Keys.QueryPartitioning(keys)
	open := func(s *task.Step) *typedstore.AnyVersioned { return OpenVersioned(s, def, retention, keys, values) }
	needOld := false
	port := step.Add(func(s *task.Step) error {
		w := &versionWriter{step: s, versions: open(s), next: table.Changes(s), values: values.Type}
		if needOld {
			w.old = values.Type.New()
		}
		in.Records.Receive(s, 0, w.write)
		return nil
	}, in.Port)
	return AnyTable{
		Port: port, Keys: in.Keys, Values: in.Values, Stores: []*topology.Store{def}, Versioned: true, History: retention,
		Open:     func(s *task.Step) AnyGetter { return open(s).Get },
		NeedOld:  func() { needOld = true },
		Versions: open,
	}
}

// versionWriter is a versioned table in one task.
type versionWriter struct {
	step     *task.Step
	versions *typedstore.AnyVersioned
	values   *record.Type
	next     func(*record.Ref) error
	// old is nil unless changes carry old values.
	old    any
	change record.Ref
}

func (w *versionWriter) write(r *record.Ref) error {
	w.step.MarkActive()
	if r.NullKey {
		return Drop(w.step, NullKey)
	}
	w.change = *r
	if w.old != nil {
		latest, found, err := w.versions.Get(r.Key, Latest)
		if err != nil {
			return err
		}
		if found {
			w.values.Assign(w.old, latest.Value)
			w.change.Old = w.old
		}
	}
	isLatest, err := w.versions.Put(r.Key, typedstore.Version[any]{
		Stamped: typedstore.Stamped[any]{Value: r.Value, Time: r.Time}, Deleted: r.NullValue,
	})
	if errors.Is(err, typedstore.ErrTooOld) {
		return Drop(w.step, TooOld)
	}
	if err != nil {
		return err
	}
	w.change.Superseded = !isLatest
	return w.next(&w.change)
}
