package streams

import (
	"reflect"
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/order"
)

// Ordered is a stream sorted by [Stream.InOrder]. [Ordered.Rolling] and [FindPattern]
// read its records as they leave the sort, whatever is assigned to the fields.
type Ordered[K, V any] struct {
	// Records has each key's records in the order of their timestamps.
	Records Stream[K, V]
	// Late has the records that came too late to take their place, as they come.
	// They are counted and dropped if nothing reads it.
	Late Stream[K, V]

	sorted order.Sorted
}

// InOrder sorts each key's records by event time, however partitions and tasks
// interleave them. It holds a record in the named store until the step's clock is
// more than grace past it. A record that arrives after that is late. Grace covers
// the input's own disorder: a repartition or a backlog needs none.
//
// Records of one key with equal timestamps go by [TieBreaker], if there is one. Then they keep
// the order of their topic, if they all come from one topic with no repartition, merge
// or join of streams. Otherwise they go by their encoded values, so their order
// never depends on timing.
//
// Tombstones are sorted too, and records with a null key are counted and dropped. If keys
// have changed, the stream is repartitioned first. It takes [IdleTimeout], without
// which the last records wait for later ones.
func (s Stream[K, V]) InOrder[_ onUse](name string, grace time.Duration, options ...StepOption) Ordered[K, V] {
	step := s.s.Builder.Step("in-order", name, stepOptions(options))
	sorted := order.Add(step, operator.Erase(operator.ByKey(step, operator.WithSerdes(step, s.s), name)), grace)
	return Ordered[K, V]{
		Records: Stream[K, V]{operator.TypedStream[K, V](sorted.AnyStream)},
		Late:    Stream[K, V]{operator.TypedStream[K, V](sorted.LateRecords)},
		sorted:  sorted,
	}
}

// TieBreaker has [Stream.InOrder] sort a key's records with equal timestamps by a number
// in their values, such as a sequence number, least first. Tombstones come last.
func TieBreaker[V any](rank func(V) int64) StepOption {
	erased := order.Rank{Values: reflect.TypeFor[V]()}
	if rank != nil {
		erased.Of = func(value any) int64 { return rank(*value.(*V)) }
	}
	return StepOption(order.TieBreaker.Is(erased))
}
