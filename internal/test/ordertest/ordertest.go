// Package ordertest has what the tests of InOrder, rolling aggregates and patterns share.
package ordertest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// One key type and one value type keep the builds short.
type (
	// Stream is a stream of text.
	Stream = streams.Stream[string, string]
	// Record is a record of text.
	Record = streams.Record[string, string]
)

// Topic returns a topic of text.
func Topic(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

// Start runs steps that read the topic "in".
func Start(t testing.TB, b *streams.Builder, steps func(Stream), options ...testutil.DriverOption) *testutil.Driver {
	t.Helper()
	steps(b.Stream(Topic("in")))
	topology, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	return testutil.NewDriver(t, topology, options...)
}

// WantMistake checks that Build refuses steps, with some words.
func WantMistake(t *testing.T, words string, steps func(Stream)) {
	t.Helper()
	b := streams.NewBuilder()
	steps(b.Stream(Topic("in")))
	if _, err := b.Build(); err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got the error %v, want one with %q", err, words)
	}
}

// At returns a record with a time in milliseconds.
func At(key, value string, millis int64) Record {
	return Record{Key: key, Value: value, Time: time.UnixMilli(millis)}
}

// Pipe sends records to "in" that are written as key=value@milliseconds, apart by spaces. The word null stands for null.
func Pipe(d *testutil.Driver, text string) {
	for field := range strings.FieldsSeq(text) {
		key, rest, _ := strings.Cut(field, "=")
		value, at, _ := strings.Cut(rest, "@")
		millis, err := strconv.ParseInt(at, 10, 64)
		if err != nil {
			panic(err)
		}
		r := At(key, value, millis)
		r.NullKey = key == "null"
		r.NullValue = value == "null"
		d.PipeRecords(Topic("in"), r)
	}
}

// Text writes records as [Pipe] reads them.
func Text(records []Record) string {
	var fields []string
	for _, r := range records {
		if r.NullValue {
			r.Value = "null"
		}
		fields = append(fields, fmt.Sprintf("%s=%s@%d", r.Key, r.Value, r.Time.UnixMilli()))
	}
	return strings.Join(fields, " ")
}

// Want checks a topic's new records.
func Want(t testing.TB, d *testutil.Driver, topic, want string) {
	t.Helper()
	if got := Text(d.Read(Topic(topic))); got != want {
		t.Fatalf("%s has\n%s\nwant\n%s", topic, got, want)
	}
}

// WantCount checks a number.
func WantCount(t testing.TB, what string, got, want int64) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %d, want %d", what, got, want)
	}
}

// Pending returns how many results a step holds.
func Pending(d *testutil.Driver, step string) int64 {
	for _, p := range d.Counts().Pending {
		if p.Step == step {
			return p.Count
		}
	}
	return 0
}

// Changelog reads a store's changelog from where the last call stopped.
func Changelog(d *testutil.Driver, store string) []Record {
	raw := streams.NewTopic("test-"+store+"-changelog", serde.Bytes(), serde.Bytes())
	var records []Record
	for _, r := range d.Read(raw) {
		records = append(records, Record{Key: string(r.Key), Value: string(r.Value), NullValue: r.NullValue})
	}
	return records
}

// Rows returns what a changelog leaves, as a sorted line of hexadecimal for each row.
func Rows(changelog []Record) []string {
	rows := map[string]string{}
	for _, r := range changelog {
		rows[r.Key] = fmt.Sprintf("%x %x", r.Key, r.Value)
		if r.NullValue {
			delete(rows, r.Key)
		}
	}
	return slices.Sorted(maps.Values(rows))
}

// WantRows checks what a store's whole changelog leaves.
func WantRows(t testing.TB, d *testutil.Driver, store string, want ...string) {
	t.Helper()
	if got := Rows(Changelog(d, store)); !slices.Equal(got, want) {
		t.Fatalf("store %q has the rows\n%s\nwant\n%s", store, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// Rekey makes the text before a colon in each value its key.
func Rekey(in Stream) Stream {
	return in.Map(func(_, value string) (string, string) {
		key, rest, _ := strings.Cut(value, ":")
		return key, rest
	})
}

// RunScattered sends records to "in" as backlogs, each under a random key for [Rekey] to undo, with restarts
// in between. Then it lets an idle timeout of a minute pass.
func RunScattered(d *testutil.Driver, rng *rand.Rand, records []Record) {
	for _, r := range records {
		d.Queue(Topic("in"), Record{Key: strconv.Itoa(rng.IntN(20)), Value: r.Key + ":" + r.Value, Time: r.Time})
		switch rng.IntN(120) {
		case 0:
			d.Restart()
		case 1, 2:
			d.Commit()
		}
	}
	d.Advance(time.Second)
	d.Advance(time.Minute)
	d.Advance(time.Minute)
}

// Shuffled returns the options of a run with several partitions, whose tasks take turns and commit at random.
func Shuffled(rng *rand.Rand) []testutil.DriverOption {
	return []testutil.DriverOption{
		testutil.Partitions(1 + rng.IntN(4)), testutil.ShuffleTasks(rng.Uint64()), testutil.CommitEvery(1 + rng.IntN(40)),
	}
}

// ByKey sorts records by key, and keeps the order of each key's.
func ByKey(records []Record) []Record {
	return slices.SortedStableFunc(slices.Values(records), func(a, b Record) int { return strings.Compare(a.Key, b.Key) })
}

// Growth is one case of a benchmark. Records are a millisecond apart, and go to the keys in turn.
type Growth struct {
	Keys int
	// Window is how many records of all keys the step covers, and so the size of its state.
	Window int
}

// BenchmarkGrowth reports the cost of a record at one and ten times the keys and the window, and with one hot key.
func BenchmarkGrowth(b *testing.B, steps func(Stream, Growth), value func(record int) string) {
	const measured = 10_000
	for _, g := range []Growth{{50, 1000}, {500, 1000}, {50, 10_000}, {500, 10_000}, {1, 1000}, {1, 10_000}} {
		b.Run(fmt.Sprintf("keys=%d/window=%d", g.Keys, g.Window), func(b *testing.B) {
			d := Start(b, streams.NewBuilder(), func(in Stream) { steps(in, g) }, testutil.CommitEvery(1000))
			sent := 0
			queue := func(count int) {
				for range count {
					d.Queue(Topic("in"), At(strconv.Itoa(sent%g.Keys), value(sent/g.Keys), int64(1+sent)))
					sent++
				}
			}
			queue(g.Window)
			d.Commit()
			for b.Loop() {
				queue(measured)
				d.Commit()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*measured), "ns/record")
		})
	}
}
