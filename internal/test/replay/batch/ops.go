package batch

import (
	"maps"
	"slices"
)

// Ops returns every kind of step.
func Ops() []Op { return slices.Sorted(maps.Keys(signatures)) }
