package streams_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// BenchmarkProcessors runs steps in the driver over 1000 keys, with a commit every
// 10,000 records. An operation is one record.
func BenchmarkProcessors(b *testing.B) {
	type stream = streams.Stream[string, string]
	for _, c := range []struct {
		name string
		add  func(*streams.Builder, stream)
	}{
		{"count", func(_ *streams.Builder, in stream) { in.GroupByKey().Count("counts") }},
		{"count-with-ttl", func(_ *streams.Builder, in stream) {
			in.GroupByKey().Count("counts", streams.TTL(time.Minute, streams.EventTime))
		}},
		{"count-in-a-processor", func(b *streams.Builder, in stream) {
			counts := b.KeyValueStore[string, int64]("counts")
			in.Process("count", countingProcessor(counts), streams.Stores(counts))
		}},
		{"timers", func(b *streams.Builder, in stream) { alarms(b, in, streams.EventTime, nil) }},
		{"deduplicate", func(_ *streams.Builder, in stream) { in.Deduplicate("ids", time.Minute, valueAsID) }},
		{"async", func(_ *streams.Builder, in stream) { in.MapValuesAsync("calls", newSlowService().call) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			in, builder := textTopic("in"), streams.NewBuilder()
			c.add(builder, builder.Stream(in))
			d := drive(b, builder, testutil.CommitEvery(10_000))
			b.ReportAllocs()
			b.ResetTimer()
			for i := range int64(b.N) {
				d.Queue(in, stampedText(fmt.Sprint(i%1000), fmt.Sprint(i+5000), i))
				if i%10_000 == 9999 {
					d.Commit()
				}
			}
			d.Commit()
		})
	}
}
