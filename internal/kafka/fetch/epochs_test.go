package fetch

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/kafkatest"
)

func wantTruncated(t *testing.T, err error, at, read int64) {
	t.Helper()
	if cut, ok := errors.AsType[*TruncatedError](err); !ok || cut.At != at || cut.Offset != read {
		t.Fatalf("got %v; want a truncation from %d to %d", err, read, at)
	}
}

// endEpochsAt has kfake say that every earlier epoch ended at an offset.
func endEpochsAt(fake *kfake.Cluster, offset int64) {
	fake.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		response := r.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		for _, t := range r.(*kmsg.OffsetForLeaderEpochRequest).Topics {
			topic := kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic}
			for _, p := range t.Partitions {
				topic.Partitions = append(topic.Partitions,
					kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: p.Partition, LeaderEpoch: p.LeaderEpoch, EndOffset: offset})
			}
			response.Topics = append(response.Topics, topic)
		}
		return response, nil, true
	})
}

func TestNewLeaderMustHaveAllThatWasRead(t *testing.T) {
	t.Parallel()
	fake := kafkatest.Fake(t, kfake.NumBrokers(2))
	s := newSite(t, fake.ListenAddrs(), 1)
	elect := func() { must(t, fake.MoveTopicPartition(s.topic.Name, 0, 1-fake.LeaderFor(s.topic.Name, 0))) }
	s.write(0, 50)
	c := s.open(0)
	s.readTo(c, 50)
	elect() // A clean election.
	s.write(0, 50)
	s.readTo(c, 100)
	first, second := c.EpochAt(50), c.EpochAt(51)
	if !first.Known || second.Number != first.Number+1 {
		t.Fatalf("the epochs around the election are %v and %v", first, second)
	}
	past := map[record.TopicPartition]cluster.Position{c.TopicPartition: {Offset: 500, Epoch: second}}
	if cuts, err := s.cluster.Truncations(t.Context(), past); err != nil || len(cuts) > 0 {
		t.Fatalf("for an offset past the end of the current epoch, Truncations = %v, %v", cuts, err)
	}
	// As a release that commits no epochs leaves it.
	bare := s.Open(s.topic, 0, 100, func() {})
	kafkatest.Eventually(t, "the end", func() bool { return bare.Observed().End == 100 })

	endEpochsAt(fake, 70)
	elect()
	s.write(0, 100)
	wantTruncated(t, s.failure(c), 70, 100)
	wantTruncated(t, s.failure(bare), 70, 100)
	wantTruncated(t, s.failure(s.Resume(s.topic, 0, cluster.Position{Offset: 71, Epoch: second}, func() {})), 70, 71)
	s.readTo(s.Resume(s.topic, 0, cluster.Position{Offset: 70, Epoch: second}, func() {}), 200)
}

func TestBrokerThatCannotCheckEpochsIsStillRead(t *testing.T) {
	without := kversion.Stable()
	without.SetMaxKeyVersion(kmsg.OffsetForLeaderEpoch.Int16(), -1)
	for name, limits := range map[string][2]*kversion.Versions{
		"broker": {without, kversion.Stable()}, "client": {kversion.Stable(), without},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fake := kafkatest.Fake(t, kfake.NumBrokers(2), kfake.MaxVersions(limits[0]))
			s := newSite(t, fake.ListenAddrs(), 1, kgo.MaxVersions(limits[1]))
			s.write(0, 5)
			c := s.open(0)
			s.readTo(c, 5)
			must(t, fake.MoveTopicPartition(s.topic.Name, 0, 1-fake.LeaderFor(s.topic.Name, 0)))
			s.write(0, 5)
			s.readTo(c, 10)
			cuts, err := s.cluster.Truncations(t.Context(),
				map[record.TopicPartition]cluster.Position{c.TopicPartition: {Offset: 10, Epoch: c.EpochAt(10)}})
			if err != nil || len(cuts) > 0 {
				t.Errorf("Truncations = %v, %v", cuts, err)
			}
		})
	}
}

// Epoch 1 may have ended anywhere in the gap, so only epoch 4 is sure to reach a position there.
func TestGapBelongsToTheEpochAfterIt(t *testing.T) {
	inEpoch := func(epoch byte, data []byte) []byte {
		data[leaderEpochAt+3] = epoch
		return data
	}
	c := &Cursor{fetcher: &Fetcher{}, epochs: epochHistory{{}}, route: &route{}}
	must(t, c.enqueue(&answer{RecordBatches: append(inEpoch(1, batch(0, 9, 9)), inEpoch(4, batch(30, 39, 30))...)}, time.Now()))
	for _, at := range []struct {
		position int64
		want     int32
	}{{0, -1}, {1, 1}, {10, 1}, {11, 4}, {30, 4}, {40, 4}} {
		if got := c.EpochAt(at.position).Wire(); got != at.want {
			t.Errorf("position %d has epoch %d; want %d", at.position, got, at.want)
		}
	}
}
