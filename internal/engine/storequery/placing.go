package storequery

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/base/copartition"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Partitioning is how the records that fill a store were given their partitions.
type Partitioning struct {
	// Keys is the serde of the topic, which need not be the store's.
	Keys Coding
	// Partitioner is nil for the default.
	Partitioner func(key any, partitions int) int
}

// anywhere is the partition of a key that must be looked for in each.
const anywhere = -1

// place returns the partition that holds a key, as the writer of its topic chose it.
func (s *Store) place(ctx context.Context, layout *topology.Layout, key any) (int32, error) {
	if layout.TaskCount(s.Subtopology()) == 1 {
		return 0, nil
	}
	if s.Partitioning == nil {
		return anywhere, nil
	}
	// The sources agree, and of a repartition topic the writer is known.
	sources := s.Owner.Drivers
	source := sources[max(0, slices.IndexFunc(sources, func(n *topology.Node) bool { return n.Source.Repartition != nil }))]
	topic := layout.Topics(&topology.Subtopology{Sources: []*topology.Node{source}})[0]
	count, internal := layout.Partitions(topic), source.Source.Repartition != nil
	if s.Partitioning.Partitioner != nil {
		partition := s.Partitioning.Partitioner(key, int(count))
		if partition < 0 || partition >= int(count) {
			return 0, fmt.Errorf("the partitioner chose partition %d of topic %q, which has %d: correct it", partition, topic, count)
		}
		return int32(partition), nil
	}
	c := serde.Context{Topic: topic, Internal: internal, IsKey: true}.WithContext(ctx)
	if writesSchemaID(s.Partitioning.Keys.Serde()) {
		// A producer hashed a schema id of its own choosing. A foreign-key join's answers go
		// back to where their rows are, and their topic has no schema to ask for.
		if !internal || source.Source.Repartition.Reply {
			return anywhere, nil
		}
		c = c.WithContext(copartition.With(ctx, layout.Copartitioned(source)))
	}
	data, err := s.Partitioning.Keys.Encode(c, key)
	if err != nil {
		return 0, fmt.Errorf("encode the key for topic %q: %w", topic, err)
	}
	if partly, ok := s.Partitioning.Keys.Serde().(interface{ HashedBytes([]byte) []byte }); ok {
		data = partly.HashedBytes(data)
	}
	return record.Partition(data, count), nil
}

func writesSchemaID(keys any) bool {
	_, framed := record.Innermost(keys).(interface{ WritesSchemaID() })
	return framed
}

// mayBeMisplaced reports whether a producer may have hashed other bytes for a key than
// [Store.place] does, such as {"id": 1}.
func (s *Store) mayBeMisplaced() bool {
	if s.Partitioning == nil || s.Partitioning.Partitioner != nil || record.HasOneSpelling(s.Partitioning.Keys.Serde()) {
		return false
	}
	// A foreign-key join's answers go back to wherever their rows are.
	return !slices.ContainsFunc(s.Owner.Drivers, func(n *topology.Node) bool {
		return n.Source.Repartition != nil && !n.Source.CustomPartitioned
	})
}
