package cached

import (
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func TestALateRecordLoadsOnlyTheWindowsNearIt(t *testing.T) {
	type aggregate func(streams.GroupedStream[string, string], streams.StepOption)
	join := func(a, b string) string { return a + b }
	for name, add := range map[string]aggregate{
		"sliding": func(in streams.GroupedStream[string, string], values streams.StepOption) {
			in.WindowedBy(streams.SlidingWindows(time.Second).WithGrace(24*time.Hour)).Reduce("rows", join, values)
		},
		"sessions": func(in streams.GroupedStream[string, string], values streams.StepOption) {
			in.SessionedBy(streams.SessionWindows(time.Second).WithGrace(24*time.Hour)).Reduce("rows", join, values)
		},
	} {
		t.Run(name, func(t *testing.T) {
			decoded := 0
			counting := serde.Convert(serde.String(),
				func(text string) (string, error) { decoded++; return text, nil }, func(text string) (string, error) { return text, nil })
			b := streams.NewBuilder()
			add(b.Stream(topic("in")).GroupByKey(), streams.ValueSerde(counting))
			topology, err := b.Build()
			apptest.Must(t, err)
			d := testutil.NewDriver(t, topology, testutil.CommitEvery(1000), testutil.CacheBytes(0))
			for i := range 1000 {
				d.Queue(topic("in"), record{Key: "key", Value: "x", Time: firstTime.Add(time.Duration(i) * 2 * time.Second)})
			}
			d.Commit()
			decoded = 0
			d.PipeAt(topic("in"), "key", "late", firstTime.Add(10*time.Second))
			if decoded == 0 || decoded > 10 {
				t.Fatalf("one late record decoded %d rows, want the few beside it", decoded)
			}
		})
	}
}
