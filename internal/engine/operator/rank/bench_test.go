package rank_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// growth is a workload whose cost a record should not depend on its scale, which is 1 or 10.
type growth struct {
	describe func(in streams.Stream[string, int64], scale int)
	// next gives the key and the value of the ith of the scale's records, which are a millisecond apart.
	next func(i, scale int) (key, value int)
}

const recordsAtScaleOne = 5000

func (g growth) run(b *testing.B) {
	for _, scale := range []int{1, 10} {
		b.Run(fmt.Sprint(scale, "x"), func(b *testing.B) {
			records := make([]record, scale*recordsAtScaleOne)
			for i := range records {
				key, value := g.next(i, scale)
				records[i] = record{Key: strconv.Itoa(key), Value: int64(value), Time: ms(i)}
			}
			builder := streams.NewBuilder()
			g.describe(builder.Stream(input), scale)
			topology := build(b, builder)
			for b.Loop() {
				d := testutil.NewDriver(b, topology, testutil.CommitEvery(1000))
				d.PipeRecords(input, records...)
				d.Commit()
				d.Close()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(records)), "ns/record")
		})
	}
}

// scattered is a value in no order.
func scattered(i int) int { return i * 7919 % 100_003 }

func manyKeys(i, scale int) (key, value int) { return i % (500 * scale), scattered(i) }

func fewKeys(i, _ int) (key, value int) { return i % 100, scattered(i) }

func oneKey(i, _ int) (key, value int) { return 0, scattered(i) }

func seconds(scale int) streams.Windows {
	return streams.TumblingWindows(time.Duration(scale) * time.Second)
}

func BenchmarkGrowthTopNOfStream(b *testing.B) {
	plain := func(in streams.Stream[string, int64], _ int) { in.GroupByKey().TopN("top", 10, itself) }
	windowed := func(in streams.Stream[string, int64], scale int) {
		in.GroupByKey().WindowedBy(seconds(scale)).TopN("top", 10, itself, streams.FinalResults())
	}
	b.Run("keys", growth{plain, manyKeys}.run)
	b.Run("window", growth{windowed, oneKey}.run)
	b.Run("hot key", growth{plain, oneKey}.run)
}

func BenchmarkGrowthTopNOfTable(b *testing.B) {
	// Every update reaches the index, so that the cache upstream hides nothing.
	every := streams.EmitEveryUpdate()
	oneList := func(in streams.Stream[string, int64], _ int) {
		in.ToTable("rows", every).TopN("top", 10, oneGroup, itself)
	}
	manyLists := func(in streams.Stream[string, int64], _ int) {
		in.ToTable("rows", every).TopN("top", 1, func(key string, _ int64) string { return key[:len(key)-1] }, itself)
	}
	windowed := func(in streams.Stream[string, int64], scale int) {
		in.GroupByKey().WindowedBy(seconds(scale)).Reduce("sums", plus, every).TopN("top", 10, oneGroup, itself)
	}
	b.Run("keys", growth{manyLists, manyKeys}.run)
	b.Run("state", growth{oneList, manyKeys}.run)
	b.Run("window", growth{windowed, fewKeys}.run)
	b.Run("hot key", growth{oneList, oneKey}.run)
	// Each record sends the leader to the bottom, and leaves a tombstone ahead of all the other rows.
	b.Run("falling leader", growth{oneList, func(i, scale int) (key, value int) { return i % (500 * scale), -i }}.run)
	// Twenty rows rise, and then fall back through their own tombstones.
	b.Run("rise and fall", growth{oneList, func(i, scale int) (key, value int) { return i % 20, min(i, scale*recordsAtScaleOne-i) }}.run)
}
