// Package join builds and runs the joins of streams and tables.
package join

import (
	"context"
	"unsafe"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Kind says which sides of a join give a result without a partner.
type Kind int

// The kinds of join.
const (
	Inner Kind = iota
	Left
	Outer
)

func (k Kind) String() string { return [...]string{"join", "left-join", "outer-join"}[k] }

// Side is one value of a pair, which may be missing. It converts to streams.Optional.
type Side[T any] struct {
	Value   T
	Present bool
}

func present[T any](value T) Side[T] { return Side[T]{Value: value, Present: true} }

// Joiner makes a join's results.
type Joiner[K, L, R, O any] struct {
	Kind Kind
	Join func(ctx context.Context, key K, left Side[L], right Side[R]) (O, error)
	// User is the function that Join wraps, for the check that it is not nil.
	User any
}

// begin starts the step of a join. Family is such as "stream-table".
func (j *Joiner[K, L, R, O]) begin(b *operator.Builder, family, name string, options []operator.Option) *operator.Step {
	return b.Step(family+"-"+j.Kind.String(), name, options).Uses(j.User)
}

// forward joins a pair, and sends the result on with the key, time and headers of like.
func (j *Joiner[K, L, R, O]) forward(
	s *task.Step, like record.Record[K, struct{}], left Side[L], right Side[R], next func(record.Record[K, O]) error,
) error {
	value, err := j.Join(s.Context(), like.Key, left, right)
	out, err := operator.Result(like, value, err)
	if err != nil {
		return err
	}
	if err := next(out); err != nil {
		return err
	}
	s.MarkActive()
	return nil
}

func envelope[K, V any](r record.Record[K, V]) record.Record[K, struct{}] {
	return record.WithValue(r, struct{}{})
}

// noMatch is the reason to drop a record for which an inner join finds no row.
const noMatch = "no matching row"

// reads declares that step looks rows up in the stores of a table.
func reads(step *operator.Step, owner *operator.Builder, stores ...*topology.Store) {
	if owner != step.Builder {
		step.Fail("the table comes from another Builder, or from none: build the whole topology with one")
		return
	}
	step.Node.Reads = append(step.Node.Reads, stores...)
}

// placeLike brings a stream's keys to the tasks that hold the same keys of the
// other side: through a topic if they have changed, and else after a check.
func placeLike[K, V any](
	step *operator.Step, in operator.Stream[K, V], other operator.Keying[K], topic string, keepNullKeys bool,
) operator.Stream[K, V] {
	if !in.Keys.RepartitionRequired {
		checkPlacedAlike(step, in.Keys, other)
		return in
	}
	return operator.RepartitionThrough(step, in, operator.RepartitionSpec[K, V]{
		Topic: step.InternalTopic(topic), Keys: other, KeepNullKeys: keepNullKeys,
	})
}

// checkPlacedAlike fails Build unless equal keys are known to share a partition number.
func checkPlacedAlike[K any](step *operator.Step, a, b operator.Keying[K]) {
	const remedy = "give both sides the same one, or Repartition one side with the other's KeySerde and PartitionBy"
	step.AtBuild(func() {
		settled := func(known serde.Serde[K]) serde.Serde[K] {
			if known == nil {
				return operator.Default[K](step.Builder)
			}
			return known
		}
		first, second := settled(a.Serde), settled(b.Serde)
		switch {
		case a.RepartitionRequired || b.RepartitionRequired:
			step.Fail("a table's rows are not placed by their keys, so equal keys could miss each other: " +
				"pass it through ToStream and ToTable")
		case !samePartitioner(a.Partitioner, b.Partitioner):
			step.Fail("the two sides have different partitioners, so equal keys could miss each other: %s", remedy)
		case a.Partitioner == nil && !operator.SameSerde(first, second):
			step.Fail("the two sides have different key serdes (a %T and a %T), so equal keys could miss each other: %s",
				first, second, remedy)
		}
	})
}

// samePartitioner reports whether both are one function value. Package reflect
// compares only code, which closures over different variables share.
func samePartitioner[K any](a, b *operator.Partitioner[K]) bool {
	if a == nil || b == nil {
		return a == b
	}
	return *(*unsafe.Pointer)(unsafe.Pointer(a)) == *(*unsafe.Pointer)(unsafe.Pointer(b))
}

// inherited returns known if it also serves the results' type.
func inherited[O, V any](known serde.Serde[V]) serde.Serde[O] {
	s, _ := known.(serde.Serde[O])
	return s
}
