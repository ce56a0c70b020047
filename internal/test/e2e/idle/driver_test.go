package idle_test

import (
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// keyOf stands in for a partition, since the driver places records by key.
func keyOf(partition int32) string { return string('a' + partition) }

func results(d *testutil.Driver, s *story) map[string]int64 {
	got := map[string]int64{}
	for _, r := range d.Read(numbers(s.out)) {
		got[r.Key] += r.Value
	}
	return got
}

func TestWindowsBehindAJoinCloseInTheDriver(t *testing.T) {
	eachSeed(t, 5, func(t *testing.T, seed uint64) {
		s := newStory(seed, "")
		d := testutil.NewDriver(t, s.topology(t), testutil.Partitions(int(s.partitions)),
			testutil.ShuffleTasks(seed), testutil.CommitEvery(1+s.random.IntN(8)))
		for _, burst := range s.bursts {
			for _, e := range burst {
				d.Queue(text(e.topic), streams.Record[string, string]{Key: keyOf(e.partition), Value: e.value, Time: e.at})
			}
			for range s.random.IntN(3) {
				[]func(){d.Commit, d.Restart, func() { d.Advance(time.Second) }}[s.random.IntN(3)]()
			}
		}
		d.Advance(time.Second)
		apptest.Equal(t, results(d, s), s.want)
	})
}

func TestAnOrderThatHasFoundItsPartnerHoldsNoWindowOpen(t *testing.T) {
	s := newStory(2, "")
	d := testutil.NewDriver(t, s.topology(t), testutil.Partitions(1))
	pipe := func(topic, value string, second int) {
		d.PipeAt(text(topic), "k", value, afterMidnight(second))
	}
	pipe(s.orders, "order 1 0", 58)
	pipe(s.orders, "order 2 0", 61) // It waits, and belongs to the next window.
	pipe(s.payments, "payment 1 0", 59)
	pipe(s.orders, "order 3 0", 62)
	pipe(s.payments, "payment 3 0", 62)
	d.Advance(time.Second)
	apptest.Equal(t, results(d, s), map[string]int64{"0 00:00": 1})
}
