package transfer_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// numbers returns what a task has committed.
func (s site) numbers(partition int32) offsetmeta.Numbers {
	s.T.Helper()
	committed, err := s.Admin.FetchOffsets(s.T.Context(), s.ID)
	apptest.Must(s.T, err)
	offset, _ := committed.Lookup(s.In, partition)
	_, numbers := offsetmeta.Decode(offset.Metadata)
	return numbers
}

func pairWithItself(name string, in stream) stream {
	return in.Join(name, in, streams.JoinWithin(0), func(left, _ string) string { return left })
}

func TestAHundredStepsAreSavedAndRescaled(t *testing.T) {
	const steps = 99 // and the join
	s := newSite(t, 2)
	topology := s.build(func(_ *streams.Builder, in stream) {
		pairWithItself("pairs", in)
		for i := range steps {
			minutes := in.GroupByKey().WindowedBy(streams.TumblingWindows(time.Minute))
			finals := minutes.Count(fmt.Sprint("finals", i), streams.FinalResults(), streams.WindowRetention(time.Hour))
			if i%25 == 0 {
				s.windowsTo(fmt.Sprint("once", i), finals)
			}
		}
	})
	feed(s.Site, 0, cut)
	s.run(topology)
	dir := s.save()
	saved, err := savepoint.Open(dir)
	apptest.Must(t, err)
	if _, named := saved.Inputs[0].Positions[0].Numbers["finals98:emitted"]; !named {
		t.Error("the savepoint does not name a store's numbers")
	}
	s.grow(3)
	s.restore(topology, dir, admin.RestoreOptions{})
	// No store has the join's name, so only the topology can tell whose number this is.
	apptest.Equal(t, s.numbers(2).Value("pairs:l:newest"), event("", cut-1).Timestamp.UnixMilli())

	feed(s.Site, cut, last)
	want := counts{}
	for step := 0; step < steps; step += 25 {
		for i := range last {
			want[fmt.Sprint("once", step, " k", i%keys, " ", time.Duration(i/60)*time.Minute)]++
		}
	}
	apptest.Equal(t, s.finish(topology, len(want)), want)
}

func TestNamesakesAreRescaledApartEvenHalfWayThroughAnUpgrade(t *testing.T) {
	s := newSite(t, 2)
	topology := s.build(func(_ *streams.Builder, in stream) {
		pairWithItself("x", in)
		in.GroupByKey().WindowedBy(streams.TumblingWindows(time.Minute)).Count("x")
	})
	feed(s.Site, 0, cut)
	s.run(topology)

	// The first release has committed task 1, with one clock for both.
	start := origin.UnixMilli()
	clocks := []map[string]int64{
		{"x:time": start + 900_000, "x-this-join-store/x:time": start + 900_000, "x/x:time": start + 300_000},
		{"x:time": start + 600_000},
	}
	var offsets kadm.Offsets
	for partition, clock := range clocks {
		entries := s.numbers(int32(partition)).Entries()
		maps.DeleteFunc(entries, func(name string, _ int64) bool { return strings.Contains(name, "/") })
		maps.Copy(entries, clock)
		offsets.Add(kadm.Offset{
			Topic: s.In, Partition: int32(partition), At: s.Committed(s.In, int32(partition)), LeaderEpoch: -1,
			Metadata: offsetmeta.Encode(start, entries),
		})
	}
	kafkatest.Eventually(t, "the commit", func() bool { return s.Admin.CommitAllOffsets(t.Context(), s.ID, offsets) == nil })
	dir := s.save()
	s.grow(3)
	s.restore(topology, dir, admin.RestoreOptions{})
	for name, want := range map[string]int64{"x:time": 900_000, "x-this-join-store/x:time": 900_000, "x/x:time": 600_000} {
		apptest.Equal(t, s.numbers(2).Value(name)-start, want)
	}
}
