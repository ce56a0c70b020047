package streams_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/streams"
)

func countByMinute(in streams.Stream[string, string], name string, options ...streams.StepOption) streams.Stream[string, string] {
	return in.GroupByKey().WindowedBy(streams.TumblingWindows(time.Minute)).Count(name, options...).
		Map(func(w streams.Windowed[string], count int64) (string, string) {
			return fmt.Sprint(w.Key, "@", w.Start.Unix()), fmt.Sprint(count)
		})
}

func TestAJoinAndACountOfOneNameKeepTheirOwnClocks(t *testing.T) {
	for _, restart := range []bool{false, true} {
		b := streams.NewBuilder()
		joined := b.Stream(joinLeft).Join("x", b.Stream(joinRight), streams.JoinWithin(5*time.Second), joinBoth)
		countByMinute(joined, "x").To(joinOut)
		d := drive(t, b)
		d.PipeRecords(joinLeft, joinRecord("a", "l", 59_000), joinRecord("z", "l", 61_000))
		if restart {
			d.Restart()
		}
		d.PipeRecords(joinRight, joinRecord("a", "r", 59_500))
		wantRead(t, d, joinOut, "a@0=1")
		equal(t, d.Dropped("late"), 0)

		// By the join's clock, a query would take the window for expired.
		counts, err := d.Stores().Window[string, int64]("x")
		equal(t, err, nil)
		count, _, err := counts.Get(t.Context(), "a", time.UnixMilli(0))
		equal(t, err, nil)
		equal(t, count, 1)
	}
}

// namedStep adds a step that commits numbers under a name, and returns its results.
type namedStep func(name string, in streams.Stream[string, string]) streams.Stream[string, string]

func namedSteps() map[string]namedStep {
	type stream = streams.Stream[string, string]
	within := streams.JoinWithin(20 * time.Second)
	return map[string]namedStep{
		"inner join": func(name string, in stream) stream {
			return in.Join(name, in, within, joinBoth)
		},
		"outer join": func(name string, in stream) stream {
			side := func(odd byte) stream {
				return in.Filter(func(_, value string) bool { return value[len(value)-1]%2 == odd })
			}
			return side(0).OuterJoin(name, side(1), within, func(l, r streams.Optional[string]) string { return l.Or("-") + r.Or("-") })
		},
		"grace": func(name string, in stream) stream {
			rows := in.ToTable("rows", streams.Versioned(time.Hour))
			return in.LeftJoinTable(name, rows, joinMaybe, streams.JoinGrace(30*time.Second))
		},
		"windows": func(name string, in stream) stream {
			return countByMinute(in, name, streams.FinalResults())
		},
		"deduplication": func(name string, in stream) stream {
			return in.Deduplicate(name, 10*time.Second, func(key, _ string) string { return key }).Unique
		},
		"suppression": func(name string, in stream) stream {
			return in.ToTable("latest").Suppress(name, 30*time.Second).ToStream()
		},
		"TTL": func(name string, in stream) stream {
			table := strings.TrimSuffix(name, "-ttl") // The clock has the name of the store of ages.
			return in.GroupByKey().Reduce(table, joinBoth, streams.TTL(30*time.Second, streams.EventTime)).ToStream()
		},
	}
}

func TestStepsOfOneNameGiveTheResultsOfStepsWithTwo(t *testing.T) {
	steps := namedSteps()
	// The second step's records run five minutes behind those of the first.
	play := func(t *testing.T, first, second namedStep, firstName string) []string {
		b := streams.NewBuilder()
		in := b.Stream(joinLeft)
		only := func(prefix string) streams.Stream[string, string] {
			return in.Filter(func(_, value string) bool { return strings.HasPrefix(value, prefix) })
		}
		first(firstName, only("ahead")).To(joinOut)
		second("x-ttl", only("behind")).To(joinOut)
		d := drive(t, b)
		random := rand.New(rand.NewPCG(1, 2))
		for i := range int64(40) {
			key := fmt.Sprint("k", random.IntN(4))
			d.PipeRecords(joinLeft,
				joinRecord(key, fmt.Sprint("ahead", i), 300_000+i*7000), joinRecord(key, fmt.Sprint("behind", i), i*7000))
			if i%13 == 12 {
				d.Restart()
			}
		}
		return joinResults(d.Read(joinOut))
	}
	// Only a join has a name that is not also a store's, so one of any two namesakes is a join.
	for _, join := range []string{"inner join", "outer join", "grace"} {
		for other := range steps {
			if other == join {
				continue
			}
			t.Run(join+" and "+other, func(t *testing.T) {
				want := play(t, steps[join], steps[other], "y")
				if len(want) < 20 {
					t.Fatalf("only %d results", len(want))
				}
				equal(t, play(t, steps[join], steps[other], "x-ttl"), want)
			})
		}
	}
}
