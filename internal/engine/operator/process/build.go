package process

import (
	"errors"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/serde"
)

// TrackWatermark is the option that gives a processor a clock, though it has no timers.
const TrackWatermark operator.Setting[bool] = "TrackWatermark"

// Start makes a processor's handler in one task.
type Start[K, V, K2, V2 any] func(r *Runner, forward func(record.Record[K2, V2]) error) (func(record.Record[K, V]) error, error)

// spec is what a processor's tasks share.
type spec struct {
	stores          []*Store
	idleTimeout     time.Duration
	tracksWatermark bool
}

func newSpec(step *operator.Step) *spec {
	stores := connect(step)
	s := &spec{stores: stores, idleTimeout: idleTimeout(step, stores), tracksWatermark: TrackWatermark.Of(step)}
	step.Node.Clocked = step.Node.Clocked || s.tracksWatermark
	return s
}

// ChangeKeys adds a processor that may forward any key.
func ChangeKeys[K, V, K2, V2 any](step *operator.Step, in operator.Stream[K, V], start Start[K, V, K2, V2]) operator.Stream[K2, V2] {
	spec := newSpec(step)
	in = placeInput(step, in, spec.stores)
	port := step.Add(func(s *task.Step) error {
		r := &Runner{Step: s}
		return r.open(spec, func() error {
			handle, err := start(r, forwarder[K2, V2](r))
			receiveOn(r, 0, handle)
			return err
		})
	}, in.Port)
	return withNewKeys[K2, V2](port, in)
}

// KeepKeys adds a processor whose results have the key of the record or timer in hand.
func KeepKeys[K, V, V2 any](step *operator.Step, in operator.Stream[K, V], start Start[K, V, K, V2]) operator.Stream[K, V2] {
	spec := newSpec(step)
	in = placeInput(step, in, spec.stores)
	port := step.Add(func(s *task.Step) error {
		r := &Runner{Step: s, keyInHand: &heldKey[K]{}}
		return r.open(spec, func() error {
			handle, err := start(r, keyKeepingForwarder[K, V2](r))
			receiveOn(r, 0, holdingKey(r, handle))
			return err
		})
	}, in.Port)
	return operator.Stream[K, V2]{Port: port, Keys: in.Keys, Values: inherited[V2](in.Values)}
}

func withNewKeys[K2, V2, K, V any](port operator.Port, in operator.Stream[K, V]) operator.Stream[K2, V2] {
	return operator.Stream[K2, V2]{
		Port:   port,
		Keys:   operator.Keying[K2]{Serde: inherited[K2](in.Keys.Serde), RepartitionRequired: true},
		Values: inherited[V2](in.Values),
	}
}

// inherited returns known if it also serves the results' type.
func inherited[T, Known any](known serde.Serde[Known]) serde.Serde[T] {
	s, _ := known.(serde.Serde[T])
	return s
}

//go:noinline
func receiveOn[K, V any](r *Runner, input int, handle func(record.Record[K, V]) error) {
	task.Receive(r.Step, input, func(in record.Record[K, V]) error {
		return r.receive(in.Time, func() error { return handle(in) })
	})
}

// holdingKey returns a handler that notes each record's key, for the results to keep.
//
//go:noinline
func holdingKey[K, V any](r *Runner, handle func(record.Record[K, V]) error) func(record.Record[K, V]) error {
	hand := r.keyInHand.(*heldKey[K])
	return func(in record.Record[K, V]) error {
		*hand = heldKey[K]{key: in.Key, null: in.NullKey, held: true}
		defer func() { *hand = heldKey[K]{} }()
		return handle(in)
	}
}

//go:noinline
func keyKeepingForwarder[K, V any](r *Runner) func(record.Record[K, V]) error {
	hand, forward := r.keyInHand.(*heldKey[K]), forwarder[K, V](r)
	return func(out record.Record[K, V]) error {
		if r.calling && !hand.held {
			return r.Fail(errors.New("a punctuation has no key for ProcessValues to keep, nor has a global table's watcher: " +
				"forward from a timer, or use Process"))
		}
		out.Key = hand.key
		out.NullKey = hand.null
		return forward(out)
	}
}
