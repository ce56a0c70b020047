// Package runtimetest has what the runtime's parts need to be tested with no broker: a real
// task to run, and partitions in memory. Only tests may call it.
package runtimetest

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/runtime/recovery"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// The names in [Counting].
const (
	App       = "app"
	Input     = "in"
	Changelog = "app-counts-changelog"
)

// Counting returns the one task of a topology that counts its input by key, in the store "counts".
func Counting(t testing.TB) (*topology.Layout, topology.Task) {
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic(Input, serde.String(), serde.String())).GroupByKey().Count("counts")
	built, err := b.Build()
	apptest.Must(t, err)
	layout, err := (*topology.Handle)(built).Plan().Layout(App, map[string]int32{Input: 1})
	apptest.Must(t, err)
	return layout, layout.Task(layout.Subtopologies[0], 0)
}

// NewEngine returns an engine that is closed when the test ends.
func NewEngine(t testing.TB) *bytestore.Engine {
	engine := bytestore.NewEngine(bytestore.Config{CacheBytes: 1 << 20})
	t.Cleanup(engine.Close)
	return engine
}

// WriteBytes is enough for a test's database.
const WriteBytes = 256 << 10

// OpenState returns a task's stores, empty. They are closed when the test ends.
func OpenState(t testing.TB, spec topology.Task) *bytestore.State {
	state, err := NewEngine(t).Open(t.TempDir(), spec.Stores, WriteBytes)
	apptest.Must(t, err)
	t.Cleanup(func() { apptest.Must(t, state.Close()) })
	return state
}

// Logs is a [recovery.Logs] in memory, in which each topic has one partition. It is safe for concurrent use.
type Logs struct {
	mu       sync.Mutex
	logs     map[string]*log
	notifies []func()
}

type log struct {
	id      cluster.TopicID
	start   int64
	records []record.Raw
	// epochEnds holds where each earlier leader epoch ended.
	epochEnds []int64
}

func (l *Logs) change(topic string, change func(*log)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(l.log(topic))
	for _, notify := range l.notifies {
		notify()
	}
}

func (l *Logs) log(topic string) *log {
	if l.logs == nil {
		l.logs = map[string]*log{}
	}
	if l.logs[topic] == nil {
		l.logs[topic] = &log{}
	}
	return l.logs[topic]
}

// Append adds a record for each key.
func (l *Logs) Append(topic string, keys ...string) {
	l.change(topic, func(log *log) {
		for _, key := range keys {
			log.records = append(log.records, record.Raw{Key: []byte(key), Value: []byte("v"), Time: 1, Offset: int64(len(log.records))})
		}
	})
}

// DeleteBefore moves a topic's start.
func (l *Logs) DeleteBefore(topic string, offset int64) {
	l.change(topic, func(log *log) { log.start = offset })
}

// Recreate replaces a topic with an empty one of another id.
func (l *Logs) Recreate(topic string) {
	l.change(topic, func(old *log) { *old = log{id: cluster.TopicID{old.id[0] + 1}} })
}

// Truncate has a new leader take a topic over, with the records before an offset.
func (l *Logs) Truncate(topic string, offset int64) {
	l.change(topic, func(log *log) {
		log.records = log.records[:offset]
		log.epochEnds = append(log.epochEnds, offset)
	})
}

// Truncations implements [recovery.Logs].
func (l *Logs) Truncations(_ context.Context, read map[record.TopicPartition]cluster.Position) (map[record.TopicPartition]int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	truncations := map[record.TopicPartition]int64{}
	for tp, position := range read {
		ends := l.log(tp.Topic).epochEnds
		if !position.Epoch.Known || int(position.Epoch.Number) >= len(ends) {
			continue
		}
		if end := slices.Min(ends[position.Epoch.Number:]); end < position.Offset {
			truncations[tp] = end
		}
	}
	return truncations, nil
}

// Ranges implements [recovery.Logs].
func (l *Logs) Ranges(_ context.Context, partitions []record.TopicPartition) (map[record.TopicPartition]recovery.Range, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ranges := map[record.TopicPartition]recovery.Range{}
	for _, tp := range partitions {
		log := l.log(tp.Topic)
		ranges[tp] = recovery.Range{
			Topic: cluster.Topic{Name: tp.Topic, ID: log.id}, Start: log.start, End: int64(len(log.records)),
			TombstoneMillis: time.Hour.Milliseconds(),
		}
	}
	return ranges, nil
}

// OffsetAt implements [recovery.Logs] for times after every record.
func (l *Logs) OffsetAt(ctx context.Context, tp record.TopicPartition, _ time.Time) (int64, error) {
	ranges, err := l.Ranges(ctx, []record.TopicPartition{tp})
	return ranges[tp].End, err
}

// Open implements [recovery.Logs].
func (l *Logs) Open(tp record.TopicPartition, from cluster.Position, notify func()) fetch.Source {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.notifies = append(l.notifies, notify)
	return &source{logs: l, log: l.log(tp.Topic), position: from.Offset}
}

type source struct {
	logs     *Logs
	log      *log
	position int64
}

func (s *source) Next() ([]record.Raw, bool, error) {
	s.logs.mu.Lock()
	defer s.logs.mu.Unlock()
	const most = 512 // As a cursor gives.
	unread := s.log.records[s.position:]
	records := slices.Clone(unread[:min(len(unread), most)])
	s.position += int64(len(records))
	return records, len(records) > 0, nil
}

func (s *source) Position() int64 { return s.position }

func (s *source) Observed() fetch.Observation {
	s.logs.mu.Lock()
	defer s.logs.mu.Unlock()
	return fetch.Observation{End: int64(len(s.log.records)), At: time.Now().UnixMilli()}
}

func (s *source) ObservedSince(time.Time) fetch.Observation { return s.Observed() }

func (s *source) ArrivedAt() time.Time { return time.Time{} }

func (s *source) EpochAt(int64) record.LeaderEpoch {
	s.logs.mu.Lock()
	defer s.logs.mu.Unlock()
	return record.LeaderEpochOf(int32(len(s.log.epochEnds)))
}

func (s *source) Close() {}
