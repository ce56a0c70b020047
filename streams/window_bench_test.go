package streams_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// BenchmarkWindows sums 1,000 keys, a record every millisecond, with a commit every
// 10,000. It times the task and the driver's loop, and not the making of the input.
func BenchmarkWindows(b *testing.B) {
	type grouped = streams.GroupedStream[string, int64]
	type table = streams.WindowedTable[string, int64]
	sum := func(acc, value int64) int64 { return acc + value }
	minutes := streams.TumblingWindows(time.Minute)
	for _, c := range []struct {
		name   string
		define func(grouped) table
	}{
		{"tumbling", func(g grouped) table { return g.WindowedBy(minutes).Reduce("sums", sum) }},
		{"tumbling-final", func(g grouped) table { return g.WindowedBy(minutes).Reduce("sums", sum, streams.FinalResults()) }},
		{"sliding", func(g grouped) table { return g.WindowedBy(streams.SlidingWindows(5*time.Second)).Reduce("sums", sum) }},
		{"session", func(g grouped) table { return g.SessionedBy(streams.SessionWindows(time.Minute)).Reduce("sums", sum) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			in, builder := countTopic("in"), streams.NewBuilder()
			c.define(builder.Stream(in).GroupByKey()).To(streams.NewTopic("out", streams.SessionSerde(serde.String()), serde.Int64()))
			d := drive(b, builder, testutil.CommitEvery(10_000))
			records := make([]streams.Record[string, int64], 1_000_000)
			b.ReportAllocs()
			b.ResetTimer()
			for done := 0; done < b.N; done += len(records) {
				b.StopTimer()
				records = records[:min(len(records), b.N-done)]
				for i := range records {
					records[i] = streams.Record[string, int64]{
						Key: "key-" + strconv.Itoa(i%1000), Value: 1, Time: time.UnixMilli(int64(done + i)),
					}
				}
				d.Queue(in, records...)
				b.StartTimer()
				d.Commit()
			}
		})
	}
}
