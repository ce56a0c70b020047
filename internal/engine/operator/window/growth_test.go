package window_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// load is what a benchmark varies. A window has so many records, and the store keeps so many windows.
type load struct {
	name                  string
	keys, window, windows int
}

// benchmarkGrowth reports the cost of a record as each part of the load grows tenfold. A window lasts a day.
// With ten times the keys it has ten times the records, so that each row is still made, forwarded and expired for as many.
func benchmarkGrowth(b *testing.B, describe func(builder *streams.Builder, retention streams.StepOption)) {
	const records, day = 40_000, 24 * time.Hour
	start := instant("2020-01-01T00:00Z")
	for _, l := range []load{
		{"base", 100, 2000, 2}, {"keys-x10", 1000, 20_000, 2}, {"window-x10", 100, 20_000, 2},
		{"state-x10", 100, 2000, 20}, {"hot-key", 1, 2000, 2},
	} {
		b.Run(l.name, func(b *testing.B) {
			builder := streams.NewBuilder()
			describe(builder, streams.WindowRetention(time.Duration(l.windows)*day))
			d := testutil.NewDriver(b, build(b, builder), testutil.CommitEvery(2000))
			batch, sent := make([]sale, l.window), 0
			for b.Loop() {
				for range records / l.window {
					for i := range batch {
						at := start.Add(time.Duration(sent) * (day / time.Duration(l.window)))
						batch[i] = sale{Key: fmt.Sprint(sent % l.keys), Value: 1, Time: at}
						sent++
					}
					d.PipeRecords(sales, batch...)
					d.Advance(day)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(sent), "ns/record")
		})
	}
}

func utcDays() streams.Windows { return streams.TumblingWindows(24 * time.Hour) }

func BenchmarkGrowthCalendarWindows(b *testing.B) {
	days := streams.CalendarWindows(streams.Days, zone(b, "Europe/London"))
	benchmarkGrowth(b, func(builder *streams.Builder, retention streams.StepOption) {
		summing(builder, days, streams.FinalResults(), retention)
	})
}

func BenchmarkGrowthWallClockWindows(b *testing.B) {
	benchmarkGrowth(b, func(builder *streams.Builder, retention streams.StepOption) {
		summing(builder, utcDays().ByWallClock(), streams.FinalResults(), retention)
	})
}

func BenchmarkGrowthRegroupedWindows(b *testing.B) {
	benchmarkGrowth(b, func(builder *streams.Builder, retention streams.StepOption) {
		summing(builder, utcDays(), streams.EmitEveryUpdate(), retention).
			GroupBy(byInitial).Reduce("totals", plus, minus, streams.FinalResults())
	})
}

func BenchmarkGrowthEarlyResults(b *testing.B) {
	benchmarkGrowth(b, func(builder *streams.Builder, retention streams.StepOption) {
		streams.EarlyResults(summing(builder, utcDays(), streams.FinalResults(), retention), time.Second)
	})
}

func BenchmarkGrowthCombinedWindows(b *testing.B) {
	benchmarkGrowth(b, func(builder *streams.Builder, retention streams.StepOption) {
		builder.Stream(sales).GroupBy(func(key string, _ int64) string { return key }).
			WindowedBy(utcDays()).Count("n", streams.Combine(), streams.FinalResults(), retention)
	})
}
