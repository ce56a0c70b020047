package runtime_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
)

func TestCountsThroughARepartitionResumeAfterAStop(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]streams.Option{
		"exactly once":               {},
		"first transaction protocol": streams.ClientOptions(kgo.MaxVersions(kversion.V3_5_0())),
		"at least once":              streams.AtLeastOnce(),
	} {
		t.Run(name, func(t *testing.T) {
			s, want, dir := apptest.NewSite(t, 3), counts{}, streams.StateDir(t.TempDir())
			tally(s, want, "a", "b", "a", "c")
			first := s.Start(regrouping(s), mode, dir)
			s.WantCounts(first, want)
			first.Stop()

			tally(s, want, "a", "c")
			var restored restores
			s.WantCounts(s.Start(regrouping(s), mode, dir, restored.option()), want)
			apptest.Equal(t, restored.last().Records, 0)
		})
	}
}

func TestFailedWriteBlocksEveryLaterCommit(t *testing.T) {
	s, keys := apptest.NewSite(t, 1), numbered(10)
	in := s.StartTapped(copying(s), streams.AtLeastOnce(), streams.TransactionTimeout(time.Second))
	s.Send(keys[:6]...)
	s.Drained(in, s.In)
	in.Tap.On(kafkatest.Cut, kmsg.Produce)
	s.Send(keys[6:]...)
	in.Until("the write to time out", func() bool { return in.Logged("a commit failed") })
	_ = in.End()
	apptest.Equal(t, s.Committed(s.In, 0), 6)

	s.Drained(s.Start(copying(s), streams.AtLeastOnce()), s.In)
	apptest.Equal(t, output(s), keys)
}

func TestAtLeastOnceNeverRemembersARecordWhoseOutputWasLost(t *testing.T) {
	t.Parallel()
	fake := kafkatest.Fake(t)
	s := apptest.SiteOn(t, fake.ListenAddrs(), 1)
	topology := build(s, func(b *streams.Builder) {
		b.Stream(text(s.In)).Deduplicate("seen", time.Hour, byValue).Unique.To(text(s.Out))
	})
	in := s.Start(topology, streams.AtLeastOnce(), streams.TransactionTimeout(time.Second))
	in.Runs(1)
	// Only the output's leader is down, so the changelog could be written.
	other, _, err := fake.AddNode(1, 0)
	apptest.Must(t, err, fake.MoveTopicPartition(s.Out, 0, other), fake.MoveTopicPartition(s.In, 0, 0),
		fake.MoveTopicPartition(s.ID+"-seen-changelog", 0, 0))
	var down atomic.Bool
	down.Store(true)
	fake.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		if fake.CurrentNode() == other && down.Load() {
			return nil, errors.New("down"), true
		}
		return nil, nil, false
	})
	s.Send("payment")
	in.Until("the write to time out", func() bool { return in.Logged("a commit failed") })
	down.Store(false)
	s.Drained(in, s.In)
	apptest.Equal(t, slices.Compact(output(s)), []string{"payment"})
}

func TestRepartitionIsPurgedOnlyBelowTheCommittedOffset(t *testing.T) {
	s, last := apptest.NewSite(t, 1), newGate(t)
	repartition := s.ID + "-counts-repartition"
	topology := func(failAt int64) *streams.Topology {
		return build(s, func(b *streams.Builder) {
			b.Stream(text(s.In)).GroupBy(byValue).TryAggregate("counts", func() int64 {
				return 0
			}, func(_ context.Context, _, _ string, count int64) (int64, error) {
				if count+1 == failAt {
					last.pass()
					return 0, errors.New("planned")
				}
				return count + 1, nil
			}).ToStream().To(numbers(s.Out))
		})
	}
	in := s.StartTapped(topology(100))
	s.Send(apptest.Times(60, "k")...)
	s.Drained(in, s.In, repartition)
	s.Send(apptest.Times(40, "k")...)
	last.await(in)
	in.Until("a purge", func() bool { return s.Offsets(repartition, false)[0] >= 60 })
	awaitRequests(in, kmsg.Metadata, kafkatest.Pass, 6)
	start, committed, end := s.Offsets(repartition, false)[0], s.Committed(repartition, 0), s.Offsets(repartition, true)[0]
	if start > committed || committed >= end-1 {
		t.Fatalf("the topic holds %d to %d, with %d committed: want all that is uncommitted to be kept", start, end, committed)
	}
	last.open()
	apptest.WantError(t, in.Failure(), "planned")
	s.WantCounts(s.Start(topology(-1)), counts{"k": 100})
}

func TestCrashInsideACommitCountsOnceAndKeepsTheState(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct {
		key  kmsg.Key
		fate kafkatest.Fate
	}{
		"before the offsets": {kmsg.TxnOffsetCommit, kafkatest.Cut},
		"before the end":     {kmsg.EndTxn, kafkatest.Cut},
		"after the end":      {kmsg.EndTxn, kafkatest.LoseReply},
	} {
		t.Run(name, func(t *testing.T) {
			s, want, dir := apptest.NewSite(t, 1), counts{}, streams.StateDir(t.TempDir())
			// Only fencing can end the transaction within the test's time.
			in := s.StartTapped(counting(s), dir, streams.TransactionTimeout(10*time.Minute))
			tally(s, want, apptest.Times(5, "k")...)
			s.WantCounts(in, want)
			in.Until("the commit to be applied", func() bool { return in.Status().Counts.Processed == 5 })
			in.Tap.On(fault.fate, fault.key)
			tally(s, want, "k")
			awaitFate(in, fault.key, fault.fate)
			in.Crash()

			var restored restores
			next := s.Start(counting(s), dir, restored.option())
			next.Runs(1)
			s.WantCounts(next, counts{"k": 6})
			if report := restored.last(); report.From == 0 || !report.Done {
				t.Errorf("the restore was %+v: want only a tail", report)
			}
			tally(s, want, "k")
			s.WantCounts(next, want)
		})
	}
}

func TestCommitOfUnknownOutcomeIsSettledFromKafka(t *testing.T) {
	t.Parallel()
	for name, fate := range map[string]kafkatest.Fate{"it passed": kafkatest.LoseReply, "it did not": kafkatest.Cut} {
		t.Run(name, func(t *testing.T) {
			s, want := apptest.NewSite(t, 1), counts{}
			in := s.StartTapped(counting(s, streams.EmitEveryUpdate()), streams.TransactionTimeout(2*time.Second))
			tally(s, want, "k")
			s.WantCounts(in, want)
			in.Until("the commit to be applied", func() bool { return in.Status().Counts.Processed == 1 })
			in.Tap.On(fate, kmsg.EndTxn)
			tally(s, want, "k")
			in.Until("the commit to be given up", func() bool { return in.Logged("a commit failed") })
			in.Tap.Rule(nil)
			tally(s, want, "k")
			s.WantCounts(in, want)
			apptest.Equal(t, len(output(s)), 3)
		})
	}
}

func TestLateOffsetCommitCannotRewindTheGroup(t *testing.T) {
	s := apptest.NewSite(t, 1)
	topology := build(s, func(b *streams.Builder) {
		b.Stream(text(s.In)).Filter(func(key, _ string) bool { return key != "skipped" }).To(text(s.Out))
	})
	in := s.StartTapped(topology, streams.ClientOptions(kgo.RequestTimeoutOverhead(time.Second)))
	in.Runs(1)
	in.Tap.On(kafkatest.Delay, kmsg.OffsetCommit)
	s.Send("skipped") // Nothing is written, so its offset goes outside a transaction.
	awaitFate(in, kmsg.OffsetCommit, kafkatest.Delay)
	in.Tap.Rule(nil)
	s.Send("a", "b")
	s.Drained(in, s.In)
	in.Tap.Release()
	awaitRequests(in, kmsg.Heartbeat, kafkatest.Pass, 2)
	apptest.Equal(t, s.Committed(s.In, 0), 3)
}

func TestSlowFunctionsNeverTimeOutATransaction(t *testing.T) {
	s, keys := apptest.NewSite(t, 1), numbered(500)
	const timeout = 2 * time.Second
	topology := build(s, func(b *streams.Builder) {
		b.Stream(text(s.In)).Peek(func(key, _ string) {
			time.Sleep(timeout / 400)
			if key == "k250" {
				time.Sleep(timeout + timeout/4)
			}
		}).To(text(s.Out))
	})
	s.Send(keys...)
	in := s.Start(topology, streams.TransactionTimeout(timeout))
	in.Until("a commit before the end", func() bool { return s.Committed(s.In, 0) > 0 })
	if s.Committed(s.In, 0) == 500 {
		t.Error("the first commit came only after the whole fetch")
	}
	s.Drained(in, s.In)
	apptest.Equal(t, output(s), keys)
}

func TestFrozenOwnerThatWakesCannotCommit(t *testing.T) {
	t.Parallel()
	for _, frozenAt := range []kmsg.Key{kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn} {
		for _, fenced := range []bool{true, false} {
			t.Run(frozenAt.Name()+map[bool]string{true: ", fenced", false: ", unfenced"}[fenced], func(t *testing.T) {
				s, want := apptest.NewSite(t, 1), counts{}
				topology := counting(s, streams.EmitEveryUpdate())
				a := s.StartTapped(topology, streams.TransactionTimeout(time.Minute),
					streams.ClientOptions(kgo.RequestTimeoutOverhead(time.Minute)))
				tally(s, want, apptest.Times(4, "k")...)
				s.WantCounts(a, want)
				a.Until("the commit to be applied", func() bool { return a.Status().Counts.Processed == 4 })
				frozen := false
				a.Tap.Rule(func(key kmsg.Key) kafkatest.Fate {
					frozen = frozen || key == frozenAt
					if frozen {
						return kafkatest.Delay
					}
					return kafkatest.Pass
				})
				tally(s, want, "k")
				awaitFate(a, frozenAt, kafkatest.Delay)

				b := s.StartTapped(topology)
				if !fenced { // Then the generation alone must stop it.
					b.Tap.On(kafkatest.Cut, kmsg.ListTransactions)
				}
				tally(s, want, apptest.Times(4, "k")...)
				if fenced || frozenAt == kmsg.Produce {
					s.WantCounts(b, want)
				} else {
					b.Until("the task to change hands", func() bool { return len(b.Status().Tasks) == 1 })
				}
				a.Tap.Rule(nil)
				a.Tap.Release()
				a.Until("the frozen owner to find out", func() bool { return a.Logged("evicted") && a.Ready() == nil })
				s.WantCounts(b, want)
				a.Stop()
				b.Stop()

				tally(s, want, "k")
				s.WantCounts(s.Start(topology), counts{"k": 10})
				apptest.Equal(t, len(output(s)), 10)
			})
		}
	}
}

func TestUndecodableRecordStopsTheApplicationAtItsOffset(t *testing.T) {
	s := apptest.NewSite(t, 1)
	s.Send("8 bytes!", "8 bytes!", "bad", "8 bytes!")
	err := s.Start(build(s, func(b *streams.Builder) { b.Stream(numbers(s.In)).To(numbers(s.Out)) })).Failure()
	apptest.WantError(t, err, s.In, "partition 0", "offset 2", "OnDecodeError")
	if failure, ok := errors.AsType[*streams.RecordError](err); !ok || failure.Stage != "decode" {
		t.Errorf("the error is not a RecordError of the decode stage: %v", err)
	}
	apptest.Equal(t, s.Committed(s.In, 0), 2)
	apptest.Equal(t, len(output(s)), 2)
}

func TestOversizedValueIsDeadLetteredWithNoneOfItsEffects(t *testing.T) {
	s := apptest.NewSite(t, 1)
	dead := s.Topic("dead", 1)
	topology := build(s, func(b *streams.Builder) {
		b.Stream(text(s.In)).GroupByKey().Reduce("counts", func(all, more string) string {
			return all + more
		}, streams.ChangelogConfig("max.message.bytes", "10000")).
			ToStream().MapValues(func(all string) int64 { return int64(len(all)) }).To(numbers(s.Out))
	}, streams.OnProduceError(streams.DeadLetter(dead)))
	for _, size := range []int{9000, 2000, 1} {
		kafkatest.Produce(t, s.Brokers, kafkatest.Record(s.In, "k", strings.Repeat("x", size)))
	}
	in := s.Start(topology)
	s.WantCounts(in, counts{"k": 9001})
	apptest.Equal(t, values(kafkatest.ReadAll(t, s.Brokers, dead)), []string{strings.Repeat("x", 2000)})
	stored := kafkatest.ReadAll(t, s.Brokers, changelog(s))
	apptest.Equal(t, len(stored[len(stored)-1].Value), 9001)
}

func TestRecordThatTheBrokerRefusesIsTracedToItsInput(t *testing.T) {
	if !kafkatest.Real() {
		t.Skip("kfake takes a null key on a compacted topic")
	}
	s := apptest.NewSite(t, 1)
	s.Out = s.Topic("compacted", 1, "cleanup.policy=compact")
	dead := s.Topic("dead", 1)
	s.Send("a", "b")
	kafkatest.Produce(t, s.Brokers, &kgo.Record{Topic: s.In, Value: []byte("keyless")})
	s.Send("c")
	apptest.WantError(t, s.Start(copying(s)).Failure(), "cannot produce", "offset 2", s.Out)
	apptest.Equal(t, s.Committed(s.In, 0), 2)

	topology := build(s, func(b *streams.Builder) {
		b.Stream(text(s.In)).To(text(s.Out))
	}, streams.OnProduceError(streams.DeadLetter(dead)))
	s.Drained(s.Start(topology), s.In)
	apptest.Equal(t, output(s), []string{"a", "b", "c"})
	apptest.Equal(t, values(kafkatest.ReadAll(t, s.Brokers, dead)), []string{"keyless"})
}

func TestHeldResultThatTheBrokerRefusesIsNotBlamedOnLaterInput(t *testing.T) {
	if !kafkatest.Real() {
		t.Skip("kfake takes a null key on a compacted topic")
	}
	s, now := apptest.NewSite(t, 1), time.Now()
	s.Out = s.Topic("compacted", 1, "cleanup.policy=compact")
	topology := build(s, func(b *streams.Builder) {
		b.Stream(text(s.In)).ToTable("latest").Suppress("held", time.Second).ToStream().
			MapRecords(func(_ context.Context, r streams.Record[string, string]) (streams.Record[string, string], error) {
				r.NullKey = true
				return r, nil
			}).To(text(s.Out))
	}, streams.OnProduceError(streams.Skip()))
	kafkatest.Produce(t, s.Brokers, &kgo.Record{Topic: s.In, Key: []byte("held"), Value: []byte("v"), Timestamp: now.Add(-time.Minute)})
	s.Send("innocent")
	in := s.Start(topology)
	apptest.WantError(t, in.Failure(), s.Out, "no one record")
	apptest.Equal(t, in.Status().Counts.Dropped, nil)
}

func TestBrokerOutageIsWaitedOutAndIsNeverBadData(t *testing.T) {
	s, want := apptest.NewSite(t, 2), counts{}
	dead := s.Topic("dead", 1)
	topology := build(s, func(b *streams.Builder) {
		b.Stream(text(s.In)).GroupBy(byValue).Count("counts").ToStream().To(numbers(s.Out))
	}, streams.OnProduceError(streams.DeadLetter(dead)))
	in := s.StartTapped(topology, streams.TransactionTimeout(time.Second))
	in.Runs(4)
	down := false
	in.Tap.Rule(func(key kmsg.Key) kafkatest.Fate {
		down = down || key == kmsg.Produce
		if down {
			return kafkatest.Cut
		}
		return kafkatest.Pass
	})
	tally(s, want, numbered(50)...)
	in.Until("the outage to be reported", func() bool { return in.Logged("still trying to") })
	apptest.Must(t, in.Live())
	in.Tap.Rule(nil)
	s.WantCounts(in, want)
	apptest.Equal(t, len(kafkatest.ReadAll(t, s.Brokers, dead)), 0)
}
