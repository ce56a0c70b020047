package replay

import (
	"slices"

	"github.com/millrace/millrace/internal/test/replay/batch"
)

// definition is all that the harness knows of an operator that is newer than the release. Each is in a file named op_*.go, which
// `make replay-check-release` leaves out.
type definition struct {
	// weight is how often the generator draws it. A filter's is 1, and an aggregate's 6.
	weight int
	// draw fills in the settings of a step that has its Op and inputs.
	draw func(g *generator, s *batch.Step)
	// build calls it in the DSL. The step must let sentinels through.
	build func(a *application, name string, s batch.Step, in []built) built
	// holdsForTime is whether it has results that leave only when later records reach it.
	holdsForTime bool
	// movesTime is whether its results may have other times than its input.
	movesTime bool
	// changesKeys is whether it passes keys through newKey.
	changesKeys bool
}

// definitions is filled as the package loads.
var definitions = map[batch.Op]definition{}

// define adds an operator. Only an init function may call it.
func define(op batch.Op, d definition) {
	definitions[op] = d
	operators = append(operators, slices.Repeat([]batch.Op{op}, d.weight)...)
	namedOps = append(namedOps, op)
}
