package order_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

func sorting(t *testing.T, grace time.Duration, options ...streams.StepOption) *testutil.Driver {
	t.Helper()
	return ordertest.Start(t, streams.NewBuilder(), func(in stream) { in.InOrder("sorted", grace, options...).Records.To(output) })
}

func TestRecordsLeaveOnceTheClockIsMoreThanGracePastThem(t *testing.T) {
	d := sorting(t, 10*ms)
	ordertest.Pipe(d, "a=3@30 a=2@25 b=1@20 a=null@27")
	ordertest.Want(t, d, "out", "")
	ordertest.WantCount(t, "held", ordertest.Pending(d, "in-order sorted"), 4)
	d.Restart()
	ordertest.Pipe(d, "b=@37")
	ordertest.Want(t, d, "out", "b=1@20 a=2@25")
	ordertest.Pipe(d, "a=late@26 a=just@27 null=x@40 b=end@100")
	ordertest.Want(t, d, "out", "a=null@27 a=just@27 a=3@30 b=@37")
	ordertest.WantCount(t, "late", d.Dropped("late"), 1)
	ordertest.WantCount(t, "null keys", d.Dropped("null key"), 1)
	ordertest.WantCount(t, "held", ordertest.Pending(d, "in-order sorted"), 1)
	ordertest.WantCount(t, "rows", int64(len(ordertest.Rows(ordertest.Changelog(d, "sorted")))), 1)
}

func TestLateRecordsAreAStream(t *testing.T) {
	d := ordertest.Start(t, streams.NewBuilder(), func(in stream) { in.InOrder("sorted", 0).Late.To(output) })
	ordertest.Pipe(d, "a=1@10 b=2@9 a=3@10")
	ordertest.Want(t, d, "out", "b=2@9")
	ordertest.WantCount(t, "dropped", d.Dropped("late"), 0)
}

func TestHeadersAreKept(t *testing.T) {
	d := sorting(t, 0)
	sent := ordertest.At("a", "1", 1)
	sent.Headers = []serde.Header{{Key: "null"}, {Key: "", Value: []byte{}}, {Key: "h", Value: []byte("v")}}
	d.PipeRecords(input, sent, ordertest.At("a", "2", 2))
	if got, want := fmt.Sprintf("%#v", d.Read(output)[0].Headers), fmt.Sprintf("%#v", sent.Headers); got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestTies(t *testing.T) {
	byLength := streams.TieBreaker(func(value string) int64 { return int64(len(value)) - 2 })
	direct := func(in stream) stream { return in.Filter(func(string, string) bool { return true }) }
	repartitioned := func(in stream) stream { return in.Repartition("again") }
	merged := func(in stream) stream {
		return in.Merge(in.Filter(func(string, string) bool { return false }).Repartition("none"))
	}
	for name, c := range map[string]struct {
		upstream func(stream) stream
		option   streams.StepOption
		want     string
	}{
		"one topic keeps its order":          {upstream: direct, want: "ccc b null a\x00 a b"},
		"a repartition goes by value":        {upstream: repartitioned, want: "null a a\x00 b b ccc"},
		"a merge goes by value":              {upstream: merged, want: "null null a a\x00 b b ccc"},
		"a tie breaker comes before arrival": {upstream: direct, option: byLength, want: "b a b a\x00 ccc null"},
		"a tie breaker comes before values":  {upstream: repartitioned, option: byLength, want: "a b b a\x00 ccc null"},
	} {
		t.Run(name, func(t *testing.T) {
			d := ordertest.Start(t, streams.NewBuilder(), func(in stream) {
				c.upstream(in).InOrder("sorted", 0, c.option).Records.To(output)
			})
			ordertest.Pipe(d, "k=ccc@5 k=b@5 k=null@5 k=a\x00@5 k=a@5 k=b@5 k=end@6")
			d.Advance(time.Second)
			ordertest.Want(t, d, "out", "k="+strings.ReplaceAll(c.want, " ", "@5 k=")+"@5")
		})
	}
}

func TestTiesThatDifferOnlyFarInOrInHeadersHaveOneOrder(t *testing.T) {
	var ties []record
	for i := range 6 {
		r := ordertest.At("k", strings.Repeat("x", 100)+strconv.Itoa(i%3), 5)
		r.Headers = []serde.Header{{Key: "id", Value: []byte{byte(i)}}}
		ties = append(ties, r)
	}
	run := func() string {
		d := ordertest.Start(t, streams.NewBuilder(), func(in stream) { in.Repartition("again").InOrder("sorted", 0).Records.To(output) })
		d.PipeRecords(input, ties...)
		ordertest.Pipe(d, "k=end@6")
		got := d.Read(output)
		ordertest.WantCount(t, "records", int64(len(got)), int64(len(ties)))
		return fmt.Sprint(got)
	}
	forward := run()
	slices.Reverse(ties)
	if backward := run(); backward != forward {
		t.Fatalf("one order of arrival gave\n%s\nand another\n%s", forward, backward)
	}
}

// The input is out of order by less than the grace period, and the windows after the sort have none.
func TestAnyInterleavingGivesOneOrderAndNothingLateDownstream(t *testing.T) {
	for seed := range uint64(12) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var sent []record
		for i := range int64(300) {
			sent = append(sent, ordertest.At(fmt.Sprint("k", rng.IntN(4)), strconv.Itoa(rng.IntN(10)), 1000+i/2-rng.Int64N(10)))
		}
		d := ordertest.Start(t, streams.NewBuilder(), func(in stream) {
			sorted := ordertest.Rekey(in).InOrder("sorted", 10*ms, streams.IdleTimeout(time.Minute)).Records
			sorted.To(output)
			sorted.GroupByKey().WindowedBy(streams.TumblingWindows(ms)).Count("here")
			sorted.GroupBy(func(_, value string) string { return value }).WindowedBy(streams.TumblingWindows(ms)).Count("beyond")
		}, ordertest.Shuffled(rng)...)
		ordertest.RunScattered(d, rng, sent)
		slices.SortFunc(sent, func(a, b record) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Value, b.Value)) })
		if got, want := ordertest.Text(ordertest.ByKey(d.Read(output))), ordertest.Text(ordertest.ByKey(sent)); got != want {
			t.Fatalf("seed %d gave\n%s\nwant\n%s", seed, got, want)
		}
		ordertest.WantCount(t, fmt.Sprint("late with seed ", seed), d.Dropped("late"), 0)
		ordertest.WantRows(t, d, "sorted")
		d.Close()
	}
}

func TestIdleTimeoutReleasesAllAndStaysInForce(t *testing.T) {
	d := sorting(t, time.Hour, streams.IdleTimeout(time.Minute))
	ordertest.Pipe(d, "a=2@20 a=1@10")
	d.Advance(time.Minute)
	ordertest.Want(t, d, "out", "a=1@10 a=2@20")
	d.Restart()
	ordertest.Pipe(d, "a=late@20 a=3@21")
	ordertest.Want(t, d, "out", "")
	d.Advance(time.Minute)
	ordertest.Want(t, d, "out", "a=3@21")
	ordertest.WantCount(t, "late", d.Dropped("late"), 1)
}

func TestAJumpReleasesOneCrowdedTimeOverSeveralCommits(t *testing.T) {
	const count = 25_000
	var d *testutil.Driver
	// committed has the numbers of held records that commits have reported.
	committed := map[int64]bool{}
	d = ordertest.Start(t, streams.NewBuilder(), func(in stream) {
		in.InOrder("sorted", 0).Records.Peek(func(_, value string) {
			if strings.HasSuffix(value, "000") {
				committed[ordertest.Pending(d, "in-order sorted")] = true
			}
		}).To(output)
	})
	for i := range count {
		d.Queue(input, ordertest.At("hot", strconv.Itoa(i), 1))
	}
	ordertest.Pipe(d, "hot=end@2")
	got := d.Read(output)
	ordertest.WantCount(t, "records", int64(len(got)), count)
	for i, r := range got {
		if r.Value != strconv.Itoa(i) {
			t.Fatalf("record %d is %s", i, r.Value)
		}
	}
	if len(committed) < 3 {
		t.Fatalf("commits came at %v held records, want three batches or more", committed)
	}
}

func TestAFailureSkipsOnlyItsOwnRecord(t *testing.T) {
	b := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter("dead")))
	rank := streams.TieBreaker(func(value string) int64 { return 1 / int64(len(value)) })
	d := ordertest.Start(t, b, func(in stream) {
		in.InOrder("sorted", 10*ms, rank).Records.TryMapValues(func(_ context.Context, _, value string) (string, error) {
			if value == "bad" {
				return "", errors.New("it is bad")
			}
			return value, nil
		}).To(output)
	})
	ordertest.Pipe(d, "a=3@3 a=bad@2 a=@500 a=1@1 a=4@50 a=end@100")
	ordertest.Want(t, d, "out", "a=1@1 a=3@3 a=4@50")
	ordertest.Want(t, d, "dead", "a=@500 a=bad@2")
}

func TestMistakes(t *testing.T) {
	for words, steps := range map[string]func(stream){
		"the grace period is -1ms":  func(in stream) { in.InOrder("s", -ms) },
		"use whole milliseconds":    func(in stream) { in.InOrder("s", time.Microsecond) },
		"stream's value type":       func(in stream) { in.InOrder("s", 0, streams.TieBreaker(func(int) int64 { return 0 })) },
		"TieBreaker needs":          func(in stream) { in.InOrder("s", 0, streams.TieBreaker[string](nil)) },
		"NoChangelog has no effect": func(in stream) { in.InOrder("s", 0, streams.NoChangelog()) },
		`"s"`:                       func(in stream) { in.InOrder("s", 0).Records.InOrder("s", 0) },
	} {
		ordertest.WantMistake(t, words, steps)
	}
}

// These bytes are a stored format.
func TestStoredRows(t *testing.T) {
	d := sorting(t, time.Hour)
	withHeader := ordertest.At("k", "v", 258)
	withHeader.Headers = []serde.Header{{Key: "h", Value: []byte("x")}, {Key: "n"}}
	d.PipeRecords(input, withHeader)
	ordertest.Pipe(d, "k=null@259")
	ordertest.WantRows(t, d, "sorted",
		"0000000000000102"+"016b"+"0000000000000001 01"+"0276"+"02680278"+"026e00",
		"0000000000000103"+"016b"+"0000000000000002 01"+"00")

	d = ordertest.Start(t, streams.NewBuilder(), func(in stream) {
		in.Repartition("again").InOrder("sorted", time.Hour, streams.TieBreaker(func(string) int64 { return -1 }))
	})
	withHeader.Value = strings.Repeat("v", 33)
	d.PipeRecords(input, withHeader)
	ordertest.Pipe(d, "k=v\x00@259")
	ordertest.WantRows(t, d, "sorted",
		"0000000000000102"+"016b"+"7fffffffffffffff"+"01"+strings.Repeat("76", 32)+"0001"+"d6d7a4c8ceff4789"+"01"+"4d0cdf460619ae13"+
			"0000000000000001 01"+"22"+strings.Repeat("76", 33)+"02680278"+"026e00",
		"0000000000000103"+"016b"+"7fffffffffffffff"+"01"+"7600ff0000"+"00"+"0000000000000002 01"+"037600")
}

func BenchmarkGrowthInOrder(b *testing.B) {
	ordertest.BenchmarkGrowth(b, func(in stream, g ordertest.Growth) {
		in.InOrder("sorted", time.Duration(g.Window)*ms).Records.To(output)
	}, strconv.Itoa)
}
