package join

import (
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/serde"
)

// ChosenValues applies a processor's ValueSerde options as those of a join of streams.
func ChosenValues[L, R any](step *operator.Step, left serde.Serde[L], right serde.Serde[R]) (serde.Serde[L], serde.Serde[R]) {
	return chosenValues(step, left, right)
}

// CheckPlacedAlike holds a processor's lookups to the rule for a join's sides.
func CheckPlacedAlike[K any](step *operator.Step, a, b operator.Keying[K]) {
	checkPlacedAlike(step, a, b)
}
