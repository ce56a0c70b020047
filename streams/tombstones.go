package streams

import "github.com/millrace/millrace/internal/engine/operator"

// DropTombstones keeps the records that have a value, even an empty one. Tombstones,
// which [Stream.Filter] passes on, are counted and dropped.
func (s Stream[K, V]) DropTombstones[_ onUse]() Stream[K, V] {
	return Stream[K, V]{operator.DropTombstones(s.s)}
}
