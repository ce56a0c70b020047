package bounded_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

type (
	stream = streams.Stream[string, string]
	event  = streams.Record[string, string]
)

// midnight is recent, so that no broker's retention deletes the input.
var midnight = time.Now().UTC().Truncate(24 * time.Hour).Add(-24 * time.Hour)

func second(n int) time.Time { return midnight.Add(time.Duration(n) * time.Second) }

func text(topic string) streams.Topic[string, string] {
	return streams.NewTopic(topic, serde.String(), serde.String())
}

func build(t *testing.T, define func(*streams.Builder)) *streams.Topology {
	t.Helper()
	b := streams.NewBuilder()
	define(b)
	topology, err := b.Build()
	apptest.Must(t, err)
	return topology
}

// dated returns a record for a partition, some seconds after midnight.
func dated(topic string, partition int32, key, value string, at int) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: partition, Key: []byte(key), Value: []byte(value), Timestamp: second(at)}
}

func send(s *apptest.Site, records ...*kgo.Record) {
	s.T.Helper()
	kafkatest.ProduceToPartitions(s.T, s.Brokers, records...)
}

// countByValue counts each value in final windows, behind a repartition. A result's key is the value and the window's first second.
func countByValue(name string, in stream, size time.Duration) stream {
	return in.GroupBy(func(_, value string) string { return value }).
		WindowedBy(streams.TumblingWindows(size)).Count(name, streams.FinalResults()).
		Map(func(w streams.Windowed[string], count int64) (string, string) {
			return fmt.Sprintf("%s@%.0f", w.Key, w.Start.Sub(midnight).Seconds()), strconv.FormatInt(count, 10)
		})
}

// finish waits for an instance to reach its bound.
func finish(t *testing.T, in *apptest.Instance) {
	t.Helper()
	apptest.Must(t, in.Failure())
	if bound := in.Status().Bound; !bound.Drained || bound.InputLeft != 0 || bound.InternalLeft != 0 {
		t.Fatalf("Run has returned nil, and the status is %+v", bound)
	}
}

// results returns a topic's records as key=value, sorted.
func results(s *apptest.Site, topic string) (lines []string) {
	s.T.Helper()
	for _, r := range kafkatest.ReadAll(s.T, s.Brokers, topic) {
		lines = append(lines, string(r.Key)+"="+string(r.Value))
	}
	slices.Sort(lines)
	return lines
}

// rows returns the last value of each key of a topic.
func rows(s *apptest.Site, topic string) map[string]string {
	s.T.Helper()
	latest := map[string]string{}
	for _, r := range kafkatest.ReadAll(s.T, s.Brokers, topic) {
		delete(latest, string(r.Key))
		if r.Value != nil {
			latest[string(r.Key)] = string(r.Value)
		}
	}
	return latest
}
