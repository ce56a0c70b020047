package fetch

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/kafkatest"
)

// redirected returns a cursor that has read ten records from broker 1, to which its leader, broker 0, has
// sent it. From then on the follower answers as fault says.
func redirected(t *testing.T, fault func(*kmsg.FetchRequest) *kmsg.FetchResponse) (*site, *Cursor) {
	fake := kafkatest.Fake(t, kfake.NumBrokers(2))
	s := newSite(t, fake.ListenAddrs(), 1, kgo.Rack("near"))
	must(t, fake.MoveTopicPartition(s.topic.Name, 0, 0))
	fake.SetFollowers(s.topic.Name, 0, []int32{1})
	s.write(0, 10)
	var faulty atomic.Bool
	imitate(fake).set(func(request *kmsg.FetchRequest) *kmsg.FetchResponse {
		switch node := fake.CurrentNode(); {
		case node == 0 && request.Rack == "near":
			return withoutRecords(request, 10, func(a *answer) { a.PreferredReadReplica = 1 })
		case node == 1 && faulty.Load():
			fake.SleepControl(func() { <-time.After(20 * time.Millisecond) })
			return fault(request)
		}
		return nil
	})
	c := s.open(0)
	s.readTo(c, 10)
	if fetches := s.traffic.fetches[0].Load(); fetches != 1 {
		t.Fatalf("the leader has had %d fetches", fetches)
	}
	faulty.Store(true)
	return s, c
}

func TestEndsComeFromTheLeaderWhileAFollowerLags(t *testing.T) {
	t.Parallel()
	s, c := redirected(t, func(request *kmsg.FetchRequest) *kmsg.FetchResponse { return withoutRecords(request, 10, nil) })
	s.awaitFetches(1, 2)
	s.write(0, 5)
	written := time.Now()
	var observed Observation
	kafkatest.Eventually(t, "an end", func() bool {
		observed = c.ObservedSince(written)
		return observed.End >= 0
	})
	if observed.End != 15 || observed.HighWatermark != 15 {
		t.Errorf("after the write the cursor observes %+v", observed)
	}
	s.readTo(c, 15) // It gives the follower up.
}

func TestFollowersErrorSendsTheCursorBackToTheLeader(t *testing.T) {
	for _, code := range []*kerr.Error{kerr.OffsetOutOfRange, kerr.OffsetNotAvailable, kerr.NotLeaderForPartition} {
		t.Run(code.Message, func(t *testing.T) {
			t.Parallel()
			s, c := redirected(t, func(request *kmsg.FetchRequest) *kmsg.FetchResponse {
				return withoutRecords(request, -1, func(a *answer) { a.ErrorCode = code.Code })
			})
			s.awaitFetches(0, 1)
			s.write(0, 5)
			s.readTo(c, 15)
		})
	}
}

// One cluster serves both halves, as it is slow to start.
func TestFollowerIsReadAndAnUncleanElectionIsFound(t *testing.T) {
	t.Parallel()
	kafka := kafkatest.StartCluster(t, kafkatest.Config{Brokers: 2, Racks: true, Properties: map[string]string{
		"broker.session.timeout.ms": "2500", "unclean.leader.election.enable": "true",
	}})
	topic := kafkatest.Name("replicated")
	kafkatest.CreateTopic(t, kafka.Addrs(), topic, 1)
	admin := kadm.NewClient(kafkatest.Client(t, kafka.Addrs()))
	described, err := admin.Metadata(t.Context(), topic)
	must(t, err)
	leader := int(described.Topics[topic].Partitions[0].Leader)
	follower := 1 - leader
	s := siteOn(t, kafka.Addrs(), topic, kgo.Rack(kafkatest.Rack(follower)))
	s.write(0, 1)
	c := s.open(0)
	s.readTo(c, 1)
	s.awaitFetches(follower, 1)
	fromLeader := s.traffic.fetches[leader].Load()
	s.write(0, 49)
	written := time.Now()
	kafkatest.Eventually(t, "an end", func() bool { return c.ObservedSince(written).End >= 0 })
	if observed := c.Observed(); observed.End != 50 {
		t.Errorf("after the write the cursor observes %+v", observed)
	}
	s.readTo(c, 50)
	if more := s.traffic.fetches[leader].Load() - fromLeader; more > 0 {
		t.Errorf("the leader has had %d more fetches", more)
	}

	kafka.Kill(follower)
	s.write(0, 50)
	s.readTo(c, 100)
	read := cluster.Position{Offset: 100, Epoch: c.EpochAt(100)}
	kafka.Kill(leader)
	must(t, kafka.Restart(t.Context(), follower))
	s.write(0, 100)
	wantTruncated(t, s.failure(c), 50, 100)
	wantTruncated(t, s.failure(s.Resume(s.topic, 0, read, func() {})), 50, 100)
	cuts, err := s.cluster.Truncations(t.Context(), map[record.TopicPartition]cluster.Position{c.TopicPartition: read})
	if err != nil || cuts[c.TopicPartition] != 50 {
		t.Errorf("Truncations = %v, %v", cuts, err)
	}
}
