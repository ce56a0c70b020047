package streams_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func TestTTLOnEventTimeForwardsTombstonesAndLogsThem(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	b.Table("rows", in, streams.TTL(10*time.Millisecond, streams.EventTime)).ToStream().To(out)
	d := drive(t, b)
	d.PipeRecords(in, stampedText("kept", "1", 0), stampedText("a", "1", 1), stampedText("deleted", "1", 2), stampedText("kept", "2", 9),
		text{Key: "deleted", NullValue: true, Time: time.UnixMilli(9)}, stampedText("b", "1", 10))
	d.Advance(time.Hour)
	d.Read(out)
	d.Restart()
	d.PipeRecords(in, stampedText("c", "1", 11), stampedText("d", "1", 19), stampedText("stale", "1", 2))
	equal(t, stampedPairs(d.Read(out)), []string{"a=null@11", "c=1@11", "kept=null@19", "d=1@19", "stale=null@12"})
	want := map[string]string{"b": "1", "c": "1", "d": "1"}
	equal(t, d.Contents[string, string]("rows"), want)
	equal(t, changelogRows(d, "rows"), want)
	equal(t, len(changelogRows(d, "rows-ttl")), 2*len(want))
}

func TestTTLStartsAnAggregateAfreshWhileItsClockIsHeld(t *testing.T) {
	in, out, b := textTopic("in"), countTopic("out"), streams.NewBuilder()
	b.Stream(in).GroupBy(valueAsID).Count("counts", streams.TTL(10*time.Millisecond, streams.EventTime), streams.EmitEveryUpdate()).
		ToStream().To(out)
	d := drive(t, b, testutil.Partitions(2)) // One partition stays silent.
	d.PipeRecords(in, stampedText("k", "a", 0), stampedText("k", "a", 9), stampedText("k", "a", 19))
	equal(t, stampedPairs(d.Read(out)), []string{"a=1@0", "a=2@9", "a=null@19", "a=1@19"})
}

// lookUp answers each record with its key's row, or "none".
func lookUp(in streams.Stream[string, string], table streams.Table[string, string]) streams.Stream[string, string] {
	return in.ProcessValues("look-up", func(p *textContext) (textProcessor, error) {
		rows := p.Table(table)
		return func(_ context.Context, r text) error {
			value, found, err := rows.Get(r.Key)
			return errors.Join(err, p.Forward(text{Value: streams.Optional[string]{Value: value, Present: found}.Or("none")}))
		}, nil
	}, streams.Stores(table))
}

func TestTTLHidesARowFromALaterRecordThoughTheTableIsQuiet(t *testing.T) {
	rows, asks, out, b := textTopic("rows"), textTopic("asks"), textTopic("out"), streams.NewBuilder()
	table := b.Table("rows", rows, streams.TTL(10*time.Millisecond, streams.EventTime))
	lookUp(b.Stream(asks), table).To(out)
	b.Stream(asks).JoinTable("join", table, func(_, row string) string { return "joined " + row }).To(out)
	d := drive(t, b)
	d.PipeRecords(rows, stampedText("a", "x", 5))
	d.PipeRecords(asks, stampedText("a", "", 14), stampedText("a", "", 15))
	wantRead(t, d, out, "a=x", "a=joined x", "a=none")
}

func TestTTLOnTheWallClockExpiresWithoutInput(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	b.Table("rows", in, streams.TTL(time.Minute, streams.WallClock)).ToStream().To(out)
	d := drive(t, b)
	d.PipeRecords(in, stampedText("a", "1", 5), stampedText("b", "1", 6))
	d.Advance(30 * time.Second)
	d.PipeRecords(in, stampedText("a", "2", 7))
	d.Read(out)
	d.Restart()
	d.Advance(30*time.Second - time.Millisecond)
	wantRead(t, d, out)
	d.Advance(time.Millisecond)
	equal(t, stampedPairs(d.Read(out)), []string{"b=null@6"})
	d.Advance(30 * time.Second)
	wantRead(t, d, out, "a=null")
	equal(t, changelogRows(d, "rows"), nil)
	equal(t, changelogRows(d, "rows-ttl"), nil)
}

func TestTTLHidesRowsThatTheSweepHasYetToReach(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	rows := b.KeyValueStore[string, string]("rows", streams.TTL(time.Minute, streams.WallClock))
	b.Stream(in).Process("keep", func(p *textContext) (textProcessor, error) {
		store := p.KeyValue(rows)
		p.Punctuate(time.Minute, streams.WallClock, func(context.Context, time.Time) error {
			_, found, err := store.Get("999")
			count := 0
			for _, scanErr := range store.All(state.Ascending) {
				count += 1
				err = errors.Join(err, scanErr)
			}
			return errors.Join(err, p.Forward(text{Key: fmt.Sprint(found), Value: fmt.Sprint(count)}))
		})
		return func(_ context.Context, r text) error { return store.Put(r.Key, r.Value) }, nil
	}, streams.Stores(rows)).To(out)
	d := drive(t, b, testutil.CommitEvery(1000))
	for i := range 2500 {
		d.Queue(in, text{Key: fmt.Sprint(i)})
	}
	d.Advance(time.Second)
	d.Pipe(in, "young", "x")
	d.Advance(59 * time.Second)
	wantRead(t, d, out, "false=1")
	equal(t, changelogRows(d, "rows"), map[string]string{"young": "x"})
}

func TestTTLOnAProcessorsStore(t *testing.T) {
	for _, repartition := range []bool{false, true} {
		in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
		counts := b.KeyValueStore[string, int64]("counts", streams.TTL(10*time.Millisecond, streams.EventTime))
		source := b.Stream(in)
		if repartition {
			source = source.Repartition("moved", streams.Partitions(1))
		}
		source.Process("count", countingProcessor(counts), streams.Stores(counts)).To(out)
		d := drive(t, b, testutil.Partitions(2))
		d.PipeRecords(in, stampedText("a", "", 0), stampedText("a", "", 9), stampedText("a", "", 19))
		wantRead(t, d, out, "a=1", "a=2", "a=1")
		for i := range 8 {
			d.PipeRecords(in, stampedText(fmt.Sprint(i), "", 29))
		}
		_, kept := changelogRows(d, "counts")["a"]
		equal(t, kept, false)
	}
}

func TestTTLRemovesARowWhoseTombstoneIsSkipped(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder(streams.OnProcessError(streams.Skip()))
	b.Table("rows", in, streams.TTL(10*time.Millisecond, streams.EventTime)).ToStream().
		FilterRecords(func(_ context.Context, r text) (bool, error) {
			if r.NullValue && r.Key == "bad" {
				return false, errors.New("unlucky")
			}
			return true, nil
		}).To(out)
	d := drive(t, b)
	d.PipeRecords(in, stampedText("bad", "1", 0), stampedText("good", "1", 1), stampedText("new", "1", 50))
	wantRead(t, d, out, "bad=1", "good=1", "good=null", "new=1")
	equal(t, changelogRows(d, "rows"), map[string]string{"new": "1"})
	equal(t, d.Dropped("process error"), 1)
}

func TestTTLAddsNothingToATableWithoutOne(t *testing.T) {
	b := streams.NewBuilder()
	b.Table("plain", textTopic("plain"))
	b.Table("aging", textTopic("aging"), streams.TTL(time.Hour, streams.WallClock))
	described := build(t, b).Describe()
	equal(t, []int{strings.Count(described, "expire"), strings.Count(described, "-ttl"), strings.Count(described, "store aging-ttl")},
		[]int{1, 1, 1})
}

func TestTTLMistakesFailBuild(t *testing.T) {
	for want, options := range map[string][]streams.StepOption{
		"TTL is 0s":          {streams.TTL(0, streams.EventTime)},
		"0 is no TimeDomain": {streams.TTL(time.Hour, 0)},
		"TTL has no effect":  {streams.TTL(time.Hour, streams.EventTime), streams.Versioned(time.Hour)},
	} {
		b := streams.NewBuilder()
		b.Table("rows", textTopic("in"), options...)
		_, err := b.Build()
		wantError(t, err, want)
	}
}

func TestTTLOnACogroupFollowsAllItsInputs(t *testing.T) {
	left, right, out, b := textTopic("left"), textTopic("right"), textTopic("out"), streams.NewBuilder()
	add := func(_, value, acc string) string { return acc + value }
	b.Stream(left).GroupByKey().Cogroup("left", add).With("right", b.Stream(right).GroupByKey(), add).
		Aggregate("both", func() string { return "" }, streams.TTL(10*time.Millisecond, streams.EventTime), streams.EmitEveryUpdate()).
		ToStream().To(out)
	d := drive(t, b)
	d.PipeRecords(left, stampedText("a", "l", 0), stampedText("b", "l", 1))
	d.PipeRecords(right, stampedText("a", "r", 9), stampedText("a", "r", 19))
	wantRead(t, d, out, "a=l", "b=l", "a=lr", "b=null", "a=null", "a=r")
}

func TestTTLSubtractsAnExpiredRowFromARegrouping(t *testing.T) {
	in, b := textTopic("in"), streams.NewBuilder()
	b.Table("rows", in, streams.TTL(time.Minute, streams.WallClock)).
		GroupBy(func(_, value string) (string, string) { return value, value }).Count("counts")
	d := drive(t, b, testutil.CommitEvery(10))
	d.Pipe(in, "a", "x")
	d.Advance(time.Second)
	d.Pipe(in, "b", "x")
	d.Advance(59 * time.Second)
	equal(t, d.Contents[string, int64]("counts"), map[string]int64{"x": 1})
}
