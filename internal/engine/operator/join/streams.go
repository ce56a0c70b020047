package join

import (
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Window says how far before and after a left record its partners may be.
type Window struct {
	Before, After, Grace time.Duration
	// Made tells a window of no width from the zero value.
	Made bool
}

// The ports of a stream-stream join, after that of its results.
const (
	lateLeftPort  = 1
	lateRightPort = 2
)

// streamJoin is what a stream-stream join's tasks share.
type streamJoin[K, L, R, O any] struct {
	Joiner[K, L, R, O]
	before, after, grace int64
	idle                 time.Duration
	keys                 *operator.SerdeRef[K]
	leftValues           *operator.SerdeRef[L]
	rightValues          *operator.SerdeRef[R]
	// unmatched is nil in an inner join.
	leftStore, rightStore, unmatched *topology.Store
}

// storeSuffixes are Java's names for the stores of the left side, of the right
// side, and of unmatched records.
func (k Kind) storeSuffixes() [3]string {
	return [...][3]string{
		Inner: {"-this-join-store", "-other-join-store"},
		Left:  {"-this-join-store", "-outer-other-join-store", "-left-shared-join-store"},
		Outer: {"-outer-this-join-store", "-outer-other-join-store", "-outer-shared-join-store"},
	}[k]
}

// Streams joins the records of two streams that have the same key and are close in time.
func Streams[K, L, R, O any](
	left operator.Stream[K, L], right operator.Stream[K, R], name string, w Window, options []operator.Option, j Joiner[K, L, R, O],
) operator.Stream[K, O] {
	step := j.begin(left.Builder, "stream", name, options).CheckName()
	step.Node.Keyed = true
	step.Node.Clocked = true
	late := map[operator.Port]operator.Port{right.Port: step.Port(lateRightPort)}
	late[left.Port] = step.Port(lateLeftPort)
	left.Values, right.Values = chosenValues(step, left.Values, right.Values)
	left, right = placeTogether(step, operator.WithKeySerde(step, left), operator.WithKeySerde(step, right), j.Kind != Inner)
	sj := &streamJoin[K, L, R, O]{
		Joiner: j, keys: operator.RequireSerde(step, "keys", left.Keys.Serde),
		leftValues: operator.RequireSerde(step, "left values", left.Values), rightValues: operator.RequireSerde(step,
			"right values", right.Values),
	}
	sj.before, sj.after, sj.grace = w.check(step)
	suffixes, shape := j.Kind.storeSuffixes(), fmt.Sprintf("before=%dms after=%dms", sj.before, sj.after)
	sj.leftStore = step.Store(name+suffixes[0], sideKind(), shape)
	sj.rightStore = step.Store(name+suffixes[1], sideKind(), shape)
	declareStreamJoin(step.Node, j.Kind)
	layout := segments{width: max(sj.before+sj.after, leastSegment)}
	sj.leftStore.Keys, sj.rightStore.Keys = layout, layout
	if j.Kind != Inner {
		sj.unmatched = step.Store(name+suffixes[2], queueKind(), "")
		sj.idle = window.Idle(step)
	}
	return operator.Stream[K, O]{
		Port:   step.Add(sj.run, left.Port, right.Port),
		Keys:   left.Keys,
		Values: inherited[O](left.Values),
		Late:   late,
	}
}

func (w Window) check(step *operator.Step) (before, after, grace int64) {
	if !w.Made {
		step.Fail("the join window is a zero value: make one with JoinWithin or JoinBetween")
	}
	return window.Millis(step, "the join window's reach back", w.Before, 0),
		window.Millis(step, "the join window's reach ahead", w.After, 0),
		window.Millis(step, "the grace period", w.Grace, 0)
}

// chosenValues gives each ValueSerde to the sides whose type it serves.
func chosenValues[L, R any](step *operator.Step, left serde.Serde[L], right serde.Serde[R]) (serde.Serde[L], serde.Serde[R]) {
	for _, given := range operator.ValueSerde.All(step) {
		l, forLeft := given.(serde.Serde[L])
		r, forRight := given.(serde.Serde[R])
		if forLeft {
			left = l
		}
		if forRight {
			right = r
		}
		if !forLeft && !forRight {
			step.Fail("ValueSerde is a %T, which is no serde for the values of either side: pass one for %T or %T", given, *new(L), *new(R))
		}
	}
	return left, right
}

// placeTogether brings equal keys of both streams to one task. A side whose keys
// have changed follows the other.
func placeTogether[K, L, R any](
	step *operator.Step, left operator.Stream[K, L], right operator.Stream[K, R], keepNullKeys bool,
) (operator.Stream[K, L], operator.Stream[K, R]) {
	name := step.Node.Name
	if left.Keys.RepartitionRequired {
		keys := right.Keys
		if keys.RepartitionRequired {
			keys = (operator.Keying[K]{Serde: left.Keys.Serde})
			if keys.Serde == nil {
				keys.Serde = right.Keys.Serde
			}
		}
		left = placeLike(step, left, keys, name+"-left-repartition", keepNullKeys)
	}
	return left, placeLike(step, right, left.Keys, name+"-right-repartition", keepNullKeys)
}

// Late returns the records of in that a stream-stream join dropped as late.
func Late[K, V, O any](in operator.Stream[K, V], joined operator.Stream[K, O]) operator.Stream[K, V] {
	port, ok := joined.Late[in.Port]
	if !ok {
		step := in.Builder.Step("late", "", nil)
		step.Fail("the argument is not a join of this stream with another: call Late on one side of a join, with what the join returned")
		return operator.Stream[K, V]{Port: step.Add(nil, in.Port)}
	}
	return operator.Stream[K, V]{Port: port, Keys: joined.Keys, Values: in.Values}
}
