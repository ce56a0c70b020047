package distinct_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/sketch"
	"github.com/millrace/millrace/testutil"
)

// counter counts with no windows if size is zero.
type counter func(g streams.GroupedStream[string, string], size time.Duration)

func BenchmarkGrowthCountDistinct(b *testing.B) {
	benchmarkGrowth(b, func(g streams.GroupedStream[string, string], size time.Duration) {
		if size == 0 {
			g.CountDistinct("users", byValue)
			return
		}
		g.WindowedBy(streams.TumblingWindows(size)).CountDistinct("users", byValue, streams.FinalResults())
	})
}

func BenchmarkGrowthDistinctSketch(b *testing.B) {
	add := func(_, user string, users sketch.Distinct) sketch.Distinct { return users.Add(user) }
	stored := streams.ValueSerde(sketch.DistinctSerde())
	benchmarkGrowth(b, func(g streams.GroupedStream[string, string], size time.Duration) {
		if size == 0 {
			g.Aggregate("users", sketch.NewDistinct, add, stored)
			return
		}
		g.WindowedBy(streams.TumblingWindows(size)).Aggregate("users", sketch.NewDistinct, add, stored, streams.FinalResults())
	})
}

// benchmarkGrowth sends ten times the records at the larger scale, a millisecond apart, and each id twice.
func benchmarkGrowth(b *testing.B, count counter) {
	for _, scale := range []int{1, 10} {
		for _, load := range []struct {
			name string
			keys int
			size time.Duration
		}{{"keys", 500 * scale, 0}, {"state", 100, 0}, {"window", 10, time.Duration(scale) * time.Second}, {"hot key", 1, 0}} {
			b.Run(fmt.Sprintf("%s/%dx", load.name, scale), func(b *testing.B) {
				records := make([]record, 10_000*scale)
				for i := range records {
					records[i] = record{Key: strconv.Itoa(i / 2 % load.keys), Value: strconv.Itoa(i / 2 * 7919 % 100_003), Time: ms(i)}
				}
				builder := streams.NewBuilder()
				count(builder.Stream(visits).GroupByKey(), load.size)
				topology := build(b, builder)
				for b.Loop() {
					d := testutil.NewDriver(b, topology, testutil.CommitEvery(1000))
					d.PipeRecords(visits, records...)
					d.Commit()
					d.Close()
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(records)), "ns/record")
			})
		}
	}
}
