package bounded_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

// copying passes the input through a repartition topic.
func copying(s *apptest.Site) *streams.Topology {
	return build(s.T, func(b *streams.Builder) { b.Stream(text(s.In)).Repartition("again").To(text(s.Out)) })
}

func minutely(s *apptest.Site) *streams.Topology {
	return build(s.T, func(b *streams.Builder) { countByValue("counts", b.Stream(text(s.In)), time.Minute).To(text(s.Out)) })
}

func TestARunTakesWhatWasThereAtItsStartAndTheNextGoesOn(t *testing.T) {
	for name, guarantee := range map[string]streams.Option{"exactly once": {}, "at least once": streams.AtLeastOnce()} {
		t.Run(name, func(t *testing.T) {
			s := apptest.NewSite(t, 3)
			send(s, dated(s.In, 0, "a", "1", 0), dated(s.In, 1, "b", "2", 0))
			written := make(chan struct{})
			topology := build(t, func(b *streams.Builder) {
				b.Stream(text(s.In)).Peek(func(string, string) { <-written }).Repartition("again").To(text(s.Out))
			})
			// No commit comes by the interval.
			options := []streams.Option{streams.StopAtEnd(), streams.CommitInterval(time.Hour), guarantee}
			in := s.Start(topology, options...)
			in.Until("the bound to be found", func() bool { return len(in.Status().Bound.Offsets) > 0 })
			send(s, dated(s.In, 0, "c", "3", 0), dated(s.In, 2, "d", "4", 0))
			close(written)
			finish(t, in)
			apptest.Equal(t, results(s, s.Out), []string{"a=1", "b=2"})
			apptest.Equal(t, in.Status().Bound.Offsets, map[string]map[int32]int64{s.In: {0: 1, 1: 1, 2: 0}})
			finish(t, s.Start(topology, options...))
			apptest.Equal(t, results(s, s.Out), []string{"a=1", "b=2", "c=3", "d=4"})
		})
	}
}

func TestARunOverNoRecordEndsAndLeavesTheGroup(t *testing.T) {
	s := apptest.NewSite(t, 2)
	finish(t, s.Start(minutely(s), streams.StopAtEnd(), streams.CloseWindowsAtStop(), streams.InstanceID("named")))
	apptest.Equal(t, results(s, s.Out), nil)
	groups, err := s.Admin.DescribeGroups(t.Context(), s.ID)
	apptest.Must(t, err)
	apptest.Equal(t, len(groups[s.ID].Members), 0)
}

func TestWindowsThatAreDueLeaveDespiteAnEmptyPartition(t *testing.T) {
	s := apptest.NewSite(t, 2)
	send(s, dated(s.In, 0, "k", "x", 10), dated(s.In, 0, "k", "x", 20), dated(s.In, 0, "k", "y", 70))
	finish(t, s.Start(minutely(s), streams.StopAtEnd()))
	apptest.Equal(t, results(s, s.Out), []string{"x@0=2"})
	finish(t, s.Start(minutely(s), streams.StopAtEnd(), streams.CloseWindowsAtStop()))
	apptest.Equal(t, results(s, s.Out), []string{"x@0=2", "y@60=1"})
}

func TestAPartitionAtItsBoundIsNotIdle(t *testing.T) {
	s := apptest.NewSite(t, 2)
	send(s, dated(s.In, 0, "k", "x", 10), dated(s.In, 0, "k", "x", 20), dated(s.In, 1, "k", "y", 200))
	var ticks atomic.Int64
	topology := build(t, func(b *streams.Builder) {
		b.Stream(text(s.In)).Process("watch", func(p *streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
			p.Punctuate(20*time.Millisecond, streams.WallClock, func(context.Context, time.Time) error {
				ticks.Add(1)
				return nil
			})
			return func(_ context.Context, r event) error { return p.Forward(r) }, nil
		}).GroupBy(func(_, value string) string { return value }).
			WindowedBy(streams.TumblingWindows(time.Minute)).
			Count("counts", streams.FinalResults(), streams.IdleTimeout(50*time.Millisecond)).
			Map(func(w streams.Windowed[string], count int64) (string, string) {
				return w.Key, strconv.FormatInt(count, 10)
			}).
			To(text(s.Out))
	})
	// The run waits for a second record in partition 1, for many times the idle timeout.
	bound := streams.StopAtOffsets(map[string]map[int32]int64{s.In: {0: 1, 1: 2}})
	in := s.Start(topology, bound, streams.InputIdleAfter(50*time.Millisecond))
	in.Until("time to pass", func() bool { return ticks.Load() > 50 })
	apptest.Equal(t, in.Status().Bound.InputLeft, 1)
	send(s, dated(s.In, 1, "k", "y", 201))
	finish(t, in)
	apptest.Equal(t, results(s, s.Out), nil)
	finish(t, s.Start(topology, streams.StopAtEnd(), streams.CloseWindowsAtStop()))
	apptest.Equal(t, results(s, s.Out), []string{"x=2", "y=2"})
}

func TestTransactionsInTheInput(t *testing.T) {
	s := apptest.NewSite(t, 1)
	producer := kafkatest.Client(t, s.Brokers, kgo.TransactionalID(s.ID+"-producer"))
	begin := func(key string) {
		apptest.Must(t, producer.BeginTransaction(), producer.ProduceSync(t.Context(), kafkatest.Record(s.In, key, "")).FirstErr())
	}
	begin("committed")
	apptest.Must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	begin("aborted")
	apptest.Must(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
	begin("open")
	send(s, dated(s.In, 0, "hidden", "", 0))
	in := s.Start(copying(s), streams.StopAtEnd())
	in.Until("only the open transaction to be left", func() bool { return s.Committed(s.In, 0) == 4 && in.Status().Bound.InputLeft == 2 })
	apptest.Must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	finish(t, in)
	apptest.Equal(t, results(s, s.Out), []string{"committed=", "hidden=", "open="})
}

func TestCallsGlobalTablesAndTopicsThatAreWrittenAndReadAreDrained(t *testing.T) {
	s := apptest.NewSite(t, 2)
	names, through := s.Topic("names", 1), s.Topic("through", 2)
	send(s, dated(names, 0, "a", "Ann", 0), dated(s.In, 0, "a", "1", 1), dated(s.In, 1, "a", "2", 2))
	var calls atomic.Int64
	topology := build(t, func(b *streams.Builder) {
		b.Stream(text(s.In)).To(text(through))
		b.Stream(text(through)).
			MapValuesAsync("ask", func(_ context.Context, _, value string) (string, error) {
				if calls.Add(1) == 1 {
					return "", errors.New("not yet")
				}
				return value + "!", nil
			}, streams.CallRetries(3, 300*time.Millisecond)).
			JoinGlobal(b.GlobalTable("names", text(names)), func(key, _ string) (string, bool) { return key, true },
				func(value, name string) string { return name + value }).
			To(text(s.Out))
	})
	finish(t, s.Start(topology, streams.StopAtEnd()))
	apptest.Equal(t, results(s, s.Out), []string{"a=Ann1!", "a=Ann2!"})
}

func TestTheWallClockCannotKeepARunFromEnding(t *testing.T) {
	s := apptest.NewSite(t, 2)
	s.Send("a")
	topology := build(t, func(b *streams.Builder) {
		b.Stream(text(s.In)).Process("tick", func(p *streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
			p.Punctuate(time.Millisecond, streams.WallClock, func(context.Context, time.Time) error {
				return p.Forward(event{Key: "tick", Value: "tick"})
			})
			return func(_ context.Context, r event) error { return p.Forward(r) }, nil
		}).Repartition("again").Filter(func(key, _ string) bool { return key != "tick" }).To(text(s.Out))
	})
	finish(t, s.Start(topology, streams.StopAtEnd()))
	apptest.Equal(t, results(s, s.Out), []string{"a=a"})
}

func TestClosingReleasesEveryKindOfStepInOrder(t *testing.T) {
	s := apptest.NewSite(t, 2)
	nothing, versions := s.Topic("nothing", 2), s.Topic("versions", 2)
	kafkatest.Produce(t, s.Brokers, dated(s.In, 0, "a", "x", 1), dated(s.In, 0, "b", "x", 2), dated(versions, 0, "a", "row", 0))
	first := func(value string, _ streams.Optional[string]) string { return value }
	topology := build(t, func(b *streams.Builder) {
		alarms := b.TimerStore[string]("alarms", streams.EventTime)
		table := b.Table("versions", text(versions), streams.Versioned(48*time.Hour))
		held := b.Stream(text(s.In)).
			InOrder("sorted", time.Hour).Records.
			LeftJoin("unmatched", b.Stream(text(nothing)), streams.JoinWithin(time.Hour), first).
			LeftJoinTable("graced", table, first, streams.JoinGrace(time.Hour)).
			LeftJoinTable("waited", table, first, streams.JoinWait(time.Hour)).
			ProcessValues("alarm", func(p *streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
				timers := p.Timers(alarms, func(context.Context, string, time.Time) error { return p.Forward(event{Value: "x"}) })
				return func(_ context.Context, r event) error { return timers.Set(r.Key, r.Time.Add(time.Second)) }, nil
			}, streams.Stores(alarms)).
			ToTable("latest").Suppress("calm", time.Hour).ToStream()
		// This month is not over on the wall clock either, on all but its first day.
		countByValue("minutes", held, time.Minute).GroupByKey().
			WindowedBy(streams.CalendarWindows(streams.Months, time.UTC)).
			Reduce("months", func(acc, value string) string { return acc + "+" + value }, streams.FinalResults()).
			Map(func(w streams.Windowed[string], counts string) (string, string) { return w.Key, counts }).
			To(text(s.Out))
	})
	in := s.Start(topology, streams.StopAtEnd(), streams.CloseWindowsAtStop())
	finish(t, in)
	apptest.Equal(t, results(s, s.Out), []string{"x@0=2"})
	// Key "b" has no row, and no record is late.
	givenUp := streams.Drop{Step: "stream-table-left-join waited", Reason: "no row within the wait", Count: 1}
	apptest.Equal(t, in.Status().Counts.Dropped, []streams.Drop{givenUp})
}

func TestInstancesThatFindDifferentEndsStopTogether(t *testing.T) {
	s := apptest.NewSite(t, 4)
	var want []string
	write := func(round int) {
		var records []*kgo.Record
		for partition := range int32(4) {
			records = append(records, dated(s.In, partition, fmt.Sprint(round, "-", partition), "", 0))
			want = append(want, fmt.Sprint(round, "-", partition, "="))
		}
		send(s, records...)
	}
	// The first cannot finish before the second has joined, as it waits for one more record.
	bound := streams.StopAtOffsets(map[string]map[int32]int64{s.In: {0: 3}})
	write(1)
	first := s.Start(copying(s), bound, streams.SessionTimeout(kafkatest.ShortSession))
	first.Runs(8)
	write(2)
	second := s.Start(copying(s), bound, streams.SessionTimeout(kafkatest.ShortSession))
	second.Runs(4)
	write(3)
	finish(t, first)
	finish(t, second)
	apptest.Equal(t, results(s, s.Out), want[:9])
}

func TestARunThatIsStoppedEarlyFails(t *testing.T) {
	s := apptest.NewSite(t, 1)
	s.Send("a")
	in := s.Start(copying(s), streams.StopAtOffsets(map[string]map[int32]int64{s.In: {0: 5}}))
	in.Until("the run to wait for nothing but input", func() bool {
		return strings.Contains(in.Status().Bound.WaitsFor, "4 offsets short of its bound")
	})
	err := in.End()
	apptest.WantError(t, err, "before its bound", s.In)
	if !errors.Is(err, context.Canceled) || in.Status().Bound.Drained {
		t.Fatalf("got %v, and %+v", err, in.Status().Bound)
	}
}

func TestABoundedInstanceLeavesAGroupThatHasNoBound(t *testing.T) {
	s := apptest.NewSite(t, 2)
	endless := s.Start(copying(s), streams.SessionTimeout(kafkatest.ShortSession))
	endless.Runs(4)
	bounded := s.Start(copying(s), streams.StopAtEnd(), streams.SessionTimeout(kafkatest.ShortSession))
	apptest.WantError(t, bounded.Failure(), "another bound, or none")
	send(s, dated(s.In, 0, "a", "", 0), dated(s.In, 1, "b", "", 0))
	kafkatest.ReadCount(t, s.Brokers, s.Out, 2)
}

func TestBoundsThatAreRefused(t *testing.T) {
	s := apptest.NewSite(t, 1)
	for want, option := range map[string]streams.Option{
		"between 1970 and now": streams.StopAtTime(time.Now().Add(time.Hour)),
		"StopAtTime is 0001":   streams.StopAtTime(time.Time{}),
		"no offset":            streams.StopAtOffsets(nil),
		"negative":             streams.StopAtOffsets(map[string]map[int32]int64{s.In: {0: -1}}),
		"no effect alone":      streams.CloseWindowsAtStop(),
	} {
		_, err := streams.New(s.ID, copying(s), streams.Brokers(s.Brokers...), option)
		apptest.WantError(t, err, want)
	}
	beyond := s.Start(copying(s), streams.StopAtOffsets(map[string]map[int32]int64{s.In: {1: 0}}))
	apptest.WantError(t, beyond.Failure(), s.In, "no input")
}
