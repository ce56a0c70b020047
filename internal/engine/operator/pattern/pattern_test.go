package pattern_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/ordertest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

type (
	stream  = ordertest.Stream
	record  = ordertest.Record
	pattern = streams.Pattern[string]
	match   = streams.Match[string]
)

const ms = time.Millisecond

var input, output, timedOut = ordertest.Topic("in"), ordertest.Topic("out"), ordertest.Topic("timed-out")

// is accepts the values that start with one of some letters.
func is(letters string) func(string) bool {
	return func(value string) bool { return strings.Contains(letters, value[:1]) }
}

func first(letters string) pattern { return streams.NewPattern("first", is(letters)) }

func values(m match) (text string) {
	for _, r := range m.Records {
		text += r.Value
	}
	return text
}

func find(in stream, p pattern, options ...streams.StepOption) {
	found := streams.FindPattern(in.InOrder("sorted", 0, streams.IdleTimeout(time.Minute)), "found", p, options...)
	found.Complete.MapValues(values).To(output)
	found.TimedOut.MapValues(values).To(timedOut)
}

func finding(t *testing.T, p pattern, options ...streams.StepOption) *testutil.Driver {
	t.Helper()
	return ordertest.Start(t, streams.NewBuilder(), func(in stream) { find(in, p, options...) })
}

func valuesOf(records []record) string {
	var all []string
	for _, r := range records {
		all = append(all, r.Value)
	}
	return strings.Join(all, " ")
}

// sameID relates a value such as p7 to a first one such as o7.
func sameID(value string, taken match) bool { return value[1:] == taken.Records[0].Value[1:] }

func TestSequences(t *testing.T) {
	ab := first("a").Eventually("b", is("b"))
	for name, c := range map[string]struct {
		pattern pattern
		// The records are a millisecond apart, and the bound is 5 ms.
		sent, matches, timedOut string
	}{
		"one stage":                     {first("a"), "a1 x a2", "a1 a2", ""},
		"next":                          {first("a").Next("b", is("b")), "a1 x b1 a2 a3 b2 a4", "a3b2", "a4"},
		"eventually":                    {ab, "a1 x b1 b2", "a1b1", ""},
		"the bound is inclusive":        {ab, "a1 x x x x b1 a2 x x x x x b2", "a1b1", "a2"},
		"the oldest match wins":         {ab, "a1 a2 b1 b2", "a1b1", ""},
		"a younger one outlives it":     {ab, "a1 x x a2 x x b1", "a2b1", "a1"},
		"overlapping":                   {ab.Overlapping(), "a1 a2 b1 b2", "a1b1 a2b1", ""},
		"a last record begins nothing":  {first("a").Repeat(2, 2), "a1 a2 a3 x a4", "a1a2 a3a4", ""},
		"unless matches overlap":        {first("a").Repeat(2, 2).Overlapping(), "a1 a2 a3", "a1a2 a2a3", "a3"},
		"repeats in a row":              {first("a").RepeatInARow(2, 2).Next("b", is("b")), "a1 x a2 b1 a3 a4 a5 b2", "a4a5b2", ""},
		"a range takes all that it can": {first("a").RepeatInARow(2, 3).Next("b", is("b")), "a1 a2 a3 a4 b1", "a2a3a4b1", ""},
		"next follows a later repeat":   {first("a").Repeat(1, 3).Next("b", is("b")), "a1 x b1 a2 b2", "a1a2b2", ""},
		"a gap ends a row":              {first("a").RepeatInARow(1, 3).Eventually("b", is("b")), "a1 x a2 b1", "a1b1", ""},
		"the next stage is preferred":   {first("ab").Repeat(1, 3).Eventually("b", is("b")), "a1 b1", "a1b1", ""},
		"without, between stages":       {first("a").Without(is("x")).Eventually("b", is("b")), "a1 x b1 a2 y b2", "a2b2", ""},
		"without, once repeated enough": {first("a").Repeat(2, 2).Without(is("x")).Eventually("b", is("b")), "a1 x a2 b1", "a1a2b1", ""},
		"two kinds of absence":          {first("a").Without(is("x")).Without(is("y")), "a1 x a2 y a3 z", "a3", ""},
		"absence until the bound":       {first("a").Without(is("b")), "a1 x x x x b1 a2 x x x x x b2", "a2", ""},
		"absences overlap too":          {ab.Without(is("x")), "a1 a2 b1", "a1b1", ""},
		"related records":               {first("o").Eventually("p", is("p")).Where(sameID), "o1 o2 o3 p2 p1", "o2p2 o1p1", "o3"},
		"a related absence":             {first("o").Without(is("p")).Where(sameID), "o1 o2 o3 p2", "o1 o3", ""},
	} {
		t.Run(name, func(t *testing.T) {
			d := finding(t, c.pattern.Within(5*ms))
			for i, value := range strings.Fields(c.sent) {
				d.PipeRecords(input, ordertest.At("k", value, int64(1+i)))
				if i == 2 {
					d.Restart()
				}
			}
			d.Advance(time.Minute)
			if got := [2]string{valuesOf(d.Read(output)), valuesOf(d.Read(timedOut))}; got != [2]string{c.matches, c.timedOut} {
				t.Fatalf("got the matches and time-outs %q, want %q and %q", got, c.matches, c.timedOut)
			}
			ordertest.WantRows(t, d, "found")
			ordertest.WantCount(t, "partial matches", ordertest.Pending(d, "pattern found"), 0)
		})
	}
}

func TestAMatchHasItsStagesAndTimes(t *testing.T) {
	d := ordertest.Start(t, streams.NewBuilder(), func(in stream) {
		p := first("a").Repeat(2, 2).Next("then", is("b")).Within(time.Second)
		streams.FindPattern(in.InOrder("sorted", 10*ms), "found", p).Complete.MapValues(func(m match) string {
			return fmt.Sprint(m.Values("first"), m.Values("then"), m.Records[1].Stage, m.Records[1].Time.UnixMilli())
		}).To(output)
	})
	ordertest.Pipe(d, "k=b@9 k=null@8 j=x@8 k=a2@7 k=a1@5 j=end@99")
	ordertest.Want(t, d, "out", "k=[a1 a2] [b]first7@9")
	ordertest.WantCount(t, "tombstones", d.Dropped("null value"), 1)
}

func TestTimeOutsFollowTheSortsClockAndHoldBackWindows(t *testing.T) {
	d := ordertest.Start(t, streams.NewBuilder(), func(in stream) {
		p := first("a").Eventually("b", is("b")).Within(10 * ms)
		late := streams.FindPattern(in.InOrder("sorted", 5*ms), "found", p).TimedOut.MapValues(values)
		late.To(timedOut)
		late.Merge(in).GroupByKey().WindowedBy(streams.TumblingWindows(ms)).Count("all")
	})
	ordertest.Pipe(d, "k=a@1 j=a@2 other=x@16")
	ordertest.Want(t, d, "timed-out", "")
	d.Restart()
	ordertest.WantCount(t, "partial matches", ordertest.Pending(d, "pattern found"), 2)
	ordertest.Pipe(d, "other=x@17")
	ordertest.Want(t, d, "timed-out", "k=a@11")
	ordertest.Pipe(d, "other=x@500")
	ordertest.Want(t, d, "timed-out", "j=a@12")
	ordertest.WantCount(t, "late", d.Dropped("late"), 0)
}

func TestIdleTimeoutMovesTimeOnlyAsFarAsPartialMatchesNeed(t *testing.T) {
	d := finding(t, first("a").Next("b", is("b")).Within(100*ms))
	ordertest.Pipe(d, "k=a@1 k=b@2")
	d.Advance(time.Minute)
	ordertest.Pipe(d, "k=a@3")
	d.Advance(time.Minute)
	ordertest.Pipe(d, "k=b@103")
	ordertest.Want(t, d, "out", "k=ab@2")
	ordertest.Want(t, d, "timed-out", "k=a@103")
	ordertest.WantCount(t, "late", d.Dropped("late"), 1)
}

func TestTheOldestPartialMatchesAreDroppedAndCounted(t *testing.T) {
	d := finding(t, first("a").Eventually("b", is("b")).Within(time.Hour).Overlapping(), streams.MaxPartialMatches(2))
	ordertest.Pipe(d, "k=a1@1 k=a2@2 j=a@2 k=a3@3 k=a4@4 k=b@5")
	ordertest.WantCount(t, "partial matches", ordertest.Pending(d, "pattern found"), 3)
	d.Advance(time.Minute)
	ordertest.Want(t, d, "out", "k=a3b@5 k=a4b@5")
	ordertest.WantCount(t, "dropped", d.Dropped("too many partial matches"), 2)
	ordertest.WantRows(t, d, "found")
}

// A regular expression that finds leftmost matches with no overlap is an independent reference.
func TestMatchesEqualARegularExpressionsBehindARepartition(t *testing.T) {
	for seed := range uint64(12) {
		c := []struct {
			pattern    pattern
			expression string
		}{
			{first("a").RepeatInARow(3, 3).Next("b", is("b")), "aaab"},
			{first("a").RepeatInARow(2, 4).Next("b", is("b")).RepeatInARow(1, 2).Next("c", is("c")), "a{2,4}b{1,2}c"},
			{first("a").Without(is("c")).Eventually("b", is("b")), "a[^bc]*b"},
		}[seed%3]
		rng := rand.New(rand.NewPCG(seed, 0))
		var sent, want []record
		for i := range int64(500) {
			sent = append(sent, ordertest.At(fmt.Sprint("k", rng.IntN(3)), string("aaaabbc"[rng.IntN(7)]), 1+i/2))
		}
		d := ordertest.Start(t, streams.NewBuilder(), func(in stream) {
			find(ordertest.Rekey(in), c.pattern.Within(time.Hour))
		}, ordertest.Shuffled(rng)...)
		ordertest.RunScattered(d, rng, sent)

		slices.SortFunc(sent, func(a, b record) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Value, b.Value)) })
		for _, key := range []string{"k0", "k1", "k2"} {
			own := slices.DeleteFunc(slices.Clone(sent), func(r record) bool { return r.Key != key })
			text := strings.ReplaceAll(valuesOf(own), " ", "")
			for _, at := range regexp.MustCompile(c.expression).FindAllStringIndex(text, -1) {
				found := record{Key: key, Value: text[at[0]:at[1]], Time: own[at[1]-1].Time}
				if seed%3 == 2 { // The pattern passes over what lies between.
					found.Value = "ab"
				}
				want = append(want, found)
			}
		}
		if got := ordertest.Text(ordertest.ByKey(d.Read(output))); got != ordertest.Text(want) || len(want) == 0 {
			t.Fatalf("seed %d gave\n%s\nwant\n%s", seed, got, ordertest.Text(want))
		}
		ordertest.WantRows(t, d, "found")
		d.Close()
	}
}

func TestManyTimeOutsLeaveOverSeveralCommits(t *testing.T) {
	const count = 12_000
	var d *testutil.Driver
	// committed is the number of partial matches at the last commit before a time-out.
	var committed int64
	d = ordertest.Start(t, streams.NewBuilder(streams.StepDefaults(streams.InMemory())), func(in stream) {
		p := first("a").Next("b", is("b")).Within(time.Second)
		streams.FindPattern(in.InOrder("sorted", 0), "found", p).TimedOut.MapValues(func(m match) string {
			committed = ordertest.Pending(d, "pattern found")
			return values(m)
		}).To(timedOut)
	})
	for i := range count {
		d.Queue(input, ordertest.At(fmt.Sprint(i), "a", 1))
	}
	ordertest.Pipe(d, "other=x@2 other=x@5000")
	ordertest.WantCount(t, "time-outs", int64(len(d.Read(timedOut))), count)
	if committed == 0 || committed >= count {
		t.Fatalf("the last time-out followed a commit with %d partial matches, want some but not all", committed)
	}
	ordertest.WantRows(t, d, "found")
}

func TestFailuresSkipOnlyTheirOwnRecordOrTimeOut(t *testing.T) {
	failsOn := func(bad string, otherwise func(string) bool) func(string) bool {
		return func(value string) bool {
			if value == bad {
				panic("it is bad")
			}
			return otherwise(value)
		}
	}
	d := ordertest.Start(t, streams.NewBuilder(streams.OnProcessError(streams.DeadLetter("dead"))), func(in stream) {
		p := streams.NewPattern("first", failsOn("bad", is("a"))).Next("b", is("b")).Within(10 * ms)
		found := streams.FindPattern(in.InOrder("sorted", 0), "found", p)
		found.Complete.MapValues(values).To(output)
		passes := failsOn("awful", is("a"))
		found.TimedOut.MapValues(values).Filter(func(_, value string) bool { return passes(value) }).To(timedOut)
	})
	ordertest.Pipe(d, "k=a@1 k=bad@2 k=b@3 j=awful@4 i=a@5 k=x@99")
	ordertest.Want(t, d, "out", "k=ab@3")
	ordertest.Want(t, d, "timed-out", "i=a@15")
	ordertest.Want(t, d, "dead", "k=bad@2 j=awful@14")
	ordertest.WantRows(t, d, "found")
}

func TestAPatternIsNotChangedByThoseMadeFromIt(t *testing.T) {
	base := first("a").Eventually("b", is("b")).Without(is("x")).Within(5 * ms)
	_ = base.Where(func(string, match) bool { return false })
	d := finding(t, base)
	ordertest.Pipe(d, "k=a@1 k=b@2 k=x@3 j=a@3 j=b@4")
	d.Advance(time.Minute)
	ordertest.Want(t, d, "out", "j=ab@8")
}

func TestMistakes(t *testing.T) {
	a := first("a").Within(time.Second)
	for words, p := range map[string]pattern{
		"zero value":                {},
		"make it with NewPattern":   pattern{}.Repeat(1, 1).Next("a", is("a")).Within(ms),
		"no time bound":             first("a"),
		"the time bound is 0s":      a.Within(0),
		"two stages are called":     a.Next("first", is("b")),
		`of the stage "b" is nil`:   a.Next("b", nil),
		`stage "first" is nil`:      a.Without(is("b")).Where(nil),
		"takes 0 to 2 records":      a.Repeat(0, 2),
		"takes 3 to 2 records":      a.RepeatInARow(3, 2),
		"is repeated twice":         a.Repeat(2, 2).Repeat(3, 3),
		"is repeated after Without": a.Without(is("b")).Repeat(2, 2),
		"Without comes before Next": a.Without(is("x")).Next("b", is("b")),
		"never takes 3":             a.Repeat(2, 3),
		"lower MaxPartialMatches":   a.Repeat(501, 501),
	} {
		ordertest.WantMistake(t, words, func(in stream) { find(in, p) })
	}
	ordertest.WantMistake(t, "MaxPartialMatches is 0", func(in stream) { find(in, a, streams.MaxPartialMatches(0)) })
}

// These bytes are a stored format.
func TestStoredRows(t *testing.T) {
	d := finding(t, first("a").Eventually("b", is("b")).Eventually("c", is("c")).Within(100*ms))
	ordertest.Pipe(d, "k=a@1 k=b@2 k=a@3 k=end@4")
	ordertest.WantRows(t, d, "found",
		"65016b0000000000000000 61",
		"65016b0000000000000001 62",
		"65016b0000000000000002 61",
		"6b6b 01"+"0000000000000065"+"0000000000000065",
		"736b 01"+"11"+"0000000000000003"+"0000000000000003"+"010102"+"0000"+"0101"+"030001"+"0200",
		"7400000000000000656b 01")
}

// Each key has a match every eight records, and the window is the time bound.
func BenchmarkGrowthPattern(b *testing.B) {
	ordertest.BenchmarkGrowth(b, func(in stream, g ordertest.Growth) {
		find(in, first("a").RepeatInARow(3, 3).Eventually("b", is("b")).Within(time.Duration(g.Window)*10*ms))
	}, func(record int) string { return string("aaaaxxxb"[record%8]) })
}

// No partial match ever completes, so a hot key is always at the cap.
func BenchmarkGrowthPatternTimeOuts(b *testing.B) {
	ordertest.BenchmarkGrowth(b, func(in stream, g ordertest.Growth) {
		find(in, first("a").Eventually("b", is("b")).Within(time.Duration(g.Window)*ms))
	}, func(int) string { return "a" })
}
