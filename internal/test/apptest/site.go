// Package apptest runs whole applications in tests, on kfake or, under
// `make test-kafka`, on Apache Kafka.
//
// Only tests call it.
package apptest

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/kafkatest"
)

// Site is one application id on a broker, with an input and an output topic.
type Site struct {
	T       *testing.T
	Brokers []string
	Admin   *kadm.Client
	ID      string
	In, Out string
}

// NewSite makes the test parallel.
func NewSite(t *testing.T, partitions int32) *Site {
	t.Helper()
	t.Parallel()
	return SiteOn(t, kafkatest.Brokers(t), partitions)
}

// SiteOn is [NewSite] on given brokers.
func SiteOn(t *testing.T, brokers []string, partitions int32) *Site {
	t.Helper()
	s := &Site{T: t, Brokers: brokers, ID: kafkatest.Name("app"), Admin: kadm.NewClient(kafkatest.Client(t, brokers))}
	s.In, s.Out = s.Topic("in", partitions), s.Topic("out", partitions)
	return s
}

// Topic creates a topic of the site's own, and returns its full name.
func (s *Site) Topic(name string, partitions int32, configs ...string) string {
	s.T.Helper()
	name = s.ID + "." + name
	kafkatest.CreateTopic(s.T, s.Brokers, name, partitions, configs...)
	return name
}

// Topics lists the cluster's topics afresh.
func (s *Site) Topics() kadm.TopicDetails {
	s.T.Helper()
	client := kafkatest.Client(s.T, s.Brokers)
	defer client.Close()
	topics, err := kadm.NewClient(client).ListTopics(s.T.Context())
	Must(s.T, err)
	return topics
}

// Delete deletes topics, and waits until they are gone.
func (s *Site) Delete(topics ...string) {
	s.T.Helper()
	responses, err := s.Admin.DeleteTopics(s.T.Context(), topics...)
	Must(s.T, err, responses.Error())
	kafkatest.Eventually(s.T, "the topics to go", func() bool { return !slices.ContainsFunc(topics, s.Topics().Has) })
}

// Send writes a record to the input for each key, with the key as its value too.
func (s *Site) Send(keys ...string) {
	s.T.Helper()
	var records []*kgo.Record
	for _, key := range keys {
		records = append(records, kafkatest.Record(s.In, key, key))
	}
	kafkatest.Produce(s.T, s.Brokers, records...)
}

// Times returns a key so many times.
func Times(count int, key string) []string { return slices.Repeat([]string{key}, count) }

// LatestCounts returns each key's last value, as a big-endian integer.
func LatestCounts(records []*kgo.Record) map[string]int64 {
	counts := map[string]int64{}
	for _, r := range records {
		delete(counts, string(r.Key))
		if r.Value != nil {
			counts[string(r.Key)] = int64(binary.BigEndian.Uint64(r.Value))
		}
	}
	return counts
}

// Offsets returns the start or end of each partition of a topic, or nil while it cannot be listed.
func (s *Site) Offsets(topic string, end bool) map[int32]int64 {
	client := kafkatest.Client(s.T, s.Brokers) // A new one has no stale view of the topic.
	defer client.Close()
	list := kadm.NewClient(client).ListStartOffsets
	if end {
		list = kadm.NewClient(client).ListEndOffsets
	}
	listed, err := list(s.T.Context(), topic)
	if err != nil || listed.Error() != nil {
		return nil
	}
	offsets := map[int32]int64{}
	listed.Each(func(o kadm.ListedOffset) { offsets[o.Partition] = o.Offset })
	return offsets
}

// Committed returns the group's offset in a partition, or -1.
func (s *Site) Committed(topic string, partition int32) int64 {
	offsets, err := s.Admin.FetchOffsets(s.T.Context(), s.ID)
	if offset, ok := offsets.Lookup(topic, partition); ok && err == nil && offset.Err == nil {
		return offset.At
	}
	return -1
}

// HasCommittedAll reports whether the group has committed all of a topic.
func (s *Site) HasCommittedAll(topic string) bool {
	ends := s.Offsets(topic, true)
	for partition, end := range ends {
		if s.Committed(topic, partition) < end {
			return false
		}
	}
	return len(ends) > 0
}

// Drained waits until the group has committed all of each topic, in turn.
func (s *Site) Drained(in *Instance, topics ...string) {
	s.T.Helper()
	for _, topic := range topics {
		in.Until("the group to commit all of "+topic, func() bool { return s.HasCommittedAll(topic) })
	}
}

// WantCounts waits until the input is committed, through the repartition topic of
// a store named "counts" if there is one, and checks the output's last counts.
func (s *Site) WantCounts(in *Instance, want map[string]int64) {
	s.T.Helper()
	s.Drained(in, s.In)
	if repartition := s.ID + "-counts-repartition"; s.Topics().Has(repartition) {
		s.Drained(in, repartition)
	}
	Equal(s.T, LatestCounts(kafkatest.ReadAll(s.T, s.Brokers, s.Out)), want)
}

// Must fails the test on any error.
func Must(t testing.TB, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// Equal fails the test on a difference. Nil and empty are the same to it.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

// WantError checks that an error mentions each of the parts.
func WantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one that mentions %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error does not mention %q: %v", part, err)
		}
	}
}
