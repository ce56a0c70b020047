package rank_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// sortValues is the batch computation. The bytes of numbers that are not negative are in their order.
func sortValues(values []int64, n int) []int64 {
	sorted := slices.SortedFunc(slices.Values(values), func(a, b int64) int {
		return cmp.Or(cmp.Compare(tens(b), tens(a)), cmp.Compare(a, b))
	})
	return sorted[:min(n, len(sorted))]
}

func TestAStreamRanksAsASortDoesInAnyOrder(t *testing.T) {
	for seed := range uint64(10) {
		random, groups := rand.New(rand.NewPCG(seed, 0)), map[string][]int64{}
		n := 1 + random.IntN(12)
		b := streams.NewBuilder()
		grouped := b.Stream(input).GroupBy(byParity)
		grouped.TopN("top", n, tens)
		grouped.TopN("combined", n, tens, streams.Combine())
		d := randomDriver(t, b, random)
		for i := range 100 {
			value := random.Int64N(50)
			groups[byParity("", value)] = append(groups[byParity("", value)], value)
			d.Queue(input, record{Key: fmt.Sprint(i), Value: value})
			if i == 50 {
				d.Commit()
				d.Restart()
			}
		}
		d.Commit()
		for group, values := range groups {
			groups[group] = sortValues(values, n)
		}
		want(t, d.Contents[string, []int64]("top"), groups)
		want(t, d.Contents[string, []int64]("combined"), groups)
	}
}

func TestEveryKindOfWindowRanksItsOwnRecords(t *testing.T) {
	const size, grace = 10 * time.Millisecond, 20 * time.Millisecond
	type grouped = streams.GroupedStream[string, int64]
	final := []streams.StepOption{streams.FinalResults(), streams.IdleTimeout(time.Second)}
	windowed := func(windows streams.Windows) func(grouped) streams.WindowedTable[string, []int64] {
		return func(g grouped) streams.WindowedTable[string, []int64] {
			return g.WindowedBy(windows.WithGrace(grace)).TopN("top", 3, tens, final...)
		}
	}
	for name, kind := range map[string]struct {
		rank        func(grouped) streams.WindowedTable[string, []int64]
		includesEnd bool
	}{
		"hopping": {rank: windowed(streams.HoppingWindows(size, size/2))},
		"sliding": {rank: windowed(streams.SlidingWindows(size)), includesEnd: true},
		"sessions": {includesEnd: true, rank: func(g grouped) streams.WindowedTable[string, []int64] {
			return g.SessionedBy(streams.SessionWindows(size/5).WithGrace(grace)).TopN("top", 3, tens, final...)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 0))
			var sent []record
			for i := range 200 {
				sent = append(sent, record{Key: "k", Value: random.Int64N(50), Time: ms(i + random.IntN(15))})
			}
			b, got := streams.NewBuilder(), map[streams.Windowed[string]][]int64{}
			streams.AsTable(kind.rank(b.Stream(input).GroupByKey())).ToStream().
				ForEach(func(w streams.Windowed[string], list []int64) { got[w] = list })
			d := testutil.NewDriver(t, build(t, b))
			d.PipeRecords(input, sent...)
			settle(d)
			if len(got) < 10 {
				t.Fatalf("only %d windows have closed", len(got))
			}
			for w, list := range got {
				var values []int64
				for _, r := range sent {
					if !r.Time.Before(w.Start) && (r.Time.Before(w.End) || kind.includesEnd && r.Time.Equal(w.End)) {
						values = append(values, r.Value)
					}
				}
				want(t, list, sortValues(values, 3))
			}
		})
	}
}

func TestAValueWhoseScoreFailsIsSkippedAlone(t *testing.T) {
	b := streams.NewBuilder(streams.OnProcessError(streams.Skip()))
	b.Stream(input).GroupByKey().TopN("top", 3, func(value int64) int64 { return 100 / value })
	d := testutil.NewDriver(t, build(t, b), testutil.CommitEvery(10))
	for _, value := range []int64{0, 5, 2, 0, 10} {
		d.Pipe(input, "k", value)
	}
	d.Commit()
	want(t, d.Contents[string, []int64]("top"), map[string][]int64{"k": {2, 5, 10}})
	want(t, d.Dropped("process error"), 2)
}
