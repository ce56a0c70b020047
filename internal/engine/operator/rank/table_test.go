package rank_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func TestTheNextBestTakesThePlaceOfARowThatFalls(t *testing.T) {
	b := streams.NewBuilder()
	b.Table("rows", input).TopN("top", 2, oneGroup, itself).ToStream().To(lists)
	d := testutil.NewDriver(t, build(t, b))
	for _, step := range []struct {
		change record
		want   string
	}{
		{record{Key: "c", Value: 5}, "[{c 5}]"},
		{record{Key: "b", Value: 5}, "[{b 5} {c 5}]"},
		{record{Key: "d", Value: 5}, "[{b 5} {c 5}]"},
		{record{Key: "", Value: 9}, "[{ 9} {b 5}]"},
		{record{Key: "", Value: -1}, "[{b 5} {c 5}]"},
		{record{Key: "b", NullValue: true}, "[{c 5} {d 5}]"},
		{record{Key: "d", Value: 4}, "[{c 5} {d 4}]"},
		{record{Key: "c", NullValue: true}, "[{d 4} { -1}]"},
		{record{Key: "d", NullValue: true}, "[{ -1}]"},
	} {
		d.PipeRecords(input, step.change)
		want(t, fmt.Sprint(d.Read(lists)[0].Value), step.want)
	}
	d.PipeRecords(input, record{NullValue: true})
	want(t, d.Read(lists)[0].NullValue, true)
	want(t, liveRows(d, "top-index"), 0)
}

func liveRows(d *testutil.Driver, store string) int {
	rows := map[string]bool{}
	for _, r := range logged(d, store) {
		rows[r.Key] = true
		if r.NullValue {
			delete(rows, r.Key)
		}
	}
	return len(rows)
}

func TestATableRanksAsASortDoes(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		n, keys, rows := 1+random.IntN(4), 3+random.IntN(80), map[string]int64{}
		b := streams.NewBuilder()
		b.Table("rows", input).TopN("top", n, byParity, tens)
		d := randomDriver(t, b, random)
		for range 25 {
			for range random.IntN(20) {
				d.Queue(input, randomChange(random, keys, rows))
			}
			d.Commit()
			if random.IntN(10) == 0 {
				d.Restart()
			}
			want(t, d.Contents[string, []ranked]("top"), sortRows(rows, n, byParity))
		}
	}
}

// With so many groups and no room in the cache, the task keeps forgetting which ranges of the index are empty.
func TestRankingsNeedNoMemory(t *testing.T) {
	random, rows := rand.New(rand.NewPCG(1, 0)), map[string]int64{}
	byPrefix := func(key string, _ int64) string { return key[:len(key)-1] }
	b := streams.NewBuilder()
	b.Table("rows", input).TopN("top", 1, byPrefix, tens)
	d := testutil.NewDriver(t, build(t, b), testutil.CommitEvery(500), testutil.CacheBytes(0))
	for range 12_000 {
		d.Queue(input, randomChange(random, 4000, rows))
	}
	d.Commit()
	want(t, d.Contents[string, []ranked]("top"), sortRows(rows, 1, byPrefix))
}

// A list that fails downstream is undone after the index has been searched, and after that search has learnt where no rows are.
func TestAChangeThatFailsLeavesNoTrace(t *testing.T) {
	for seed := range uint64(10) {
		random, rows, refusing := rand.New(rand.NewPCG(seed, 0)), map[string]int64{}, false
		b := streams.NewBuilder(streams.OnProcessError(streams.Skip()))
		b.Table("rows", input).TopN("top", 2, oneGroup, tens, streams.EmitEveryUpdate()).ToStream().Peek(func(string, []ranked) {
			if refusing {
				panic("refused")
			}
		})
		d := testutil.NewDriver(t, build(t, b))
		for key := range 8 {
			rows[fmt.Sprint("k", key)] = 0
			d.Pipe(input, fmt.Sprint("k", key), 0)
		}
		refused := int64(0)
		for range 100 {
			key, value := fmt.Sprint("k", random.IntN(8)), random.Int64N(100)
			refusing = random.IntN(3) == 0
			if refusing {
				refused++
			} else {
				rows[key] = value
			}
			d.Pipe(input, key, value)
			want(t, d.Contents[string, []ranked]("top"), sortRows(rows, 2, oneGroup))
		}
		want(t, d.Dropped("process error"), refused)
	}
}

func TestScoresOfEveryKindAreInTheirOwnOrder(t *testing.T) {
	floats := []float64{math.Inf(1), 2.5, math.Copysign(0, -1), 0, -1e-9, math.Inf(-1), math.NaN()}
	texts := []string{"b", "ab", "a\x01", "a\x00b", "a\x00", "a", ""}
	b := streams.NewBuilder()
	rows := b.Table("rows", input)
	rows.TopN("floats", 1, oneGroup, func(i int64) float64 { return floats[i] })
	rows.TopN("texts", 1, oneGroup, func(i int64) string { return texts[i] })
	d := testutil.NewDriver(t, build(t, b))
	for i := range int64(len(floats)) {
		d.Pipe(input, fmt.Sprint(i), i)
	}
	for i := range int64(len(floats)) {
		for _, store := range []string{"floats", "texts"} {
			want(t, d.Contents[string, []ranked](store)["all"], []ranked{{Key: fmt.Sprint(i), Value: i}})
		}
		d.PipeRecords(input, record{Key: fmt.Sprint(i), NullValue: true})
	}
}

func TestQueriesFindAListByItsGroup(t *testing.T) {
	b := streams.NewBuilder()
	b.Table("rows", input).TopN("top", 1, byParity, itself)
	d := testutil.NewDriver(t, build(t, b), testutil.Partitions(5))
	for value := range int64(6) {
		d.Pipe(input, fmt.Sprint("k", value), value)
	}
	store, err := d.Stores().KeyValue[string, []ranked]("top")
	must(t, err)
	for group, best := range map[string]ranked{"0": {Key: "k4", Value: 4}, "1": {Key: "k5", Value: 5}} {
		list, _, err := store.Get(t.Context(), group)
		must(t, err)
		want(t, list, []ranked{best})
	}
}

func TestEachWindowRanksAsASortDoes(t *testing.T) {
	windows := streams.HoppingWindows(40*time.Millisecond, 20*time.Millisecond).WithGrace(10 * time.Millisecond)
	out := streams.NewTopic("lists", streams.WindowedSerde(serde.String(), windows), serde.JSON[[]ranked]())
	final := []streams.StepOption{streams.FinalResults(), streams.IdleTimeout(time.Second)}
	for name, options := range map[string]struct{ sums, top []streams.StepOption }{
		"updates": {}, "final rows": {sums: final}, "final lists": {top: final},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(4) {
				random, sums := rand.New(rand.NewPCG(seed, 0)), map[int]map[string]int64{}
				b := streams.NewBuilder()
				b.Stream(input).GroupByKey().WindowedBy(windows).Reduce("sums", plus, options.sums...).
					TopN("top", 2, byParity, tens, options.top...).To(out)
				d := randomDriver(t, b, random)
				for i := range 300 {
					key, value, at := fmt.Sprint("k", random.IntN(9)), random.Int64N(60)-30, 100+i-random.IntN(10)
					d.Queue(input, record{Key: key, Value: value, Time: ms(at)})
					for _, start := range []int{at - at%20, at - at%20 - 20} {
						if sums[start] == nil {
							sums[start] = map[string]int64{}
						}
						sums[start][key] += value
					}
					if i%100 == 50 {
						d.Commit()
						d.Restart()
					}
				}
				settle(d)
				wanted, got := map[string][]ranked{}, map[string][]ranked{}
				for start, rows := range sums {
					for group, list := range sortRows(rows, 2, byParity) {
						wanted[fmt.Sprint(group, " ", ms(start).UnixMilli())] = list
					}
				}
				results := d.Read(out)
				for _, r := range results {
					key := fmt.Sprint(r.Key.Key, " ", r.Key.Start.UnixMilli())
					got[key] = r.Value
					if r.NullValue {
						delete(got, key)
					}
				}
				want(t, got, wanted)
				if name != "updates" {
					want(t, len(results), len(wanted))
				}
			}
		})
	}
}

func TestAnIndexExpiresWithItsWindow(t *testing.T) {
	b := streams.NewBuilder()
	b.Stream(input).GroupByKey().WindowedBy(streams.TumblingWindows(time.Second)).Count("counts").TopN("top", 1, oneGroup, itself)
	d := testutil.NewDriver(t, build(t, b))
	for i := range 500 {
		d.PipeAt(input, fmt.Sprint("k", i%5), 1, ms(200*i))
	}
	settle(d)
	// The last window has five keys, each with a row by key and one by rank.
	want(t, liveRows(d, "top-index"), 10)
}

func TestFinalRowsNeedNoIndex(t *testing.T) {
	for options, indexed := range map[*[]streams.StepOption]bool{{}: true, {streams.FinalResults()}: false} {
		b := streams.NewBuilder()
		b.Stream(input).GroupByKey().WindowedBy(streams.TumblingWindows(time.Second)).
			Count("counts", *options...).TopN("top", 1, oneGroup, itself)
		want(t, strings.Contains(build(t, b).Describe(), "top-index"), indexed)
	}
}

func TestMistakes(t *testing.T) {
	type unknown struct{ N int64 }
	for text, describe := range map[string]func(*streams.Builder){
		"n is 0: use 1 to 10000": func(b *streams.Builder) { b.Table("rows", input).TopN("top", 0, oneGroup, itself) },
		"n is 10001":             func(b *streams.Builder) { b.Stream(input).GroupByKey().TopN("top", 10_001, itself) },
		"table-top-n top: a function is nil": func(b *streams.Builder) {
			b.Table("rows", input).TopN("top", 1, oneGroup, (func(int64) int64)(nil))
		},
		"a function is nil": func(b *streams.Builder) {
			b.Table("rows", input).TopN("top", 1, (func(string, int64) string)(nil), itself)
		},
		"TTL has no effect": func(b *streams.Builder) {
			b.Table("rows", input).TopN("top", 1, oneGroup, itself, streams.TTL(time.Hour, streams.EventTime))
		},
		"no serde for its ranked values": func(b *streams.Builder) {
			b.Stream(input).MapValues(func(n int64) unknown { return unknown{n} }).GroupByKey().
				TopN("top", 1, func(u unknown) int64 { return u.N })
		},
		"no two keys share one": func(b *streams.Builder) {
			b.Stream(input).GroupByKey().SessionedBy(streams.SessionWindows(time.Hour)).Count("counts").TopN("top", 1, oneGroup, itself)
		},
	} {
		b := streams.NewBuilder()
		describe(b)
		if _, err := b.Build(); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want a mistake with %q", err, text)
		}
	}
}
