// Package markers_test checks that no commit ends an earlier transaction whose marker Kafka has dropped.
package markers_test

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/txn"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

const unchecked = "no check for hanging transactions"

func copying(s *apptest.Site) *streams.Topology {
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic(s.In, serde.String(), serde.String())).To(streams.NewTopic(s.Out, serde.String(), serde.String()))
	topology, err := b.Build()
	apptest.Must(s.T, err)
	return topology
}

func wantOutput(s *apptest.Site, in *apptest.Instance, want ...string) {
	s.T.Helper()
	s.Drained(in, s.In)
	var got []string
	for _, r := range kafkatest.ReadAll(s.T, s.Brokers, s.Out) {
		got = append(got, string(r.Value))
	}
	apptest.Equal(s.T, got, want)
}

func awaitNamed(s *apptest.Site, in *apptest.Instance, topic string, partition int32) {
	s.T.Helper()
	named := fmt.Sprintf("topic %q partition %d has a hanging transaction at offset ", topic, partition)
	in.Until("the hanging transaction to be named", func() bool {
		return strings.Contains(fmt.Sprint(in.Ready()), named) && in.Logged(named)
	})
}

func withoutDescribeProducers() *kversion.Versions {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(int16(kmsg.DescribeProducers), -1)
	return versions
}

type answer = kmsg.DescribeProducersResponseTopicPartition

// leader answers DescribeProducers in kfake's stead, as kfake loses no marker.
type leader struct {
	// first is the answer for partition 0 of the output. Nil, like any other partition, has no producers.
	first atomic.Pointer[answer]
	asked atomic.Int64
}

func fakeSite(t *testing.T, outputs int32) (*apptest.Site, *leader) {
	t.Parallel()
	fake, l := kafkatest.Fake(t), &leader{}
	s := apptest.SiteOn(t, fake.ListenAddrs(), 1)
	s.Out = s.Topic("copies", outputs)
	fake.ControlKey(int16(kmsg.DescribeProducers), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		l.asked.Add(1)
		response := request.ResponseKind().(*kmsg.DescribeProducersResponse)
		for _, topic := range request.(*kmsg.DescribeProducersRequest).Topics {
			answers := kmsg.DescribeProducersResponseTopic{Topic: topic.Topic}
			for _, partition := range topic.Partitions {
				one := answer{Partition: partition}
				if first := l.first.Load(); first != nil && topic.Topic == s.Out && partition == 0 {
					one = *first
				}
				answers.Partitions = append(answers.Partitions, one)
			}
			response.Topics = append(response.Topics, answers)
		}
		return response, nil, true
	})
	return s, l
}

// onlyProducer returns the transactional id and the producer id of a site that has one producer.
func onlyProducer(s *apptest.Site) (string, int64) {
	s.T.Helper()
	listed, err := s.Admin.ListTransactions(s.T.Context(), nil, nil)
	apptest.Must(s.T, err)
	for _, one := range listed {
		if strings.HasPrefix(one.TxnID, s.ID) {
			return one.TxnID, one.ProducerID
		}
	}
	s.T.Fatal("no producer is listed")
	return "", 0
}

func openAtFirstEpoch(producer int64) *answer {
	return &answer{ActiveProducers: []kmsg.DescribeProducersResponseTopicPartitionActiveProducer{{ProducerID: producer}}}
}

func TestARestartWaitsUntilItsEarlierTransactionHasEnded(t *testing.T) {
	s, l := fakeSite(t, 1)
	options := []streams.Option{streams.StateDir(t.TempDir()), streams.Workers(1), streams.TransactionTimeout(time.Second)}
	in := s.Start(copying(s), options...)
	s.Send("a")
	wantOutput(s, in, "a")
	asked := l.asked.Load()
	s.Send("b")
	wantOutput(s, in, "a", "b")
	apptest.Equal(t, l.asked.Load(), asked)
	in.Stop()

	_, producer := onlyProducer(s)
	l.first.Store(openAtFirstEpoch(producer))
	end := s.Offsets(s.Out, true)
	s.Send("c")
	in = s.Start(copying(s), options...)
	awaitNamed(s, in, s.Out, 0)
	apptest.Equal(t, s.Offsets(s.Out, true), end)

	l.first.Store(openAtFirstEpoch(producer + 1))
	wantOutput(s, in, "a", "b", "c")
	in.Runs(1)
}

func TestARecoveryWaitsForALateMarker(t *testing.T) {
	s, l := fakeSite(t, 1)
	in := s.StartTapped(copying(s), streams.Workers(1), streams.TransactionTimeout(2*time.Second))
	s.Send("a")
	wantOutput(s, in, "a")
	_, producer := onlyProducer(s)
	l.first.Store(openAtFirstEpoch(producer))
	asked, epochs := l.asked.Load(), in.Tap.Count(kmsg.InitProducerID, kafkatest.Pass)
	in.Tap.On(kafkatest.Cut, kmsg.TxnOffsetCommit)
	s.Send("b")
	in.Until("the commit to fail", func() bool { return in.Tap.Count(kmsg.InitProducerID, kafkatest.Pass) > epochs })
	in.Tap.Rule(nil)
	in.Until("the leader to be asked again", func() bool { return l.asked.Load() >= asked+2 })
	l.first.Store(nil)
	wantOutput(s, in, "a", "b")
	apptest.Equal(t, in.Logged("has a hanging transaction"), false)
}

func TestADeniedOrUnsupportedCheckIsSkipped(t *testing.T) {
	t.Parallel()
	run := func(s *apptest.Site, options ...streams.Option) {
		in := s.Start(copying(s), options...)
		s.Send("a")
		wantOutput(s, in, "a")
		apptest.Equal(s.T, in.Logged(unchecked), true)
	}
	t.Run("denied", func(t *testing.T) {
		s, l := fakeSite(t, 1)
		l.first.Store(&answer{ErrorCode: kerr.TopicAuthorizationFailed.Code})
		run(s)
	})
	t.Run("by the broker", func(t *testing.T) {
		t.Parallel()
		run(apptest.SiteOn(t, kafkatest.Fake(t, kfake.MaxVersions(withoutDescribeProducers())).ListenAddrs(), 1))
	})
	t.Run("by the client", func(t *testing.T) {
		s, _ := fakeSite(t, 1)
		run(s, streams.ClientOptions(kgo.MaxVersions(withoutDescribeProducers())))
	})
}

func TestARelaysProducerWaitsOnlyForThePartitionsThatItWrites(t *testing.T) {
	s, l := fakeSite(t, 2)
	c, err := cluster.Connect(t.Context(), []kgo.Opt{kgo.SeedBrokers(s.Brokers...)}, kafkatest.Timeout, zap.NewNop())
	apptest.Must(t, err)
	defer c.Close()
	start := func() *txn.Producer {
		producer, err := txn.NewProducer(t.Context(), c, s.ID, time.Second, 1<<20)
		apptest.Must(t, err)
		t.Cleanup(producer.Close)
		return producer
	}
	write := func(producer *txn.Producer, partition int32) error {
		return producer.Commit(t.Context(), []*kgo.Record{{Topic: s.Out, Partition: partition}})
	}
	apptest.Must(t, write(start(), 1))
	_, id := onlyProducer(s)

	l.first.Store(openAtFirstEpoch(id))
	producer := start()
	apptest.Must(t, write(producer, 1))
	apptest.WantError(t, write(producer, 0), fmt.Sprintf("partition 0 has a hanging transaction at offset 0, of producer %d", id))

	l.first.Store(&answer{ErrorCode: kerr.LeaderNotAvailable.Code})
	err = write(producer, 0)
	apptest.WantError(t, err, "LEADER_NOT_AVAILABLE")
	apptest.Equal(t, cluster.PermanentErrorHint(err), "")
	apptest.Equal(t, s.Offsets(s.Out, true)[0], 0)

	l.first.Store(nil)
	apptest.Must(t, write(producer, 0))
}

// Two applications crash with a transaction open, which is aborted while their outputs have no leader.
// The one that cannot ask DescribeProducers shows what the other is spared.
func TestApacheKafkaDropsAMarker(t *testing.T) {
	if os.Getenv("MILLRACE_TEST_DROPPED_MARKER") == "" {
		t.Skip("it is slow: run `make test-dropped-marker`")
	}
	kafka, err := kafkatest.Start(t.Context(), kafkatest.Config{Brokers: 2})
	apptest.Must(t, err)
	t.Cleanup(func() { apptest.Must(t, kafka.Stop()) })
	const doomed = 1
	guarded, unguarded := apptest.SiteOn(t, kafka.Addrs(), 1), apptest.SiteOn(t, kafka.Addrs(), 1)
	options := map[*apptest.Site][]streams.Option{}
	ids := map[*apptest.Site]string{}
	for _, s := range []*apptest.Site{guarded, unguarded} {
		s.Out += "-unreplicated"
		createOn(s, s.Out, doomed)
		options[s] = []streams.Option{streams.StateDir(t.TempDir()), streams.Workers(1)}
		in := s.StartTapped(copying(s), append(options[s], streams.TransactionTimeout(2*time.Minute))...)
		in.Runs(1)
		in.Tap.On(kafkatest.Cut, kmsg.TxnOffsetCommit, kmsg.AddOffsetsToTxn)
		s.Send("a")
		in.Until("the output to be written", func() bool { return s.Offsets(s.Out, true)[0] == 1 })
		in.Crash()
		ids[s], _ = onlyProducer(s)
	}

	kafka.Kill(doomed)
	for s := range options {
		kafkatest.Eventually(t, "the output to have no leader", func() bool { return leaderOf(s, s.Out) == -1 })
		kafkatest.Eventually(t, "the transaction to be aborted", func() bool {
			client := kafkatest.Client(t, s.Brokers, kgo.TransactionalID(ids[s]))
			defer client.Close()
			_, _, err := client.ProducerID(t.Context())
			return err == nil
		})
	}
	apptest.Must(t, kafka.Restart(t.Context(), doomed))

	blind := streams.ClientOptions(kgo.MaxVersions(withoutDescribeProducers()))
	wantOutput(unguarded, unguarded.Start(copying(unguarded), append(options[unguarded], blind)...), "a", "a")

	in := guarded.Start(copying(guarded), append(options[guarded], streams.TransactionTimeout(3*time.Second))...)
	awaitNamed(guarded, in, guarded.Out, 0)
	t.Log(in.Ready())
	apptest.Equal(t, kafkatest.EndHanging(t, guarded.Admin, guarded.Out, 0, 0, kgo.TryAbort), true)
	wantOutput(guarded, in, "a")
	in.Runs(1)
	apptest.Equal(t, in.Logged(unchecked), false)
}

func createOn(s *apptest.Site, topic string, broker int32) {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: topic, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{broker}}},
	}}
	response, err := request.RequestWith(s.T.Context(), kafkatest.Client(s.T, s.Brokers))
	apptest.Must(s.T, err)
	apptest.Must(s.T, kerr.ErrorForCode(response.Topics[0].ErrorCode))
	kafkatest.Eventually(s.T, "the topic's leader", func() bool { return s.Offsets(topic, true) != nil })
}

// leaderOf asks the first broker, which stays up.
func leaderOf(s *apptest.Site, topic string) int32 {
	client := kafkatest.Client(s.T, s.Brokers[:1])
	defer client.Close()
	topics, err := kadm.NewClient(client).ListTopics(s.T.Context(), topic)
	apptest.Must(s.T, err)
	return topics[topic].Partitions[0].Leader
}
