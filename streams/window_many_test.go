package streams_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// These tests count an event a second in windows of many sizes. A step goes by its size in seconds.

func sizesFrom(first, last int64) (sizes []int64) {
	for size := first; size <= last; size++ {
		sizes = append(sizes, size)
	}
	return sizes
}

func sizedName(size int64) string { return fmt.Sprintf("orders-per-%d-seconds", size) }

// countInSizes retains closed windows, so that a step which lost its numbers would emit them again.
func countInSizes(in streams.Stream[string, string], sizes []int64, out streams.Topic[string, string]) {
	for _, size := range sizes {
		in.GroupByKey().WindowedBy(streams.TumblingWindows(time.Duration(size)*time.Second)).
			Count(sizedName(size), streams.FinalResults(), streams.WindowRetention(time.Hour)).
			Map(func(w streams.Windowed[string], count int64) (string, string) {
				return fmt.Sprint(size, " ", w.Key, " ", w.Start.Unix()), fmt.Sprint(count)
			}).To(out)
	}
}

// closedInSizes returns the windows that the events of some seconds fill, and that the last of them has closed.
func closedInSizes(sizes []int64, first, last int64) (results []string) {
	for _, size := range sizes {
		for start := first / size * size; start+size <= last; start += size {
			results = append(results, fmt.Sprintf("%d k %d=%d", size, start, start+size-max(start, first)))
		}
	}
	return results
}

func TestManyWindowedStepsRunInOneSubtopology(t *testing.T) {
	for _, count := range []int64{20, 100} {
		b, sizes := streams.NewBuilder(), sizesFrom(1, count)
		countInSizes(b.Stream(joinLeft), sizes, joinOut)
		d := drive(t, b)
		for second := range int64(211) {
			d.PipeRecords(joinLeft, joinRecord("k", "v", second*1000))
			if second == 120 {
				d.Restart()
				d.PipeRecords(joinLeft, joinRecord("late", "v", 0))
			}
		}
		equal(t, slices.Sorted(slices.Values(pairs(d.Read(joinOut)))), slices.Sorted(slices.Values(closedInSizes(sizes, 0, 210))))
		equal(t, d.Dropped("late"), count)
	}
}

// failure notes why a driver would not start.
type failure struct {
	testing.TB
	err error
}

func (f *failure) Fatalf(format string, args ...any) {
	f.err = fmt.Errorf(format, args...)
	panic(f)
}

func TestTooManyWindowedStepsAreRefusedByBuild(t *testing.T) {
	b := streams.NewBuilder()
	countInSizes(b.Stream(joinLeft), sizesFrom(1, 105), joinOut)
	_, err := b.Build()
	wantError(t, err, "window_many_test.go", `sub-topology "left"`, "bytes of offset metadata", "split the sub-topology with Repartition")
}

func TestPunctuationsBeyondTheRoomThatIsLeftAreRefusedAtTheStart(t *testing.T) {
	b, f := streams.NewBuilder(), &failure{TB: t}
	in := b.Stream(joinLeft)
	countInSizes(in, sizesFrom(1, 100), joinOut)
	in.Process("ticks", func(p *streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
		for range 20 {
			p.Punctuate(time.Minute, streams.EventTime, func(context.Context, time.Time) error { return nil })
		}
		return func(context.Context, text) error { return nil }, nil
	})
	defer func() {
		equal(t, recover() == f, true)
		wantError(t, f.err, "bytes of offset metadata", "split the sub-topology with Repartition")
	}()
	testutil.NewDriver(f, build(t, b))
}

func TestBrokerAHundredWindowedStepsKeepTheirClocksThroughDeployments(t *testing.T) {
	s := apptest.NewSite(t, 1)
	origin := time.Now().Add(-time.Hour).Unix()
	event := func(key string, second int64) *kgo.Record {
		return &kgo.Record{Topic: s.In, Key: []byte(key), Value: []byte("v"), Timestamp: time.Unix(second, 0)}
	}
	deployment := func(old, added []int64) *streams.Topology {
		b := streams.NewBuilder()
		in := b.Stream(textTopic(s.In)).Repartition("orders")
		countInSizes(in.Filter(func(key, _ string) bool { return key != "late" }), added, textTopic(s.Out))
		countInSizes(in, old, textTopic(s.Out))
		return build(t, b)
	}
	run := func(topology *streams.Topology, first, last int64, want []string, options ...streams.Option) {
		t.Helper()
		var records []*kgo.Record
		for second := first; second <= last; second++ {
			records = append(records, event("k", second))
		}
		kafkatest.Produce(t, s.Brokers, records...)
		in := s.Start(topology, options...)
		s.Drained(in, s.In)
		in.Until("the results", func() bool { return len(kafkatest.ReadAll(t, s.Brokers, s.Out)) >= len(want) })
		in.Stop()
		equal(t, sortedBrokerPairs(kafkatest.ReadAll(t, s.Brokers, s.Out)), slices.Sorted(slices.Values(want)))
	}
	removed, kept, added := sizesFrom(1, 10), sizesFrom(11, 100), sizesFrom(101, 110)
	all := slices.Concat(removed, kept)
	run(deployment(all, nil), origin, origin+200, closedInSizes(all, origin, origin+200))

	// Ten steps go and ten come, and the others change their order.
	var accepted []string
	for _, size := range removed {
		accepted = append(accepted, "removed:"+sizedName(size))
	}
	slices.Reverse(kept)
	kafkatest.Produce(t, s.Brokers, event("late", origin))
	want := slices.Concat(closedInSizes(removed, origin, origin+200), closedInSizes(added, origin+201, origin+400))
	run(deployment(kept, added), origin+201, origin+400, slices.Concat(want, closedInSizes(kept, origin, origin+400)),
		streams.AcceptChanges(accepted...))

	// Two steps need no packing.
	accepted = nil
	for _, size := range slices.Concat(kept[2:], added) {
		accepted = append(accepted, "removed:"+sizedName(size))
	}
	kafkatest.Produce(t, s.Brokers, event("late", origin))
	want = slices.Concat(want, closedInSizes(kept[2:], origin, origin+400), closedInSizes(kept[:2], origin, origin+600))
	run(deployment(kept[:2], nil), origin+401, origin+600, want, streams.AcceptChanges(accepted...))
}

func TestBrokerAPackedChangelogEndStillShowsLostRecords(t *testing.T) {
	s := apptest.NewSite(t, 1)
	b := streams.NewBuilder()
	countInSizes(b.Stream(textTopic(s.In)), sizesFrom(1, 80), textTopic(s.Out))
	topology := build(t, b)
	s.Send("k")
	in := s.Start(topology)
	s.Drained(in, s.In)
	in.Stop()

	offsets, err := s.Admin.FetchOffsets(t.Context(), s.ID)
	apptest.Must(t, err)
	offset, _ := offsets.Lookup(s.In, 0)
	changelog := s.ID + "-" + sizedName(7) + "-changelog"
	name := offsetmeta.ChangelogEntry("", "", cluster.TopicID(s.Topics()[changelog].ID))
	partitionTime, numbers := offsetmeta.Decode(offset.Metadata)
	_, plain := numbers.Entries()[name]
	equal(t, plain, false)
	equal(t, numbers.Value(name), 1)

	entries := numbers.Entries()
	for stored := range entries {
		if offsetmeta.IsShellEntry(stored) {
			entries[stored] = 50
		}
	}
	offset.Metadata = offsetmeta.Encode(partitionTime, entries)
	apptest.Must(t, s.Admin.CommitAllOffsets(t.Context(), s.ID, kadm.Offsets{s.In: {0: offset.Offset}}))
	apptest.WantError(t, s.Start(topology, streams.SessionTimeout(time.Second)).Failure(), "-changelog", "reached 50")
}
