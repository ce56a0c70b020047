package runtime_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

// deposable has a broker give its own answers to one kind of request, from the time
// that the result is set until the next rebalance.
func deposable(fake *kfake.Cluster, key kmsg.Key, answer func(kmsg.Request) kmsg.Response) *atomic.Bool {
	deposed := new(atomic.Bool)
	fake.ControlKey(int16(kmsg.SyncGroup), func(kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		deposed.Store(false)
		return nil, nil, false
	})
	fake.ControlKey(int16(key), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		if deposed.Load() {
			return answer(request), nil, true
		}
		return nil, nil, false
	})
	return deposed
}

// offsetAnswer gives the same answer to each request for one partition's offset.
func offsetAnswer(partition kmsg.OffsetFetchResponseGroupTopicPartition) func(kmsg.Request) kmsg.Response {
	return func(request kmsg.Request) kmsg.Response {
		asked, response := request.(*kmsg.OffsetFetchRequest).Groups[0], request.ResponseKind().(*kmsg.OffsetFetchResponse)
		response.Groups = []kmsg.OffsetFetchResponseGroup{{Group: asked.Group, Topics: []kmsg.OffsetFetchResponseGroupTopic{{
			Topic: asked.Topics[0].Topic, TopicID: asked.Topics[0].TopicID,
			Partitions: []kmsg.OffsetFetchResponseGroupTopicPartition{partition},
		}}}}
		return response
	}
}

func TestOldOffsetsFromADeposedCoordinatorAreNotResumedFrom(t *testing.T) {
	t.Parallel()
	fake := kafkatest.Fake(t)
	deposed := deposable(fake, kmsg.OffsetFetch, offsetAnswer(kmsg.OffsetFetchResponseGroupTopicPartition{Offset: 1}))
	s, want := apptest.SiteOn(t, fake.ListenAddrs(), 1), counts{}
	in := s.StartTapped(counting(s, streams.EmitEveryUpdate()), streams.TransactionTimeout(2*time.Second))
	tally(s, want, "k")
	in.Until("the commit to be applied", func() bool { return in.Status().Counts.Processed == 1 })
	deposed.Store(true)
	in.Tap.On(kafkatest.LoseReply, kmsg.EndTxn)
	tally(s, want, "k")
	in.Until("the commit to be given up", func() bool { return in.Logged("a commit failed") })
	in.Tap.Rule(nil)
	tally(s, want, "k")
	in.Until("the task to commit again", func() bool { return in.Status().Counts.Processed > 1 })
	deposed.Store(false)
	s.Drained(in, s.In)
	apptest.Equal(t, apptest.LatestCounts(kafkatest.ReadAll(t, s.Brokers, s.Out)), want)
}

func TestOffsetsThatADeposedCoordinatorNeverSeesSettleStartARebalance(t *testing.T) {
	t.Parallel()
	fake := kafkatest.Fake(t)
	deposed := deposable(fake, kmsg.OffsetFetch,
		offsetAnswer(kmsg.OffsetFetchResponseGroupTopicPartition{ErrorCode: kerr.UnstableOffsetCommit.Code}))
	s, want := apptest.SiteOn(t, fake.ListenAddrs(), 1), counts{}
	in := s.StartTapped(counting(s), streams.TransactionTimeout(time.Second))
	in.Runs(1)
	deposed.Store(true)
	in.Tap.On(kafkatest.LoseReply, kmsg.EndTxn)
	tally(s, want, "k")
	in.Until("the commit to be given up", func() bool { return in.Logged("a commit failed") })
	in.Tap.Rule(nil)
	tally(s, want, "k")
	in.Until("a rebalance", func() bool { return !deposed.Load() })
	s.WantCounts(in, want)
}

func TestACommitThatIsRefusedWhileHeartbeatsPassStartsARebalance(t *testing.T) {
	t.Parallel()
	fake := kafkatest.Fake(t)
	deposed := deposable(fake, kmsg.OffsetCommit, func(request kmsg.Request) kmsg.Response {
		topic, response := request.(*kmsg.OffsetCommitRequest).Topics[0], request.ResponseKind().(*kmsg.OffsetCommitResponse)
		response.Topics = []kmsg.OffsetCommitResponseTopic{{
			Topic: topic.Topic, TopicID: topic.TopicID,
			Partitions: []kmsg.OffsetCommitResponseTopicPartition{{ErrorCode: kerr.UnknownMemberID.Code}},
		}}
		return response
	})
	s := apptest.SiteOn(t, fake.ListenAddrs(), 1)
	in := s.Start(build(s, func(b *streams.Builder) { b.Stream(text(s.In)).ForEach(func(_, _ string) {}) }))
	in.Runs(1)
	deposed.Store(true)
	s.Send("k")
	s.Drained(in, s.In)
}

func TestANeighboursCommitsDoNotHideATaskThatCanNeverCommit(t *testing.T) {
	s := apptest.NewSite(t, 1)
	light := s.Topic("light", 1)
	topology := build(s, func(b *streams.Builder) {
		b.Stream(text(light)).ForEach(func(_, _ string) {})
		b.Stream(text(s.In)).FlatMapValues(func(string) []string {
			return apptest.Times(100, strings.Repeat("x", 100<<10))
		}).To(text(s.Out))
	})
	in := s.StartTapped(topology, streams.Workers(1), streams.TransactionTimeout(time.Second))
	in.Runs(2)
	in.Tap.On(kafkatest.Cut, kmsg.Produce) // The neighbour commits only offsets.
	s.Send("flood")
	kafkatest.Eventually(t, "the application to stop", func() bool {
		kafkatest.Produce(t, s.Brokers, kafkatest.Record(light, "k", "v"))
		return in.Status().State == streams.Failed
	})
	apptest.WantError(t, in.Failure(), "made in one go")
}

func TestTimeoutsOfATaskThatGetsOnDoNotAddUp(t *testing.T) {
	s := apptest.NewSite(t, 1)
	var flood atomic.Bool
	topology := build(s, func(b *streams.Builder) {
		b.Stream(text(s.In)).FlatMapValues(func(string) []string {
			if flood.Swap(false) { // The second try is small, as after a halving.
				return apptest.Times(100, strings.Repeat("x", 100<<10))
			}
			return nil
		}).To(text(s.Out))
	})
	in := s.StartTapped(topology, streams.Workers(1), streams.TransactionTimeout(time.Second))
	in.Runs(1)
	in.Tap.On(kafkatest.Cut, kmsg.Produce)
	for range 5 {
		flood.Store(true)
		s.Send("flood")
		s.Drained(in, s.In)
		s.Send("calm")
		s.Drained(in, s.In)
	}
	if failed := in.Status().Commits.Failed; failed < 5 {
		t.Errorf("%d commits failed; want one for each flood", failed)
	}
}
