package streams

import (
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/distinct"
)

// CountDistinct keeps the exact number of each key's distinct ids in the named store.
// Each id is a row in a second store, <name>-ids, and stays there for good, so the step
// takes no [TTL]. Package sketch gives estimates in bounded space.
//
// Ids are compared as bytes, which come from the serde of [Builder.Use] unless they are primitives.
func (g GroupedStream[K, V]) CountDistinct[ID any](name string, id func(K, V) ID, options ...StepOption) Table[K, int64] {
	step := g.s.Builder.Step("count-distinct", name, stepOptions(options))
	return Table[K, int64]{distinct.Count[K](step, operator.Erase(g.s), distinct.IdentifierOf(id))}
}

// CountDistinct is [GroupedStream.CountDistinct] for each key and window. A window's ids
// expire with it. It refuses sliding windows.
func (w WindowedStream[K, V]) CountDistinct[ID any](name string, id func(K, V) ID, options ...StepOption) WindowedTable[K, int64] {
	step := w.s.Builder.Step("windowed-count-distinct", name, stepOptions(options))
	return WindowedTable[K, int64]{distinct.CountInWindows[K](step, operator.Erase(w.s), w.spec, distinct.IdentifierOf(id))}
}
