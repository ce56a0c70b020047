package driver

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
)

// sinkTopics is a [task.SinkTopics] over logs that keep everything. Sinks' calls read it from their own goroutines.
type sinkTopics struct {
	// id is new in each driver, so that a sink which outlives one sees the next as a reset.
	id string

	mu   sync.Mutex
	ends map[record.TopicPartition]int64
}

func newSinkTopics() *sinkTopics {
	return &sinkTopics{id: rand.Text(), ends: map[record.TopicPartition]int64{}}
}

func (s *sinkTopics) noteEnd(tp record.TopicPartition, end int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ends[tp] = end
}

func (s *sinkTopics) Range(_ context.Context, tp record.TopicPartition) (task.LogRange, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return task.LogRange{TopicID: s.id, End: s.ends[tp]}, nil
}

func (*sinkTopics) Origin(context.Context, *topology.Repartition) (*topology.SinkOrigin, error) {
	return nil, nil
}

func (*sinkTopics) AllowPurge(record.TopicPartition, int64) {}
