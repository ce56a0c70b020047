package window_test

import (
	"testing"
	"time"

	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func TestWallClockWindowsIgnoreTimestampsAndNeedNoTraffic(t *testing.T) {
	windows := streams.TumblingWindows(time.Minute).ByWallClock()
	b, out := streams.NewBuilder(), results("counts", windows)
	b.Stream(sales).GroupBy(func(string, int64) string { return "all" }).WindowedBy(windows).Count("counts", streams.FinalResults()).To(out)
	topo := build(t, b)
	if !hasShape((*topology.Handle)(topo).Plan().Nodes, "size=60000ms advance=60000ms wall-clock") {
		t.Error("the store's shape does not say that it goes by the wall clock")
	}
	d := testutil.NewDriver(t, topo, testutil.ClockAt(ms(60_000)))
	d.PipeAt(sales, "a", 1, instant("2099-01-01T00:00Z"))
	d.Advance(time.Minute - time.Millisecond)
	d.Restart()
	d.PipeAt(sales, "a", 1, ms(1))
	wantResults(t, d, out)
	d.Advance(time.Millisecond)
	wantResults(t, d, out, "all 60000-120000 2")
	d.Restart()
	d.Advance(time.Hour)
	wantResults(t, d, out)
}

func hasShape(nodes []*topology.Node, shape string) bool {
	for _, n := range nodes {
		if len(n.Stores) > 0 && n.Stores[0].Shape == shape {
			return true
		}
	}
	return false
}

func TestWallClockWindowsExpireWithoutTraffic(t *testing.T) {
	b, out := counting(streams.TumblingWindows(time.Minute).ByWallClock())
	d := testutil.NewDriver(t, build(t, b), testutil.ClockAt(ms(60_000)))
	d.PipeAt(sales, "a", 1, ms(1))
	wantResults(t, d, out, "a 60000-120000 1")
	d.Advance(time.Minute)
	if rows := storedRows(t, d, "counts", 0); rows != 0 {
		t.Errorf("the store has %d windows, want none", rows)
	}
}

func TestAWallClockSessionEndsAfterItsGap(t *testing.T) {
	b, out := streams.NewBuilder(), streams.NewTopic("visits", streams.SessionSerde(serde.String()), serde.Int64())
	b.Stream(sales).GroupByKey().SessionedBy(streams.SessionWindows(time.Second).ByWallClock()).
		Count("visits", streams.FinalResults()).To(out)
	d := testutil.NewDriver(t, build(t, b), testutil.ClockAt(ms(5000)))
	for _, at := range []int64{1, 1_000_000} {
		d.PipeAt(sales, "a", 1, ms(at))
		d.Advance(time.Second)
	}
	wantResults(t, d, out)
	d.Advance(time.Millisecond)
	wantResults(t, d, out, "a 5000-6000 2")
}

func TestWallClockWindowsHaveNoGraceOrIdleTimeout(t *testing.T) {
	hours := streams.TumblingWindows(time.Hour).ByWallClock()
	b, _ := counting(hours.WithGrace(time.Second))
	wantMistake(t, b, "remove WithGrace")
	b, _ = counting(hours, streams.FinalResults(), streams.IdleTimeout(time.Second))
	wantMistake(t, b, "IdleTimeout has no effect")
}
