package streams

import (
	"reflect"

	"github.com/millrace/millrace/internal/engine/operator"
)

// Combine makes a Count or Reduce work in two stages, so that a hot key
// does not load one task with all its records. Each upstream task sends one partial
// result for each key and commit, through <application>-<name>-combined-repartition.
// The final results are the same, provided that a reducer is associative.
//
// It changes nothing where the keys need no repartition. It excludes a TTL and [ErrTombstone].
// Sessions and all but sliding windows take it, though not from [StepDefaults], and then
// have no [GroupedStream.Late]. So does an Aggregate in sessions, which has its own merger.
//
// Error policies skip a record before it is combined, or an update of the result, but never a
// partial result: one that cannot be decoded or merged stops the application.
func Combine() StepOption { return StepOption(operator.Combine.Is(true)) }

// CombineWith is [Combine] for an Aggregate. Merge adds to acc a partial result, which
// began as the initial accumulator. It may change acc in place and return it.
//
// Merging must give what adding the records would. So the initial accumulator must count
// for nothing: one that changes when it is merged with itself stops the application.
func CombineWith[A any](merge func(acc, partial A) A) StepOption {
	var combiner operator.Combiner
	if merge != nil {
		combiner = operator.Combiner{Accumulator: reflect.TypeFor[A](), Merge: merging(merge)}
	}
	return StepOption(operator.CombineWith.Is(combiner))
}
