package join_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// firstRow returns what an order is joined with, given its key's rows in order of time.
func firstRow(order text, rows []text, wait time.Duration) string {
	next, _ := slices.BinarySearchFunc(rows, order.Time, func(row text, t time.Time) int { return row.Time.Compare(t) })
	switch {
	case next > 0:
		return rows[next-1].Value
	case len(rows) > 0 && rows[0].Time.Sub(order.Time) <= wait:
		return rows[0].Value
	}
	return "none"
}

// The keys are long, so more of them wait than the queue of due keys holds in memory.
func TestAWaitingJoinMatchesAModel(t *testing.T) {
	const records, wait = 2500, 800 * time.Millisecond
	for seed, budget := range []int{0, 4 << 10, 1 << 20} {
		random := rand.New(rand.NewPCG(uint64(seed), 2))
		b := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter("dead")))
		all := b.Stream(orders)
		table := all.Filter(func(_, value string) bool { return value[0] == 'r' }).ToTable("rows", streams.Versioned(time.Second))
		all.Filter(func(_, value string) bool { return value[0] == 'l' }).
			TryLeftJoinTable("j", table, pair, streams.JoinWait(wait)).To(joined)
		failLast(all)
		d := start(t, b, testutil.Partitions(1), testutil.CacheBytes(budget), testutil.CommitEvery(20+random.IntN(200)))
		var sent []text
		rows := map[string][]text{}
		for now := 1; now <= records; now++ {
			key := fmt.Sprint(strings.Repeat("k", 400), now/2+random.IntN(300))
			r := at(now, key, fmt.Sprintf("%c%d", "llr"[random.IntN(3)], now))
			switch {
			case random.IntN(40) == 0:
				r.Value += "bad"
			case isLeft(r):
				sent = append(sent, r)
			default:
				rows[key] = append(rows[key], r)
			}
			d.Queue(orders, r)
			if random.IntN(records) < 2 {
				d.Restart()
			}
		}
		d.PipeRecords(orders, at(10*records, "end", "l"), at(10*records, "end", "r"))
		d.Commit()
		want := []string{"l+r"}
		for _, order := range sent {
			want = append(want, order.Value+"+"+firstRow(order, rows[order.Key], wait))
		}
		var got []string
		for _, r := range d.Read(joined) {
			got = append(got, r.Value)
		}
		slices.Sort(got)
		slices.Sort(want)
		wantSame(t, fmt.Sprint("results of seed ", seed), got, want)
	}
}
