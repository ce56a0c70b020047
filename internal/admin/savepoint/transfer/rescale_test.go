package transfer_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

const (
	keys = 37
	// cut is just past a minute, so that one task has closed a window and the others have not.
	cut, last = 181, 400
)

// origin is recent, or the broker would delete the input as too old.
var origin = time.Now().Truncate(time.Hour).Add(-48 * time.Hour)

func event(topic string, i int) *kgo.Record {
	r := kafkatest.Record(topic, fmt.Sprint("k", i%keys), fmt.Sprint("k", i%keys))
	r.Timestamp = origin.Add(time.Duration(i) * time.Second)
	return r
}

// feed writes an event a second.
func feed(s *apptest.Site, from, to int) {
	var records []*kgo.Record
	for i := from; i < to; i++ {
		records = append(records, event(s.In, i))
	}
	kafkatest.Produce(s.T, s.Brokers, records...)
}

// closeAll moves every task's time far on, with keys that the results leave out.
func (s site) closeAll() {
	var records []*kgo.Record
	for i := range 60 {
		records = append(records, &kgo.Record{
			Topic:     s.In,
			Key:       fmt.Append(nil, "end", i),
			Value:     fmt.Append(nil, "end", i),
			Timestamp: origin.Add(24 * time.Hour),
		})
	}
	kafkatest.Produce(s.T, s.Brokers, records...)
}

// results returns the last value of each key, but the sum for a key that starts with
// "once", where a result that is repeated must show.
func (s site) results() counts {
	all := counts{}
	for _, r := range kafkatest.ReadAll(s.T, s.Brokers, s.Out) {
		key := string(r.Key)
		value := apptest.LatestCounts([]*kgo.Record{r})[key]
		if strings.HasPrefix(key, "once") {
			value += all[key]
		}
		all[key] = value
		if r.Value == nil || strings.Contains(key, "end") {
			delete(all, key)
		}
	}
	return all
}

func (s site) finish(topology *streams.Topology, size int) counts {
	s.T.Helper()
	s.closeAll()
	in := s.Start(topology)
	s.drain(in)
	in.Until("all results", func() bool { return len(s.results()) >= size })
	in.Stop()
	return s.results()
}

func (s site) windowsTo(label string, table streams.WindowedTable[string, int64]) {
	table.Map(func(w streams.Windowed[string], count int64) (string, int64) {
		return fmt.Sprint(label, " ", w.Key, " ", w.Start.Sub(origin)), count
	}).To(s.out())
}

func (s site) aggregates(in stream) {
	byKey := in.GroupByKey()
	minutes := byKey.WindowedBy(streams.TumblingWindows(time.Minute))
	byKey.Count("totals").ToStream().To(s.out())
	s.windowsTo("minute", minutes.Count("minutes"))
	s.windowsTo("once", minutes.Count("finals", streams.FinalResults(), streams.WindowRetention(time.Hour)))
}

func wantAggregates() counts {
	want := counts{}
	for i := range last {
		key, start := fmt.Sprint("k", i%keys), time.Duration(i/60)*time.Minute
		want[key]++
		want[fmt.Sprint("minute ", key, " ", start)]++
		want[fmt.Sprint("once ", key, " ", start)]++
	}
	return want
}

func TestAggregatesGoFromFourToSixPartitionsExactly(t *testing.T) {
	s := newSite(t, 4)
	topology := s.build(func(_ *streams.Builder, in stream) { s.aggregates(in) })
	feed(s.Site, 0, cut)
	s.run(topology)
	dir := s.save()
	s.grow(6)
	feed(s.Site, cut, last)
	apptest.WantError(t, s.Start(topology).Failure(), "has 4 partitions")
	plan := s.restore(topology, dir, admin.RestoreOptions{})
	if len(plan.Notes) != 1 || !strings.Contains(plan.Notes[0], `closed windows of store "finals"`) {
		t.Errorf("the notes are %q", plan.Notes)
	}
	apptest.Equal(t, s.finish(topology, len(wantAggregates())), wantAggregates())
}

func TestWaitingRecordsFollowTheirKeysToAnotherSize(t *testing.T) {
	for _, size := range []int{6, 8, 3} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			s := newSite(t, 1)
			sized := func(size int) *streams.Topology {
				return s.build(func(_ *streams.Builder, in stream) { s.aggregates(in.Repartition("wide", streams.Partitions(size))) })
			}
			feed(s.Site, 0, cut)
			s.run(sized(4))
			wide := *s.Site
			wide.In = s.ID + "-wide-repartition"
			feed(&wide, cut, 300)
			s.restore(sized(size), s.save(), admin.RestoreOptions{})
			feed(s.Site, 300, last)
			apptest.Equal(t, s.finish(sized(size), len(wantAggregates())), wantAggregates())
		})
	}
}

func labelled(label string, in streams.Stream[string, int64]) streams.Stream[string, int64] {
	return in.SelectKey(func(key string, _ int64) string { return label + " " + key })
}

func one(string) int64 { return 1 }

// remind counts each key's records in a store, and reports the count when the key falls silent.
func (s site) remind(b *streams.Builder, in stream, storeKey func(string) string, promise ...streams.StepOption) {
	seen := b.KeyValueStore[string, int64]("seen", append(promise, streams.TTL(time.Hour, streams.EventTime))...)
	timers := b.TimerStore[string]("silence", streams.EventTime, promise...)
	in.Process("remind", func(p *streams.ProcessorContext[string, int64]) (streams.Processor[string, string], error) {
		rows := p.KeyValue(seen)
		silence := p.Timers(timers, func(_ context.Context, key string, _ time.Time) error {
			count, _, err := rows.Get(storeKey(key))
			if err != nil {
				return err
			}
			return p.Forward(streams.Record[string, int64]{Key: "once silent " + key, Value: count})
		})
		return func(_ context.Context, r streams.Record[string, string]) error {
			count, _, err := rows.Get(storeKey(r.Key))
			if err == nil {
				err = rows.Put(storeKey(r.Key), count+1)
			}
			if err != nil || r.Time.After(origin.Add(cut*time.Second)) {
				return err
			}
			return silence.Set(r.Key, origin.Add(20*time.Minute))
		}, nil
	}, streams.Stores(seen, timers)).To(s.out())
}

func same(key string) string { return key }

func (s site) everyKind(b *streams.Builder, in stream) {
	s.keyedSteps(in)
	s.remind(b, in, same, streams.KeyedByRecord())
}

func (s site) keyedSteps(in stream) {
	byKey := in.GroupByKey()
	s.windowsTo("once session", byKey.SessionedBy(streams.SessionWindows(time.Minute)).Count("sessions", streams.FinalResults()))
	s.windowsTo("sliding", byKey.WindowedBy(streams.SlidingWindows(time.Minute)).Count("sliding"))
	s.windowsTo("once held", byKey.WindowedBy(streams.TumblingWindows(time.Minute)).Count("minutes").Suppress("held", time.Hour))
	labelled("once unique", in.Deduplicate("unique", time.Hour, byValue).Unique.MapValues(one)).To(s.out())
	labelled("once pair", in.Join("pairs", in.MapValues(same), streams.JoinWithin(time.Minute), func(_, _ string) int64 { return 1 })).
		To(s.out())
	in.ToTable("versions", streams.Versioned(48*time.Hour))
}

func TestEveryKindOfKeyedStoreIsRescaledAsIfItHadAlwaysBeen(t *testing.T) {
	s := newSite(t, 4)
	clean := site{apptest.SiteOn(t, s.Brokers, 6)}
	feed(clean.Site, 0, last)
	want := clean.finish(clean.build(clean.everyKind), 0)
	apptest.Equal(t, []int64{want["once unique k0"], want["once silent k0"], want["once session k0 0s"], want["once pair k0"]},
		[]int64{1, 11, 11, 31})

	unpromised := s.build(func(b *streams.Builder, in stream) {
		s.keyedSteps(in)
		s.remind(b, in, same)
	})
	feed(s.Site, 0, cut)
	s.run(unpromised)
	s.grow(6)
	dir := s.save()
	feed(s.Site, cut, last)
	apptest.WantError(t, s.refusal(unpromised, dir), `"seen" with streams.KeyedByRecord`, `"silence" with streams.KeyedByRecord`)
	topology := s.build(s.everyKind)
	s.restore(topology, dir, admin.RestoreOptions{})
	apptest.Equal(t, s.finish(topology, len(want)), want)

	rows := func(s site) int64 {
		info, err := admin.InspectSavepoint(t.Context(), s.save(), admin.SavepointOptions{})
		apptest.Must(t, err)
		versions := slices.IndexFunc(info.Stores, func(s admin.StoreInfo) bool { return s.Name == "versions" })
		return info.Stores[versions].Rows
	}
	apptest.Equal(t, rows(s), rows(clean))
}

func TestWhatCannotBeReroutedIsRefusedByName(t *testing.T) {
	s := newSite(t, 4)
	topology := s.build(func(b *streams.Builder, in stream) {
		in.Repartition("own", streams.PartitionBy(func(key string, partitions int) int { return len(key) % partitions })).
			GroupByKey().Count("custom")
		s.remind(b, in, func(string) string { return "all" }, streams.KeyedByRecord())
		in.LeftJoin("lonely", in.Filter(func(_, _ string) bool { return false }), streams.JoinWithin(time.Hour),
			func(string, streams.Optional[string]) int64 { return 1 })
		s.windowsTo("once", in.GroupByKey().WindowedBy(streams.SlidingWindows(time.Minute)).Count("sliding", streams.FinalResults()))
		rows := in.ToTable("rows")
		rows.JoinForeign("foreign", rows, func(key, _ string) (string, bool) { return key, true }, func(_, _ string) int64 { return 1 })
	})
	feed(s.Site, 0, cut)
	s.run(topology)
	dir := s.save()
	feed(s.Site, cut, last)
	s.grow(6)
	_, err := admin.PlanRestore(t.Context(), s.app(topology), dir, admin.RestoreOptions{})
	apptest.WantError(t, err,
		`store "custom" in 6 partitions: a custom partitioner`, `store "seen" in 6 partitions: the key "all" is in partition`,
		`store "lonely-left-shared-join-store" in 6 partitions: it is a join-queue store with 181 records`,
		`store "sliding" in 6 partitions: its tasks have emitted`,
		`foreign-subscription-response-topic" from 4 to 6`, "the unread record at offset", s.In)
}

func TestUnreadInputCanBeSentThroughANewRepartition(t *testing.T) {
	s := newSite(t, 4)
	direct := s.build(func(_ *streams.Builder, in stream) { s.aggregates(in) })
	feed(s.Site, 0, cut)
	s.run(direct)
	dir := s.save()
	feed(s.Site, cut, 300)
	s.grow(6)
	apptest.WantError(t, s.refusal(direct, dir), "the unread record at offset", "put a Repartition")

	rerouted := s.build(func(_ *streams.Builder, in stream) { s.aggregates(in.Repartition("again")) })
	s.restore(rerouted, dir, admin.RestoreOptions{}, streams.AcceptChanges("input:totals", "input:minutes", "input:finals"))
	feed(s.Site, 300, last)
	apptest.Equal(t, s.finish(rerouted, len(wantAggregates())), wantAggregates())
}

func TestUnreadInputThatMergedClocksWouldMakeLateIsRefused(t *testing.T) {
	s := newSite(t, 2)
	kafkatest.Produce(t, s.Brokers, event(s.In, 10*keys))
	s.run(s.build(func(_ *streams.Builder, in stream) { s.aggregates(in) }))
	dir := s.save()
	feed(s.Site, 0, keys)
	s.grow(3)
	rerouted := s.build(func(_ *streams.Builder, in stream) { s.aggregates(in.Repartition("again")) })
	apptest.WantError(t, s.refusal(rerouted, dir, streams.AcceptChanges("input:totals", "input:minutes", "input:finals")),
		"unread input", "could be dropped as late")
}

func TestAWaitingRecordThatMergedClocksWouldMakeLateIsRefused(t *testing.T) {
	s := newSite(t, 1)
	sized := func(size int) *streams.Topology {
		return s.build(func(_ *streams.Builder, in stream) { s.aggregates(in.Repartition("wide", streams.Partitions(size))) })
	}
	kafkatest.Produce(t, s.Brokers, event(s.In, 10*keys))
	in := s.Start(sized(4))
	in.Until("the record and its marker", func() bool { return len(s.results()) == 2 })
	s.drain(in)
	in.Stop()
	wide := *s.Site
	wide.In = s.ID + "-wide-repartition"
	feed(&wide, 1, keys)
	apptest.WantError(t, s.refusal(sized(3), s.save()), "wide-repartition", "could be dropped as late")
}

func TestSlidingFinalResultsSurviveADoubling(t *testing.T) {
	s := newSite(t, 2)
	clean := site{apptest.SiteOn(t, s.Brokers, 4)}
	sliding := func(s site) *streams.Topology {
		return s.build(func(_ *streams.Builder, in stream) {
			s.windowsTo("once", in.GroupByKey().WindowedBy(streams.SlidingWindows(time.Minute)).Count("sliding", streams.FinalResults()))
		})
	}
	feed(clean.Site, 0, last)
	want := clean.finish(sliding(clean), last)
	feed(s.Site, 0, cut)
	s.run(sliding(s))
	dir := s.save()
	s.grow(4)
	feed(s.Site, cut, last)
	s.restore(sliding(s), dir, admin.RestoreOptions{})
	apptest.Equal(t, s.finish(sliding(s), len(want)), want)
}
