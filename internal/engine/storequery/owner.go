package storequery

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// PlacesOwnKeys reports whether the application itself decides which task has each key. Where
// an input's producer does, it may hash in some other way than the topology says.
func (s *Store) PlacesOwnKeys(layout *topology.Layout) bool {
	if layout.TaskCount(s.Subtopology()) == 1 {
		return true
	}
	sources := s.Owner.Drivers
	first := slices.IndexFunc(sources, func(n *topology.Node) bool { return n.Source.Repartition != nil })
	return s.Partitioning != nil && first >= 0 && !sources[first].Source.Repartition.Reply
}

// PartitionOfStored returns the partition that a stored key belongs to, in a store that [Store.PlacesOwnKeys].
// Keys is the context of the store's key serde. Any goroutine may call it.
func (s *Store) PartitionOfStored(ctx context.Context, layout *topology.Layout, keys serde.Context, stored []byte) (int32, error) {
	key, err := s.Keys.Decode(keys, stored)
	if err != nil {
		return 0, fmt.Errorf("decode the key: %w", err)
	}
	partition, err := s.place(ctx, layout, key)
	if err == nil && partition == anywhere {
		err = fmt.Errorf("store %q does not say which task has a key: put a Repartition before it", s.Name)
	}
	return partition, err
}
