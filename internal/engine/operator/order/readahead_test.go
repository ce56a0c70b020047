package order_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/ordertest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// The held rows are at times fewer than are read ahead, and at times many more. Failures undo
// both a row's arrival and its release, and a small cache drops what was read ahead.
func TestRowsThatAreReadAheadLeaveOnceAndInOrder(t *testing.T) {
	const grace = 30
	for seed := range uint64(12) {
		rng := rand.New(rand.NewPCG(seed, 0))
		sizes := []int{1, 3000, 20_000, 100_000}[:1+seed%4]
		var sent, want []ordertest.Record
		for i := range 150 {
			key := []string{"skipped", "rejected", "a", "a", "a", "a", "a", "a"}[rng.IntN(8)]
			r := ordertest.At(key, fmt.Sprint(i, strings.Repeat(" ", sizes[rng.IntN(len(sizes))])), int64(1+i+i/50*100+rng.IntN(grace)))
			sent = append(sent, r)
			if key == "a" {
				want = append(want, r)
			}
		}
		slices.SortStableFunc(want, func(a, b ordertest.Record) int { return a.Time.Compare(b.Time) })
		failing := func(key string) func(context.Context, ordertest.Record) (bool, error) {
			return func(_ context.Context, r ordertest.Record) (bool, error) {
				switch {
				case r.Key == key:
					return false, errors.New("refused")
				case rng.IntN(40) == 0:
					return false, serde.Retryable(errors.New("busy"))
				}
				return true, nil
			}
		}
		d := ordertest.Start(t, streams.NewBuilder(streams.OnProcessError(streams.Skip())), func(in stream) {
			in.InOrder("sorted", grace*ms).Records.FilterRecords(failing("skipped")).To(output)
			in.FilterRecords(failing("rejected")) // It runs after the sort has taken the record.
		}, testutil.CommitEvery(1+rng.IntN(40)), testutil.CacheBytes([]int{0, 30_000, 1 << 20}[seed%3]))
		d.PipeRecords(input, append(sent, ordertest.At("a", "end", 10_000))...)
		for range 100 {
			d.Advance(time.Minute) // For the retries.
		}
		d.Commit()
		same := func(a, b ordertest.Record) bool { return a.Value == b.Value && a.Time.Equal(b.Time) }
		if got := d.Read(output); !slices.EqualFunc(got, want, same) {
			t.Errorf("seed %d: got %d records, which are not the %d in order", seed, len(got), len(want))
		}
	}
}
