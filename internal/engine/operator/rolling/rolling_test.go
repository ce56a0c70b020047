package rolling_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/ordertest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

type (
	stream = ordertest.Stream
	record = ordertest.Record
)

const ms = time.Millisecond

var input, output = ordertest.Topic("in"), ordertest.Topic("out")

func join(earlier, later string) string { return earlier + later }

func greatest(earlier, later string) string { return max(earlier, later) }

func rolling(in stream, window streams.RollingWindow) streams.RollingStream[string, string] {
	return in.InOrder("sorted", 0, streams.IdleTimeout(time.Minute)).Rolling(window)
}

func reducing(t *testing.T, window streams.RollingWindow, merge func(a, b string) string, o ...testutil.DriverOption) *testutil.Driver {
	t.Helper()
	return ordertest.Start(t, streams.NewBuilder(), func(in stream) { rolling(in, window).Reduce("last", merge).To(output) }, o...)
}

func TestWindows(t *testing.T) {
	for name, c := range map[string]struct {
		window streams.RollingWindow
		want   string
	}{
		"one record":    {streams.LastRecords(1), "k=a@10 k=b@10 j=@12 k=c@15 k=d@20 k=e@21 k=f@90"},
		"three records": {streams.LastRecords(3), "k=a@10 k=ab@10 j=@12 k=abc@15 k=bcd@20 k=cde@21 k=def@90"},
		"a span":        {streams.LastSpan(10 * ms), "k=a@10 k=ab@10 j=@12 k=abc@15 k=abcd@20 k=cde@21 k=f@90"},
		"both":          {streams.LastRecords(3).Within(10 * ms), "k=a@10 k=ab@10 j=@12 k=abc@15 k=bcd@20 k=cde@21 k=f@90"},
	} {
		t.Run(name, func(t *testing.T) {
			d := reducing(t, c.window, join)
			ordertest.Pipe(d, "k=a@10 k=b@10 j=@12 k=null@13 k=c@15 k=d@20")
			d.Restart()
			ordertest.Pipe(d, "k=e@21 k=f@90")
			d.Advance(time.Minute)
			ordertest.Want(t, d, "out", c.want)
			ordertest.WantCount(t, "tombstones", d.Dropped("null value"), 1)
		})
	}
}

func TestCountAndAggregateShareOneSort(t *testing.T) {
	d := ordertest.Start(t, streams.NewBuilder(), func(in stream) {
		last := rolling(in, streams.LastSpan(10*ms))
		last.Count("count").MapValues(func(count int64) string { return fmt.Sprint(count) }).To(ordertest.Topic("counts"))
		// This merge changes both of its arguments.
		last.Aggregate("list", func(key, value string) []string { return []string{key + value} }, func(earlier, later []string) []string {
			all := append(slices.Clone(earlier), later...)
			clear(earlier)
			clear(later)
			return all
		}, streams.ValueSerde(serde.JSON[[]string]())).MapValues(func(all []string) string { return strings.Join(all, "+") }).To(output)
	})
	ordertest.Pipe(d, "k=a@1 k=b@5 k=c@11 k=d@12 k=end@99")
	ordertest.Want(t, d, "counts", "k=1@1 k=2@5 k=3@11 k=3@12")
	ordertest.Want(t, d, "out", "k=ka@1 k=ka+kb@5 k=ka+kb+kc@11 k=kb+kc+kd@12")
}

// joined computes each record's window from all the records.
func joined(sent []record, count int, span time.Duration) (results []record) {
	sent = slices.SortedFunc(slices.Values(sent), func(a, b record) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), a.Time.Compare(b.Time), cmp.Compare(a.Value, b.Value))
	})
	for i, result := range sent {
		result.Value = ""
		for _, r := range sent[max(0, i+1-count) : i+1] {
			if r.Key == result.Key && result.Time.Sub(r.Time) <= span {
				result.Value += r.Value
			}
		}
		results = append(results, result)
	}
	return results
}

func TestResultsEqualABatchComputationBehindARepartition(t *testing.T) {
	for seed := range uint64(18) {
		rng := rand.New(rand.NewPCG(seed, 0))
		count, span := 1+rng.IntN(60), time.Duration(1+rng.IntN(150))*ms
		window := streams.LastRecords(count).Within(span)
		switch seed % 3 {
		case 0:
			window = streams.LastRecords(count)
			span = math.MaxInt64
		case 1:
			window = streams.LastSpan(span)
			count = math.MaxInt32
		}
		var sent []record
		now := int64(1)
		for range 400 {
			now += rng.Int64N(2)
			if rng.IntN(60) == 0 {
				now += rng.Int64N(150)
			}
			sent = append(sent, ordertest.At(fmt.Sprint("k", rng.IntN(5)/3), string(rune('a'+rng.IntN(26))), now))
		}
		d := ordertest.Start(t, streams.NewBuilder(), func(in stream) {
			rolling(ordertest.Rekey(in), window).Reduce("last", join).To(output)
		}, ordertest.Shuffled(rng)...)
		ordertest.RunScattered(d, rng, sent)
		if got, want := ordertest.Text(ordertest.ByKey(d.Read(output))), ordertest.Text(joined(sent, count, span)); got != want {
			t.Fatalf("seed %d gave\n%s\nwant\n%s", seed, got, want)
		}
		d.Close()
	}
}

func TestAKeyWhoseSpanHasPassedHasNoRows(t *testing.T) {
	for _, window := range []streams.RollingWindow{streams.LastSpan(time.Second), streams.LastRecords(70).Within(time.Second)} {
		d := reducing(t, window, greatest, testutil.CommitEvery(100))
		for i := range int64(300) {
			d.Queue(input, ordertest.At(fmt.Sprint("k", i%7/5), "v", 1+i))
		}
		// Time passes slowly for half of the records, and then all at once. These last ones stay in the sort, or are dropped.
		ordertest.Pipe(d, "other=null@1150 other=null@1301")
		d.Commit()
		ordertest.WantRows(t, d, "last")
	}
}

func TestChangelogBytesDoNotGrowWithTheWindow(t *testing.T) {
	for name, window := range map[string]func(int) streams.RollingWindow{
		"records": streams.LastRecords,
		"span":    func(size int) streams.RollingWindow { return streams.LastSpan(time.Duration(size) * ms) },
	} {
		bytesFor := func(size int) (total int) {
			d := reducing(t, window(size), greatest, testutil.CommitEvery(100))
			for i := range int64(2000) {
				d.Queue(input, ordertest.At("hot", strconv.FormatInt(9999-i, 10), 1+i))
			}
			d.Commit()
			for _, r := range ordertest.Changelog(d, "last") {
				total += len(r.Key) + len(r.Value)
				if len(r.Value) > 64 {
					t.Fatalf("a row has %d bytes", len(r.Value))
				}
			}
			return total / 2000
		}
		if small, large := bytesFor(40), bytesFor(400); large > small*11/10 {
			t.Errorf("%s: a record costs %d bytes in a window of 40, and %d in one of 400", name, small, large)
		}
	}
}

func TestAFailedRecordLeavesNoTrace(t *testing.T) {
	d := ordertest.Start(t, streams.NewBuilder(streams.OnProcessError(streams.DeadLetter("dead"))), func(in stream) {
		rolling(in, streams.LastRecords(2)).TryAggregate("last", func(_ context.Context, _, value string) (string, error) {
			return value, map[string]error{"error": errors.New("it is bad"), "none": streams.ErrTombstone}[value]
		}, func(earlier, later string) string {
			if later == "panic" {
				panic("it is bad")
			}
			return earlier + later
		}).To(output)
	})
	ordertest.Pipe(d, "k=a@1 k=b@2 k=error@3 k=panic@4 k=none@5 k=c@6 k=end@7")
	ordertest.Want(t, d, "out", "k=a@1 k=ab@2 k=null@5 k=bc@6")
	ordertest.Want(t, d, "dead", "k=error@3 k=panic@4")
}

func TestAMergeThatFailsAsRecordsExpireEmptiesTheWindowAndIsCounted(t *testing.T) {
	broken := false
	d := ordertest.Start(t, streams.NewBuilder(streams.OnProcessError(streams.Skip())), func(in stream) {
		rolling(in, streams.LastSpan(100*ms)).Reduce("last", func(earlier, later string) string {
			if broken {
				panic("it is broken")
			}
			return earlier + later
		}).To(output)
	})
	for i := range int64(40) {
		d.PipeRecords(input, ordertest.At("k", "v", 1+i))
	}
	ordertest.Pipe(d, "other=null@50")
	d.Read(output)
	broken = true
	ordertest.Pipe(d, "other=null@120 k=w@121 other=null@122")
	ordertest.Want(t, d, "out", "k=w@121")
	ordertest.WantCount(t, "failures", d.Dropped("process error"), 1)
}

func TestMistakes(t *testing.T) {
	for words, window := range map[string]streams.RollingWindow{
		"zero value":             {},
		"has 0 records":          streams.LastRecords(0),
		"the span is 0s":         streams.LastSpan(0),
		"use whole milliseconds": streams.LastRecords(1).Within(1500 * time.Microsecond),
	} {
		ordertest.WantMistake(t, words, func(in stream) { rolling(in, window).Reduce("last", join) })
	}
	ordertest.WantMistake(t, "a function is nil", func(in stream) { rolling(in, streams.LastRecords(1)).Reduce("last", nil) })
}

// These bytes are a stored format.
func TestStoredRows(t *testing.T) {
	d := reducing(t, streams.LastSpan(100*ms), join)
	ordertest.Pipe(d, "k=a@1 k=b@2 k=c@3 k=end@4")
	ordertest.WantRows(t, d, "last",
		"65016b0000000000000000 6162",
		"65016b0000000000000001 62",
		"65016b0000000000000002 63",
		"6b6b 01"+"0000000000000067"+"0000000000000065",
		"736b 01"+"11"+"0000000000000003"+"0000000000000003"+"00000202020203"+"03"+"00"+"0263",
		"7400000000000000656b 01")
}

func BenchmarkGrowthRollingRecords(b *testing.B) {
	ordertest.BenchmarkGrowth(b, func(in stream, g ordertest.Growth) {
		rolling(in, streams.LastRecords(g.Window/g.Keys)).Reduce("last", greatest).To(output)
	}, strconv.Itoa)
}

func BenchmarkGrowthRollingSpan(b *testing.B) {
	ordertest.BenchmarkGrowth(b, func(in stream, g ordertest.Growth) {
		rolling(in, streams.LastSpan(time.Duration(g.Window)*ms)).Reduce("last", greatest).To(output)
	}, strconv.Itoa)
}
