package fetch

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/kafkatest"
)

// site is a fetcher and one topic.
type site struct {
	*Fetcher
	t       *testing.T
	addrs   []string
	topic   cluster.Topic
	traffic traffic
}

// traffic counts a client's fetches and their bytes, both ways, by broker.
type traffic struct{ fetches, bytes [3]atomic.Int64 }

func (c *traffic) OnBrokerE2E(broker kgo.BrokerMetadata, key int16, e kgo.BrokerE2E) {
	if key == kmsg.Fetch.Int16() {
		c.bytes[broker.NodeID].Add(int64(e.BytesWritten + e.BytesRead))
		c.fetches[broker.NodeID].Add(1)
	}
}

func newSite(t *testing.T, brokers []string, partitions int32, options ...kgo.Opt) *site {
	topic := kafkatest.Name("fetched")
	kafkatest.CreateTopic(t, brokers, topic, partitions)
	return siteOn(t, brokers, topic, options...)
}

func siteOn(t *testing.T, brokers []string, topic string, options ...kgo.Opt) *site {
	s := &site{t: t, addrs: brokers}
	options = append(options, kgo.SeedBrokers(brokers...), kgo.WithHooks(&s.traffic))
	c, err := cluster.Connect(t.Context(), options, kafkatest.Timeout, zap.NewNop())
	must(t, err)
	t.Cleanup(c.Close)
	kafkatest.Eventually(t, "the topic", func() bool {
		topics, err := c.Topics(t.Context(), []string{topic})
		must(t, err)
		s.topic = topics[topic]
		return s.topic.Partitions > 0
	})
	s.Fetcher = New(c, 8<<20)
	t.Cleanup(s.Close)
	return s
}

func (s *site) write(partition int32, count int) {
	s.t.Helper()
	var records []*kgo.Record
	for range count {
		records = append(records, &kgo.Record{Topic: s.topic.Name, Partition: partition, Value: []byte("v")})
	}
	kafkatest.ProduceToPartitions(s.t, s.addrs, records...)
}

func (s *site) open(partition int32) *Cursor { return s.Open(s.topic, partition, 0, func() {}) }

// openAll returns a cursor for each partition, once all know their ends.
func (s *site) openAll() (cursors []*Cursor) {
	for partition := range s.topic.Partitions {
		cursors = append(cursors, s.open(partition))
	}
	for _, c := range cursors {
		kafkatest.Eventually(s.t, "the end of "+c.String(), func() bool { return c.Observed().End >= 0 })
	}
	return cursors
}

// readTo fails unless the cursor gives each offset up to end, once and in order.
func (s *site) readTo(c *Cursor, end int64) {
	s.t.Helper()
	next := c.Position()
	kafkatest.Eventually(s.t, fmt.Sprintf("offset %d of %s", end, c), func() bool {
		for {
			records, ok, err := c.Next()
			must(s.t, err)
			for _, r := range records {
				if r.Offset != next {
					s.t.Fatalf("%s gave offset %d in place of %d", c, r.Offset, next)
				}
				next++
			}
			if !ok {
				return next >= end
			}
		}
	})
}

// failure waits for the cursor's error, and fails if a record comes first.
func (s *site) failure(c *Cursor) (err error) {
	s.t.Helper()
	kafkatest.Eventually(s.t, "an error from "+c.String(), func() bool {
		var ok bool
		_, ok, err = c.Next()
		if ok {
			s.t.Fatalf("%s has read on to %d", c, c.Position())
		}
		return err != nil
	})
	return err
}

// awaitFetches returns once a broker has answered so many more, with their mean size.
func (s *site) awaitFetches(broker int, count int64) (meanBytes int64) {
	s.t.Helper()
	fetches, bytes := &s.traffic.fetches[broker], &s.traffic.bytes[broker]
	fetchesBefore, bytesBefore := fetches.Load(), bytes.Load()
	kafkatest.Eventually(s.t, "more fetches", func() bool { return fetches.Load() >= fetchesBefore+count })
	return (bytes.Load() - bytesBefore) / (fetches.Load() - fetchesBefore)
}

// imitation answers some of a kfake cluster's fetches in its stead.
type imitation struct {
	mu     sync.Mutex
	answer func(*kmsg.FetchRequest) *kmsg.FetchResponse
}

func imitate(fake *kfake.Cluster) *imitation {
	m := &imitation{}
	fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		m.mu.Lock()
		answer := m.answer
		m.mu.Unlock()
		if answer == nil {
			return nil, nil, false
		}
		response := answer(request.(*kmsg.FetchRequest))
		return response, nil, response != nil
	})
	return m
}

// set takes a function that returns nil to leave a request to kfake.
func (m *imitation) set(answer func(*kmsg.FetchRequest) *kmsg.FetchResponse) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.answer = answer
}

// withoutRecords answers each partition of a request with an end, and whatever change adds.
func withoutRecords(request *kmsg.FetchRequest, end int64, change func(*answer)) *kmsg.FetchResponse {
	response := request.ResponseKind().(*kmsg.FetchResponse)
	for _, t := range request.Topics {
		topic := kmsg.FetchResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, p := range t.Partitions {
			a := answer{Partition: p.Partition, HighWatermark: end, LastStableOffset: end, PreferredReadReplica: -1}
			if change != nil {
				change(&a)
			}
			topic.Partitions = append(topic.Partitions, a)
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}
