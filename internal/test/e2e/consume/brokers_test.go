package consume_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

func TestApplicationRunsAndRestoresWithNoTopicIDs(t *testing.T) {
	s := apptest.NewSite(t, 2)
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Metadata.Int16(), 9)
	for run := range int64(2) {
		s.Send("a", "b")
		in := s.Start(regrouping(s), streams.ClientOptions(kgo.MaxVersions(versions)))
		s.WantCounts(in, counts{"a": run + 1, "b": run + 1})
		in.Stop()
	}
}

// withoutRecords answers each partition of a fetch with an end and a preferred replica, after a pause.
func withoutRecords(fake *kfake.Cluster, request *kmsg.FetchRequest, end int64, replica int32) kmsg.Response {
	fake.SleepControl(func() { <-time.After(20 * time.Millisecond) })
	response := request.ResponseKind().(*kmsg.FetchResponse)
	for _, t := range request.Topics {
		topic := kmsg.FetchResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.FetchResponseTopicPartition{
				Partition: p.Partition, HighWatermark: end, LastStableOffset: end, PreferredReadReplica: replica,
			})
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}

// onFetchOf lets answer deal with the fetches that begin with a topic.
func onFetchOf(fake *kfake.Cluster, topic string, answer func(*kmsg.FetchRequest) (kmsg.Response, error, bool)) {
	id := fake.TopicInfo(topic).TopicID
	fake.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		if request := r.(*kmsg.FetchRequest); len(request.Topics) > 0 && request.Topics[0].TopicID == id {
			return answer(request)
		}
		return nil, nil, false
	})
}

func TestReadyFailsWhileAnInputGivesNothing(t *testing.T) {
	t.Parallel()
	fake := kafkatest.Fake(t)
	s := apptest.SiteOn(t, fake.ListenAddrs(), 1)
	s.Send("a")
	var mended atomic.Bool
	onFetchOf(fake, s.In, func(request *kmsg.FetchRequest) (kmsg.Response, error, bool) {
		if mended.Load() {
			return nil, nil, false
		}
		return withoutRecords(fake, request, 1, -1), nil, true
	})
	in := s.Start(counting(s))
	in.Runs(1)
	in.Until("Ready to fail", func() bool { return in.Ready() != nil })
	apptest.WantError(t, in.Ready(), s.In, "offset 0", "tiered storage")
	apptest.Must(t, in.Live())
	in.Until("the warning", func() bool { return in.Logged("a partition cannot be read") })
	mended.Store(true)
	s.WantCounts(in, counts{"a": 1})
	apptest.Must(t, in.Ready())
}

func TestJoinWaitsForARowThatTheFollowerLacks(t *testing.T) {
	t.Parallel()
	const leader, follower, other = 0, 1, 2
	fake := kafkatest.Fake(t, kfake.NumBrokers(3))
	s := apptest.SiteOn(t, fake.ListenAddrs(), 1)
	rows := s.Topic("rows", 1)
	apptest.Must(t, fake.MoveTopicPartition(rows, 0, leader), fake.MoveTopicPartition(s.In, 0, other))
	var followed atomic.Int64
	onFetchOf(fake, rows, func(request *kmsg.FetchRequest) (kmsg.Response, error, bool) {
		switch {
		case fake.CurrentNode() == follower:
			followed.Add(1)
			return withoutRecords(fake, request, 0, -1), nil, true
		case request.Rack == "near":
			return withoutRecords(fake, request, 0, follower), nil, true
		}
		return nil, nil, false
	})
	in := s.Start(build(s, func(b *streams.Builder) {
		b.Stream(text(s.In)).LeftJoinTable("joined", b.Stream(text(rows)).ToTable("rows"), rowOrNone).To(text(s.Out))
	}), streams.ClientOptions(kgo.Rack("near")))
	in.Until("reads from the follower", func() bool { return followed.Load() > 2 })

	// The record comes sooner after its row than any regular poll of the leader's ends.
	producer, now := kafkatest.Client(t, s.Brokers, kgo.ProducerLinger(0)), time.Now()
	apptest.Must(t, producer.ProduceSync(t.Context(), kafkatest.Record(s.In, "warm-up", "")).FirstErr())
	kafkatest.ReadCount(t, s.Brokers, s.Out, 1)
	row := &kgo.Record{Topic: rows, Key: []byte("k"), Value: []byte("row"), Timestamp: now}
	apptest.Must(t, producer.ProduceSync(t.Context(), row).FirstErr())
	apptest.Must(t, producer.ProduceSync(t.Context(), kafkatest.Record(s.In, "k", "")).FirstErr())
	apptest.Equal(t, values(kafkatest.ReadCount(t, s.Brokers, s.Out, 2)), []string{"none", "row"})
}
