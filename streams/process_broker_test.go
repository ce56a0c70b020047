package streams_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

func sortedBrokerPairs(records []*kgo.Record) (out []string) {
	for _, r := range records {
		out = append(out, fmt.Sprintf("%s=%s", r.Key, r.Value))
	}
	return slices.Sorted(slices.Values(out))
}

func TestBrokerCommitAndRebalancePassAHangingCall(t *testing.T) {
	s := apptest.NewSite(t, 2)
	calling := func(f func(context.Context, string, string) (string, error)) *streams.Topology {
		b := streams.NewBuilder()
		b.Stream(textTopic(s.In)).MapValuesAsync("calls", f, streams.CallTimeout(time.Hour)).
			GroupByKey().Reduce("history", func(acc, value string) string { return acc + " " + value }, streams.EmitEveryUpdate()).
			ToStream().To(textTopic(s.Out))
		return build(t, b)
	}
	service := newSlowService()
	first := s.Start(calling(service.call))
	var records []*kgo.Record
	var free, all []string
	for partition := range int32(2) {
		held, other := fmt.Sprint("held", partition), fmt.Sprint("other", partition)
		for _, r := range [][2]string{{held, "slow"}, {held, "next"}, {other, "x"}} {
			records = append(records, &kgo.Record{Topic: s.In, Partition: partition, Key: []byte(r[0]), Value: []byte(r[1])})
		}
		free = append(free, other+"=X")
		all = append(all, held+"=slow", held+"=slow next", other+"=X")
	}
	kafkatest.ProduceToPartitions(t, s.Brokers, records...)
	s.Drained(first, s.In)
	equal(t, sortedBrokerPairs(kafkatest.ReadCount(t, s.Brokers, s.Out, 2)), free)

	// The second instance answers in lower case, and at once.
	second := s.Start(calling(func(_ context.Context, _, value string) (string, error) { return value, nil }))
	second.Runs(1)
	equal(t, awaitCallEvent(t, service.cancelled), "slow")
	kafkatest.ReadCount(t, s.Brokers, s.Out, 4)
	equal(t, len(service.cancelled), 0) // The task that stayed keeps its call.
	first.Stop()
	equal(t, awaitCallEvent(t, service.cancelled), "slow")
	kafkatest.ReadCount(t, s.Brokers, s.Out, 6)
	second.Stop()

	third := s.Start(calling(service.call))
	s.Send("last")
	s.Drained(third, s.In)
	kafkatest.ReadCount(t, s.Brokers, s.Out, 7)
	third.Stop()
	equal(t, sortedBrokerPairs(kafkatest.ReadAll(t, s.Brokers, s.Out)), slices.Sorted(slices.Values(append(all, "last=LAST"))))
	equal(t, len(service.started), 2)
}

func TestBrokerAsyncResultsAreCommittedOnceThroughHandovers(t *testing.T) {
	const keys, each = 40, 50
	s := apptest.NewSite(t, 4)
	// Calls hang once they pass the allowance, so each handover has unfinished work.
	var calls, allowance atomic.Int64
	b := streams.NewBuilder()
	b.Stream(textTopic(s.In)).MapValuesAsync("calls", func(ctx context.Context, _, value string) (string, error) {
		if calls.Add(1) > allowance.Load() {
			<-ctx.Done()
		}
		return value, ctx.Err()
	}, streams.MaxPending(100), streams.CallTimeout(time.Hour)).To(textTopic(s.Out))
	topology := build(t, b)
	var records []*kgo.Record
	want := map[string][]string{}
	for i := range keys * each {
		key, value := fmt.Sprint(i%keys), fmt.Sprint(i/keys)
		records = append(records, kafkatest.Record(s.In, key, value))
		want[key] = append(want[key], value)
	}
	kafkatest.Produce(t, s.Brokers, records...)
	for range 3 {
		allowance.Store(calls.Load() + 500)
		in := s.Start(topology)
		in.Until("calls to hang", func() bool { return calls.Load() > allowance.Load() })
		in.Stop()
	}
	allowance.Store(1 << 40)
	last := s.Start(topology)
	kafkatest.ReadCount(t, s.Brokers, s.Out, keys*each)
	last.Stop()
	got := map[string][]string{}
	for _, r := range kafkatest.ReadAll(t, s.Brokers, s.Out) {
		got[string(r.Key)] = append(got[string(r.Key)], string(r.Value))
	}
	equal(t, got, want)
}

func TestBrokerWallClockTimersFireOnceAfterAHandover(t *testing.T) {
	s := apptest.NewSite(t, 1)
	// The first instance's timers only put themselves off, so the second must fire them.
	timing := func(fires bool) *streams.Topology {
		b := streams.NewBuilder()
		store := b.TimerStore[string]("timers", streams.WallClock)
		b.Stream(textTopic(s.In)).ProcessValues("wait", func(p *textContext) (textProcessor, error) {
			var timers *streams.Timers[string]
			later := func(key string) error { return timers.Set(key, p.Now().Add(300*time.Millisecond)) }
			timers = p.Timers(store, func(_ context.Context, key string, at time.Time) error {
				if !fires {
					return later(key)
				}
				return p.Forward(text{Value: fmt.Sprint("early: ", p.Now().Before(at))})
			})
			return func(_ context.Context, r text) error { return later(r.Key) }, nil
		}, streams.Stores(store)).To(textTopic(s.Out))
		return build(t, b)
	}
	first := s.Start(timing(false))
	s.Send("a", "b")
	s.Drained(first, s.In)
	first.Stop()
	second := s.Start(timing(true))
	kafkatest.ReadCount(t, s.Brokers, s.Out, 2) // With no input to carry the commit.
	second.Stop()
	third := s.Start(timing(true))
	s.Send("c")
	kafkatest.ReadCount(t, s.Brokers, s.Out, 3)
	third.Stop()
	equal(t, sortedBrokerPairs(kafkatest.ReadAll(t, s.Brokers, s.Out)), []string{"a=early: false", "b=early: false", "c=early: false"})
}

func TestBrokerTTLAddedLaterExpiresTheRowsFromBefore(t *testing.T) {
	const rows = 2500
	s := apptest.NewSite(t, 1)
	keys := make([]string, rows)
	for i := range keys {
		keys[i] = fmt.Sprint(i)
	}
	counting := func(options ...streams.StepOption) *streams.Topology {
		b := streams.NewBuilder()
		b.Stream(textTopic(s.In)).GroupByKey().Count("counts", options...).ToStream().To(countTopic(s.Out))
		return build(t, b)
	}
	first := s.Start(counting())
	s.Send(keys...)
	s.Drained(first, s.In)
	first.Stop()
	second := s.Start(counting(streams.TTL(100*time.Millisecond, streams.WallClock)))
	out := kafkatest.ReadCount(t, s.Brokers, s.Out, 2*rows)
	second.Stop()
	equal(t, apptest.LatestCounts(out), nil)
	equal(t, apptest.LatestCounts(kafkatest.ReadAll(t, s.Brokers, s.ID+"-counts-changelog")), nil)
}
