package process

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/join"
	"github.com/millrace/millrace/internal/engine/operator/table"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Stores is the option that connects stores to a processor.
const Stores operator.Setting[[]*Store] = "Stores"

// Store is state that processors can be connected to.
type Store struct {
	name          string
	builder       *operator.Builder
	writes, reads []*topology.Store
	// numbers are committed by whichever processor opens the store first.
	numbers []topology.Number
	// clocked stores need their processor to follow event time.
	clocked bool
	// holds says that the processor may have results that are due and not yet forwarded.
	holds bool
	// exclusive stores serve one processor; global ones are whole in every task.
	exclusive, global bool
	// placed is the ops.Keying that decides which keys each task holds: a table's
	// own, or that of the first processor's input.
	placed any
	users  int
	open   func(*Runner) (any, error)
	// table identifies a table, whose Store is made afresh for each use.
	table any
}

// declare returns the store that step has declared. The step itself never joins
// the topology: the store runs wherever its processors do.
func declare(step *operator.Step, open func(*Runner) (any, error)) *Store {
	store := &Store{
		name: step.Node.Name, builder: step.Builder, writes: step.Node.Stores, numbers: step.Node.Numbers,
		clocked: step.Node.Clocked, holds: step.Node.Holds, open: open,
	}
	step.AtBuild(func() {
		if store.users == 0 {
			step.Fail("no processor uses it: pass it to one with Stores, or remove it")
		}
	})
	return store
}

func serdes[K, V any](step *operator.Step) (*operator.SerdeRef[K], *operator.SerdeRef[V]) {
	return operator.RequireSerde(step, "keys", operator.SerdeOption[K](step, operator.KeySerde, nil)),
		operator.RequireSerde(step, "values", operator.SerdeOption[V](step, operator.ValueSerde, nil))
}

// KeyValue declares a key-value store.
func KeyValue[K, V any](step *operator.Step) *Store {
	def := step.Store(step.Node.Name, operator.KeyValueKind(), "")
	keys, values := serdes[K, V](step)
	aging := operator.DeclareTTL(step, def)
	readable := operator.Readable(def, keys, values)
	aging.HideExpired(processorTime(def))
	return routed[K](step, readable, declare(step, func(r *Runner) (any, error) {
		rows := task.OpenKV(r.Step, def, keys.Serde, values.Serde)
		if aging == nil {
			return rows, nil
		}
		expiry, err := operator.OpenExpiry(r.Step, aging, rows.Any())
		if aging.Domain == timequeue.EventTime {
			r.around = append(r.around, expiry.At)
			r.sweeps = append(r.sweeps, expiry)
		}
		return rows, err
	}))
}

// Windows declares a window or session store.
func Windows[K, V any](step *operator.Step, spec window.StoreSpec) *Store {
	def := spec.Declare(step, step.Node.Name)
	keys, values := serdes[K, V](step)
	return routed[K](step, spec.HideExpired(operator.Readable(def, keys, values)), declare(step, func(r *Runner) (any, error) {
		return window.OpenStore(r.Step, def, spec, keys.Serde, values.Serde), nil
	}))
}

// Versioned declares a versioned store.
func Versioned[K, V any](step *operator.Step, history time.Duration) *Store {
	def := step.VersionedStore(step.Node.Name, history)
	keys, values := serdes[K, V](step)
	return routed[K](step, operator.KeepsHistory(operator.Readable(def, keys, values), history.Milliseconds()),
		declare(step, func(r *Runner) (any, error) {
			versions := operator.OpenVersioned(r.Step, def, history,
				&operator.AnySerdeRef{Type: record.TypeOf[K](), Serde: keys.Serde},
				&operator.AnySerdeRef{Type: record.TypeOf[V](), Serde: values.Serde})
			return typedstore.ViewVersioned[K, V](versions), nil
		}))
}

// Table returns a table as a store that can only be read, through an [operator.Getter].
func Table[K, V any](t operator.Table[K, V]) *Store {
	if t.Builder == nil {
		return nil
	}
	return &Store{
		name: t.Edge.From.Label(), builder: t.Builder, reads: t.Stores, placed: t.Keys, table: t.Edge,
		open: func(r *Runner) (any, error) { return t.Open(r.Step), nil },
	}
}

// Global returns a global table as a store that can only be read, through a [table.GlobalReader].
func Global[K, V any](g table.Global[K, V]) *Store {
	if g.Builder == nil {
		return nil
	}
	return &Store{
		name: g.Store.Name, builder: g.Builder, reads: []*topology.Store{g.Store}, global: true, table: g.Store,
		open: func(r *Runner) (any, error) { return g.Reader(r.Step), nil },
	}
}

// Opened returns what a connected store is in the runner's task. Otherwise it
// fails the call in hand.
func Opened[S any](r *Runner, store *Store) (opened S) {
	if store == nil {
		_ = r.Fail(errors.New("a store is the zero value: get it from the Builder"))
		return opened
	}
	for connected, value := range r.opened {
		if connected == store || store.table != nil && connected.table == store.table {
			return value.(S)
		}
	}
	_ = r.Fail(fmt.Errorf("store %q is not connected to this processor: pass it in the Stores option", store.name))
	return opened
}

// connect gives step its stores.
func connect(step *operator.Step) (stores []*Store) {
	for _, store := range slices.Concat(Stores.All(step.CheckName())...) {
		switch {
		case store == nil || store.builder != step.Builder:
			step.Fail("one of its Stores does not come from this Builder: declare it with the same one")
		case slices.Contains(stores, store):
		case store.exclusive && store.users > 0:
			step.Fail("another processor has the timers %q: declare timers for each", store.name)
		default:
			store.users++
			stores = append(stores, store)
			step.Node.Stores = append(step.Node.Stores, store.writes...)
			step.Node.Reads = append(step.Node.Reads, store.reads...)
			step.Node.Clocked = step.Node.Clocked || store.clocked
			step.Node.Holds = step.Node.Holds || store.holds
			step.Node.LooksUp = step.Node.LooksUp || len(store.reads) > 0 && !store.global
			step.Node.Declare(store.numbers...)
		}
	}
	step.ClaimName("processor")
	declareProcessor(step.Node)
	return stores
}

// placeInput brings a processor's input to the tasks that own its keys, if it has stores that are partitioned.
func placeInput[K, V any](step *operator.Step, in operator.Stream[K, V], stores []*Store) operator.Stream[K, V] {
	if !slices.ContainsFunc(stores, func(s *Store) bool { return !s.global }) {
		return in
	}
	step.Node.Keyed = true
	if in.Keys.RepartitionRequired {
		keys := storesKeying(stores, in.Keys.Serde)
		keys.Serde = operator.SerdeOption(step, operator.KeySerde, keys.Serde)
		in.Values = operator.SerdeOption(step, operator.ValueSerde, in.Values)
		in = repartition(step, in, "-repartition", keys)
	}
	placeStores(step, in.Keys, stores)
	return in
}

// placeStores settles which keys each task holds of the stores, or checks it where that is settled.
func placeStores[K any](step *operator.Step, keys operator.Keying[K], stores []*Store) {
	for _, store := range stores {
		switch {
		case store.global:
		case store.placed == nil:
			store.placed = keys
		default:
			checkPlaced(step, keys, store)
		}
	}
}

// idleTimeout reads the option only where there are event-time timers for it to fire.
func idleTimeout(step *operator.Step, stores []*Store) time.Duration {
	if slices.ContainsFunc(stores, func(s *Store) bool { return s.exclusive && s.clocked }) {
		return window.Idle(step)
	}
	return 0
}

// storesKeying returns how the stores' keys are placed if that is settled, and else the default for a serde.
func storesKeying[K any](stores []*Store, known serde.Serde[K]) operator.Keying[K] {
	for _, store := range stores {
		if placed, ok := store.placed.(operator.Keying[K]); ok {
			return placed
		}
	}
	return operator.Keying[K]{Serde: known}
}

func repartition[K, V any](step *operator.Step, in operator.Stream[K, V], suffix string, keys operator.Keying[K]) operator.Stream[K, V] {
	return operator.RepartitionThrough(step, in, operator.RepartitionSpec[K, V]{
		Topic: step.InternalTopic(step.Node.Name + suffix), Keys: keys, KeepNullKeys: true,
	})
}

func checkPlaced[K any](step *operator.Step, keys operator.Keying[K], store *Store) {
	placed, sameType := store.placed.(operator.Keying[K])
	if !sameType {
		// A partitioner of the user's own may well place two key types alike.
		if keys.Partitioner == nil {
			step.Fail("its input has keys of type %v, and %q is partitioned by another type, so rows would be in other tasks: "+
				"select the same key first", reflect.TypeFor[K](), store.name)
		}
		return
	}
	join.CheckPlacedAlike(step, keys, placed)
}
