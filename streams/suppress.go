package streams

import (
	"time"

	"github.com/millrace/millrace/internal/engine/operator/suppress"
)

// Suppress limits how often each key is forwarded. It holds a key's changes in the
// named store until event time is wait past the first of them, and then forwards
// only the last. Lookups see what was last forwarded. It takes [MaxHeld] and
// [IdleTimeout], and refuses a versioned table.
func (t Table[K, V]) Suppress[_ onUse](name string, wait time.Duration, options ...StepOption) Table[K, V] {
	return Table[K, V]{suppress.For(t.t, name, wait, stepOptions(options))}
}

// Suppress is [Table.Suppress] for each key and window. For one result a window,
// give the aggregate [FinalResults] instead.
func (w WindowedTable[K, V]) Suppress[_ onUse](name string, wait time.Duration, options ...StepOption) WindowedTable[K, V] {
	w.t.Table = suppress.For(w.t.Table, name, wait, stepOptions(options))
	return w
}

// MaxHeld bounds the keys that each task of a Suppress step holds. Beyond it, those
// that have waited longest are forwarded early. The default is 100,000.
func MaxHeld(keys int) StepOption { return StepOption(suppress.MaxHeld.Is(keys)) }
