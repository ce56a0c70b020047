package streams_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// Each property runs random input under random store kinds, cache sizes, commit
// points and restarts, and compares the output with a plain model's.

const processorSeeds = 25

// wallStep is how far the wall clock moves before each wallEvery records.
const (
	wallStep  = 7
	wallEvery = 6
)

// processorModel gives the output for each input, and for each move of the wall clock.
type processorModel struct {
	record func(r text, ms, wall int64) []string
	tick   func(wall int64) []string
	// byKey compares the order within each key only.
	byKey bool
}

// Records with the value "0" fail after the step has handled them.
const poison = "0"

func checkProcessorProperty(
	t *testing.T, steps func(*streams.Builder, streams.Stream[string, string]) streams.Stream[string, string],
	newModel func() processorModel,
) {
	t.Helper()
	in, out := textTopic("in"), textTopic("out")
	for seed := range uint64(processorSeeds) {
		random := rand.New(rand.NewPCG(seed, 0))
		options := []streams.BuilderOption{streams.OnProcessError(streams.Skip())}
		if random.IntN(2) == 0 {
			options = append(options, streams.StepDefaults(streams.InMemory()))
		}
		b := streams.NewBuilder(options...)
		source := b.Stream(in)
		steps(b, source).To(out)
		source.Filter(func(_, value string) bool { return value == poison }).ForEach(func(string, string) { panic(poison) })
		d := drive(t, b, testutil.ClockAt(time.UnixMilli(0)),
			testutil.CommitEvery([]int{1, 3, 1000}[random.IntN(3)]), testutil.CacheBytes([]int{0, 500, 1 << 20}[random.IntN(3)]))
		model, poisoned := newModel(), seed%3 == 0
		var want []string
		var wall, latest int64
		for i := range 60 {
			if i%wallEvery == 0 {
				wall += wallStep
				if model.tick != nil {
					want = append(want, model.tick(wall)...)
				}
				d.Advance(wallStep * time.Millisecond)
			}
			ms := max(0, latest+random.Int64N(25)-16)
			r := stampedText([]string{"a", "aa", "b", "c"}[random.IntN(4)], fmt.Sprint(1+random.IntN(5)), ms)
			if poisoned && random.IntN(10) == 0 {
				r.Value = poison
			} else {
				want = append(want, model.record(r, ms, wall)...)
				latest = max(latest, ms)
			}
			d.PipeRecords(in, r)
			if random.IntN(15) == 0 {
				d.Restart()
			}
		}
		d.Commit()
		got := stampedPairs(d.Read(out))
		if model.byKey {
			for _, list := range [][]string{got, want} {
				slices.SortStableFunc(list, func(a, b string) int {
					return cmp.Compare(strings.Split(a, "=")[0], strings.Split(b, "=")[0])
				})
			}
		}
		if len(want) == 0 || !slices.Equal(got, want) {
			t.Fatalf("seed %d:\n got %v\nwant %v", seed, got, want)
		}
	}
}

func stampedLine(key string, value any, ms int64) string {
	return fmt.Sprintf("%s=%v@%d", key, value, ms)
}

// takeThrough removes the keys whose time is at most through, and describes them
// in order of time and key.
func takeThrough(times map[string]int64, through int64, describe func(key string, at int64) string) (out []string) {
	for _, key := range slices.SortedFunc(maps.Keys(times), func(a, b string) int {
		return cmp.Or(cmp.Compare(times[a], times[b]), cmp.Compare(a, b))
	}) {
		if times[key] <= through {
			out = append(out, describe(key, times[key]))
			delete(times, key)
		}
	}
	return out
}

func TestProcessorPropertyStoreAndPunctuation(t *testing.T) {
	checkProcessorProperty(t, func(b *streams.Builder, in streams.Stream[string, string]) streams.Stream[string, string] {
		counts := b.KeyValueStore[string, int64]("counts")
		return in.Process("count", func(p *textContext) (textProcessor, error) {
			p.Punctuate(10*time.Millisecond, streams.EventTime, func(context.Context, time.Time) error {
				return p.KeyValue(counts).Delete("a")
			})
			p.Punctuate(10*time.Millisecond, streams.WallClock, func(context.Context, time.Time) error {
				return p.KeyValue(counts).Delete("b")
			})
			return countingProcessor(counts)(p)
		}, streams.Stores(counts))
	}, func() processorModel {
		counts, period := map[string]int{}, int64(-1)
		return processorModel{
			record: func(r text, ms, _ int64) []string {
				counts[r.Key]++
				out := []string{stampedLine(r.Key, counts[r.Key], ms)}
				if ms/10 > period {
					period = ms / 10
					counts["a"] = 0
				}
				return out
			},
			tick: func(wall int64) []string {
				if wall/10 > (wall-wallStep)/10 {
					counts["b"] = 0
				}
				return nil
			},
		}
	})
}

// alarmFor cancels for one value in five, and otherwise sets a timer a little after now.
func alarmFor(value string, now int64) string {
	if delay, _ := strconv.ParseInt(value, 10, 64); delay != 5 {
		return fmt.Sprint(now + 3*delay)
	}
	return "cancel"
}

func TestProcessorPropertyTimers(t *testing.T) {
	ring := func(key string, at int64) string { return stampedLine(key, "ring", at) }
	for _, domain := range []streams.TimeDomain{streams.EventTime, streams.WallClock} {
		checkProcessorProperty(t, func(b *streams.Builder, in streams.Stream[string, string]) streams.Stream[string, string] {
			return alarms(b, in.ProcessValues("delay", func(p *textContext) (textProcessor, error) {
				return func(_ context.Context, r text) error {
					now := map[streams.TimeDomain]time.Time{streams.EventTime: r.Time, streams.WallClock: p.Now()}[domain]
					return p.Forward(text{Value: alarmFor(r.Value, now.UnixMilli())})
				}, nil
			}), domain, nil)
		}, func() processorModel {
			timers, clock := map[string]int64{}, int64(0)
			set := func(r text, now int64) {
				var err error
				timers[r.Key], err = strconv.ParseInt(alarmFor(r.Value, now), 10, 64)
				if err != nil {
					delete(timers, r.Key)
				}
			}
			if domain == streams.WallClock {
				return processorModel{
					record: func(r text, _, wall int64) []string { set(r, wall); return nil },
					tick:   func(wall int64) []string { return takeThrough(timers, wall, ring) },
				}
			}
			return processorModel{record: func(r text, ms, _ int64) []string {
				clock = max(clock, ms)
				out := takeThrough(timers, clock-1, ring)
				set(r, ms)
				return append(out, takeThrough(timers, clock-1, ring)...)
			}}
		})
	}
}

func TestProcessorPropertyTTL(t *testing.T) {
	const span = 10
	for _, domain := range []streams.TimeDomain{streams.EventTime, streams.WallClock} {
		checkProcessorProperty(t, func(_ *streams.Builder, in streams.Stream[string, string]) streams.Stream[string, string] {
			return in.GroupByKey().Reduce("rows", func(acc, value string) string { return acc + value },
				streams.TTL(span*time.Millisecond, domain), streams.EmitEveryUpdate()).ToStream()
		}, func() processorModel {
			rows, dated, written, clock := map[string]string{}, map[string]int64{}, map[string]int64{}, int64(0)
			expire := func(now int64) []string {
				return takeThrough(written, now-span, func(key string, at int64) string {
					at += span
					if domain == streams.WallClock {
						at = dated[key]
					}
					rows[key] = ""
					dated[key] = 0
					return stampedLine(key, "null", at)
				})
			}
			write := func(r text, ms int64) string {
				rows[r.Key] += r.Value
				dated[r.Key] = max(dated[r.Key], ms)
				return stampedLine(r.Key, rows[r.Key], dated[r.Key])
			}
			if domain == streams.WallClock {
				return processorModel{tick: expire, record: func(r text, ms, wall int64) []string {
					written[r.Key] = wall
					return []string{write(r, ms)}
				}}
			}
			return processorModel{record: func(r text, ms, _ int64) []string {
				clock = max(clock, ms)
				out := append(expire(clock), write(r, ms))
				written[r.Key] = dated[r.Key]
				return append(out, expire(clock)...)
			}}
		})
	}
}

func TestProcessorPropertyCoalescedTTLLeavesTheSameTable(t *testing.T) {
	for seed := range uint64(processorSeeds) {
		var tables []map[string]int64
		for _, commitEvery := range []int{1, 7} {
			in, out, b, random := textTopic("in"), countTopic("out"), streams.NewBuilder(), rand.New(rand.NewPCG(seed, 1))
			b.Stream(in).GroupByKey().Count("counts", streams.TTL(10*time.Millisecond, streams.EventTime)).ToStream().To(out)
			d := drive(t, b, testutil.CommitEvery(commitEvery))
			for i := range int64(40) {
				d.PipeRecords(in, stampedText(fmt.Sprint(random.IntN(8)), "", i+random.Int64N(15)))
			}
			d.Commit()
			table := map[string]int64{}
			for _, r := range d.Read(out) {
				table[r.Key] = r.Value
				if r.NullValue {
					delete(table, r.Key)
				}
			}
			equal(t, table, d.Contents[string, int64]("counts"))
			tables = append(tables, table)
		}
		equal(t, tables[0], tables[1])
	}
}

func TestProcessorPropertyDeduplicate(t *testing.T) {
	const span = 9
	checkProcessorProperty(t, func(_ *streams.Builder, in streams.Stream[string, string]) streams.Stream[string, string] {
		split := in.Deduplicate("ids", span*time.Millisecond, valueAsID)
		return split.Unique.Merge(split.Duplicates.MapValues(func(string) string { return "twin" }),
			split.TooOld.MapValues(func(string) string { return "old" }))
	}, func() processorModel {
		passed, clock := map[[2]string][]int64{}, int64(0)
		return processorModel{record: func(r text, ms, _ int64) []string {
			event := [2]string{r.Key, r.Value}
			clock = max(clock, ms)
			switch {
			case ms < clock-span:
				r.Value = "old"
			case slices.ContainsFunc(passed[event], func(at int64) bool { return max(at-ms, ms-at) <= span }):
				r.Value = "twin"
			default:
				passed[event] = append(passed[event], ms)
			}
			return []string{stampedLine(r.Key, r.Value, ms)}
		}}
	})
}

func TestProcessorPropertyAsync(t *testing.T) {
	checkProcessorProperty(t, func(_ *streams.Builder, in streams.Stream[string, string]) streams.Stream[string, string] {
		first := in.FlatMapValues(func(value string) []string { return []string{value, value + "'"} }).
			MapValuesAsync("first", func(_ context.Context, _, value string) (string, error) {
				if value == "3" {
					return "", errors.New("unlucky")
				}
				return value + "!", nil
			}, streams.Concurrency(2), streams.MaxPending(3))
		return first.MapValuesAsync("second", func(_ context.Context, _, value string) (string, error) { return value + "?", nil })
	}, func() processorModel {
		return processorModel{byKey: true, record: func(r text, ms, _ int64) (out []string) {
			if r.Value != "3" {
				out = append(out, stampedLine(r.Key, r.Value+"!?", ms))
			}
			return append(out, stampedLine(r.Key, r.Value+"'!?", ms))
		}}
	})
}
