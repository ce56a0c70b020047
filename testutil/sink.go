package testutil

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// Sink is a [streams.Sink] in memory, to stand in for a database. The zero value is ready, and is safe for concurrent use.
type Sink[K, V any] struct {
	mu        sync.Mutex
	records   []streams.Record[K, V]
	positions map[streams.SinkPartition]streams.SinkPosition
	owners    map[streams.SinkPartition]*sinkWriter[K, V]
}

// Records returns all that the sink has stored. Those of one partition, and so of one key, are in order.
func (s *Sink[K, V]) Records() []streams.Record[K, V] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.records)
}

// Positions implements [streams.Sink].
func (s *Sink[K, V]) Positions(_ context.Context, application, name string) (map[streams.SinkPartition]streams.SinkPosition, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	positions := maps.Clone(s.positions)
	maps.DeleteFunc(positions, func(p streams.SinkPartition, _ streams.SinkPosition) bool {
		return p.Application != application || p.Name != name
	})
	return positions, nil
}

// Open implements [streams.Sink].
func (s *Sink[K, V]) Open(_ context.Context, partition streams.SinkPartition) (streams.SinkWriter[K, V], streams.SinkPosition, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owners == nil {
		s.owners = map[streams.SinkPartition]*sinkWriter[K, V]{}
		s.positions = map[streams.SinkPartition]streams.SinkPosition{}
	}
	s.owners[partition] = &sinkWriter[K, V]{sink: s, partition: partition}
	return s.owners[partition], s.positions[partition], nil
}

type sinkWriter[K, V any] struct {
	sink      *Sink[K, V]
	partition streams.SinkPartition
}

func (w *sinkWriter[K, V]) Write(_ context.Context, batch streams.SinkBatch[K, V]) error {
	s := w.sink
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owners[w.partition] != w || s.positions[w.partition].Offset != batch.From {
		return serde.Retryable(errors.New("another writer has opened the partition"))
	}
	s.records = append(s.records, batch.Records...)
	s.positions[w.partition] = batch.Next
	return nil
}

func (w *sinkWriter[K, V]) Close() {}
