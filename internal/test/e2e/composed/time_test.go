package composed

import (
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// countSorted counts the positive values of two partitions, a and b, in windows of 50 ms that have no grace period.
func countSorted(t *testing.T) (*testutil.Driver, streams.Topic[string, int64]) {
	t.Helper()
	in, b := numbers("in").WithPartitioner(func(key string, _ int) int { return int(key[0] - 'a') }), streams.NewBuilder()
	b.Stream(in).Filter(func(_ string, value int64) bool { return value > 0 }).InOrder("sorted", 10*time.Millisecond).Records.
		GroupBy(func(string, int64) string { return "all" }).WindowedBy(streams.TumblingWindows(50*time.Millisecond)).
		Count("counts", streams.FinalResults()).Map(withoutWindow).To(numbers("out"))
	return testutil.NewDriver(t, build(t, b), testutil.Partitions(2)), in
}

func TestTheFirstRecordToReachASortHasItsGracePeriod(t *testing.T) {
	d, in := countSorted(t)
	d.PipeAt(in, "a", 0, ms(52))
	d.PipeAt(in, "b", 1, ms(60))
	d.PipeAt(in, "b", 1, ms(100))
	d.PipeAt(in, "a", 1, ms(48))
	d.PipeAt(in, "a", 1, ms(200))
	apptest.Equal(t, d.Dropped("late"), 0)
	apptest.Equal(t, values(d, numbers("out")), []int64{1})
}

func TestASortThatGetsNoRecordLetsTimePass(t *testing.T) {
	d, in := countSorted(t)
	d.PipeAt(in, "a", 0, ms(52))
	for _, at := range []int64{1, 60, 61, 110, 200} {
		d.PipeAt(in, "b", 1, ms(at))
	}
	apptest.Equal(t, values(d, numbers("out")), nil)
	d.PipeAt(in, "a", 0, ms(60))
	apptest.Equal(t, values(d, numbers("out")), []int64{1})
	d.Advance(time.Second) // The partition is idle.
	d.Advance(time.Second)
	apptest.Equal(t, values(d, numbers("out")), []int64{2})
}
