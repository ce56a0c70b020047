package join

import "github.com/millrace/millrace/internal/engine/operator"

// CheckPlacedAlike holds a processor's lookups to the rule for a join's sides.
func CheckPlacedAlike[K any](step *operator.Step, a, b operator.Keying[K]) {
	checkPlacedAlike(step, a, b)
}
