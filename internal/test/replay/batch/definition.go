package batch

// definition is all that the computation knows of an operator that has a file of its own.
type definition struct {
	// signatures has the lists of shapes that it can read.
	signatures [][]Shape
	// admit, if set, refuses inputs that do not fit the step. It returns [ErrLate] if records would rightly be late.
	admit func(s Step, in []node) error
	// compute returns the step's output, and how it changes the timing of its input.
	compute func(s Step, in []node) node
	// repartitions, if set, reports whether the step has an internal topic even when its input has not been rekeyed.
	repartitions func(s Step) bool
	// looksUp is whether its first input looks rows up in its second, as that of [JoinTable] does.
	looksUp bool
}

// definitions is filled as the package loads.
var definitions = map[Op]definition{}

// define adds an operator. Only an init function may call it.
func define(op Op, d definition) {
	definitions[op] = d
	signatures[op] = d.signatures
}

// repartitions reports whether a step always reads through an internal topic.
func (s Step) repartitions() bool {
	if d := definitions[s.Op]; d.repartitions != nil {
		return d.repartitions(s)
	}
	return s.Op == Repartition || s.Op == Regroup || s.Op == JoinForeign || s.Combine
}

// LooksUp reports whether a step is a join of a stream with a table.
func (s Step) LooksUp() bool { return s.Op == JoinTable || definitions[s.Op].looksUp }
