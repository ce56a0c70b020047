package process

import (
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/join"
	"github.com/millrace/millrace/internal/engine/task"
)

// StartPair is [Start] for a processor with two inputs.
type StartPair[K, L, R, K2, V2 any] func(r *Runner, forward func(record.Record[K2, V2]) error) (
	left func(record.Record[K, L]) error, right func(record.Record[K, R]) error, err error)

// ChangeKeysOfPair is [ChangeKeys] for two inputs.
func ChangeKeysOfPair[K, L, R, K2, V2 any](
	step *operator.Step, left operator.Stream[K, L], right operator.Stream[K, R], start StartPair[K, L, R, K2, V2],
) operator.Stream[K2, V2] {
	spec := newSpec(step)
	left, right = placePair(step, left, right, spec.stores)
	port := step.Add(func(s *task.Step) error {
		r := &Runner{Step: s}
		return r.open(spec, func() error {
			handleLeft, handleRight, err := start(r, forwarder[K2, V2](r))
			receiveOn(r, 0, handleLeft)
			receiveOn(r, 1, handleRight)
			return err
		})
	}, left.Port, right.Port)
	return withNewKeys[K2, V2](port, left)
}

// KeepKeysOfPair is [KeepKeys] for two inputs.
func KeepKeysOfPair[K, L, R, V2 any](
	step *operator.Step, left operator.Stream[K, L], right operator.Stream[K, R], start StartPair[K, L, R, K, V2],
) operator.Stream[K, V2] {
	spec := newSpec(step)
	left, right = placePair(step, left, right, spec.stores)
	port := step.Add(func(s *task.Step) error {
		r := &Runner{Step: s, keyInHand: &heldKey[K]{}}
		return r.open(spec, func() error {
			handleLeft, handleRight, err := start(r, keyKeepingForwarder[K, V2](r))
			receiveOn(r, 0, holdingKey(r, handleLeft))
			receiveOn(r, 1, holdingKey(r, handleRight))
			return err
		})
	}, left.Port, right.Port)
	return operator.Stream[K, V2]{Port: port, Keys: left.Keys, Values: inherited[V2](left.Values)}
}

// placePair brings equal keys of both inputs to one task. An input whose keys have changed follows the other, or else the stores.
func placePair[K, L, R any](
	step *operator.Step, left operator.Stream[K, L], right operator.Stream[K, R], stores []*Store,
) (operator.Stream[K, L], operator.Stream[K, R]) {
	step.Node.Keyed = true
	if left.Keys.RepartitionRequired || right.Keys.RepartitionRequired {
		left.Values, right.Values = join.ChosenValues(step, left.Values, right.Values)
	}
	if left.Keys.RepartitionRequired {
		keys := right.Keys
		if keys.RepartitionRequired {
			if left.Keys.Serde != nil {
				keys.Serde = left.Keys.Serde
			}
			keys = storesKeying(stores, keys.Serde)
			keys.Serde = operator.SerdeOption(step, operator.KeySerde, keys.Serde)
		}
		left = repartition(step, left, "-left-repartition", keys)
	}
	if right.Keys.RepartitionRequired {
		right = repartition(step, right, "-right-repartition", left.Keys)
	}
	join.CheckPlacedAlike(step, left.Keys, right.Keys)
	placeStores(step, left.Keys, stores)
	return left, right
}
