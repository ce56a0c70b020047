package process_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// withTotals adds up each key's numbers, and gives each text the total so far. A negative number fails after its write.
func withTotals(b *streams.Builder, texts streams.Stream[string, string], amounts streams.Stream[string, int64]) *streams.Builder {
	totals := b.KeyValueStore[string, int64]("totals")
	texts.CoProcessValues("p", amounts, func(p *place) (processor, streams.Processor[string, int64], error) {
		store := p.KeyValue(totals)
		onText := func(_ context.Context, r text) error {
			total, _, err := store.Get(r.Key)
			return errors.Join(err, say(p, "%s %d", r.Value, total))
		}
		onNumber := func(_ context.Context, r number) error {
			total, _, err := store.Get(r.Key)
			if r.Value < 0 {
				err = errors.New("negative")
			}
			return errors.Join(err, store.Put(r.Key, total+r.Value))
		}
		return onText, onNumber, nil
	}, streams.Stores(totals)).To(out)
	return b
}

func TestTwoInputsMeetByKeyInOrderOfTime(t *testing.T) {
	for _, moved := range []string{"", "left", "right", "left right"} {
		b := streams.NewBuilder(streams.OnProcessError(streams.Skip()))
		texts, amounts := b.Stream(in), b.Stream(numbers)
		if strings.Contains(moved, "left") {
			texts = texts.SelectKey(func(key, _ string) string { return key })
		}
		if strings.Contains(moved, "right") {
			amounts = amounts.SelectKey(func(key string, _ int64) string { return key })
		}
		d := start(t, withTotals(b, texts, amounts), testutil.Partitions(3), testutil.ShuffleTasks(1))
		var want []string
		for i := range int64(12) {
			key := fmt.Sprint("k", i%4)
			d.Queue(numbers, number{Key: key, Value: 1, Time: time.UnixMilli(10*i + 1)})
			d.Queue(numbers, number{Key: key, Value: -5, Time: time.UnixMilli(10*i + 2)})
			d.Queue(in, at(10*i+3, key, key))
			want = append(want, fmt.Sprintf("%s: %s %d", key, key, i/4+1))
		}
		d.Advance(2 * time.Second)
		var got []string
		for _, r := range d.Read(out) {
			got = append(got, r.Key+": "+r.Value)
		}
		apptest.Equal(t, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	}
}

func TestTwoInputsShareTimersAndMayChangeKeys(t *testing.T) {
	b := streams.NewBuilder()
	deadlines := b.TimerStore[string]("deadlines", streams.EventTime)
	b.Stream(in).CoProcess("p", b.Stream(numbers), func(p *place) (processor, streams.Processor[string, int64], error) {
		timers := p.Timers(deadlines, func(_ context.Context, key string, _ time.Time) error {
			return p.Forward(text{Key: "unpaid", Value: key})
		})
		return func(_ context.Context, r text) error { return timers.Set(r.Key, r.Time.Add(time.Second)) },
			func(_ context.Context, r number) error { return timers.Cancel(r.Key) }, nil
	}, streams.Stores(deadlines)).To(out)
	d := start(t, b)
	d.PipeRecords(in, at(1, "a", ""), at(2, "b", ""))
	d.PipeRecords(numbers, number{Key: "a", Time: time.UnixMilli(1001)}, number{Key: "b", Time: time.UnixMilli(1003)})
	apptest.Equal(t, d.Read(out), []text{at(1002, "unpaid", "b")})
}

func TestTwoInputsMustBePartitionedAlike(t *testing.T) {
	b := streams.NewBuilder()
	_, err := withTotals(b, b.Stream(in), b.Stream(streams.NewTopic("numbers", serde.JSON[string](), serde.Int64()))).Build()
	apptest.WantError(t, err, "co-process-values p", "different key serdes")
}

func BenchmarkGrowthCoProcess(b *testing.B) {
	const records = 40_000
	for _, keys := range []int{1, 2000, 20_000} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			builder := streams.NewBuilder()
			d := start(b, withTotals(builder, builder.Stream(in), builder.Stream(numbers)), testutil.CommitEvery(1000))
			for b.Loop() {
				for i := range records / 2 {
					d.Queue(numbers, number{Key: fmt.Sprint(i % keys), Value: 1})
					d.Queue(in, text{Key: fmt.Sprint(i % keys)})
				}
				d.Commit()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*records), "ns/record")
		})
	}
}
