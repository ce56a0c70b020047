package streams_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func TestProcessorKeepsItsStoreAcrossRestarts(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	counts := b.KeyValueStore[string, int64]("counts")
	b.Stream(in).Process("count", countingProcessor(counts), streams.Stores(counts)).To(out)
	d := drive(t, b)
	d.PipeRecords(in, stampedText("a", "", 5), stampedText("b", "", 6))
	d.Restart()
	d.PipeRecords(in, stampedText("a", "", 7))
	equal(t, stampedPairs(d.Read(out)), []string{"a=1@5", "b=1@6", "a=2@7"})
	equal(t, stampedPairs(d.Read(countTopic("test-counts-changelog"))), []string{"a=1@5", "b=1@6", "a=2@7"})
}

func TestProcessorSeesNullsAndMetadata(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	closed := 0
	b.Stream(in).Process("describe", func(p *textContext) (textProcessor, error) {
		if !p.StreamTime().IsZero() {
			return nil, errors.New("stream time has begun")
		}
		p.OnClose(func() { closed++ })
		return func(_ context.Context, r text) error {
			origin, ok := p.Origin()
			return p.Forward(text{Key: fmt.Sprint(r.NullKey, r.NullValue, len(r.Headers)),
				Value: fmt.Sprint(origin, ok, p.Partition(), p.StreamTime().UnixMilli(), p.Now().Year())})
		}, nil
	}).To(out)
	d := drive(t, b)
	d.PipeRecords(in, text{NullKey: true, Time: time.UnixMilli(9), Headers: []serde.Header{{Key: "h"}}},
		text{NullValue: true, Time: time.UnixMilli(4)})
	equal(t, stampedPairs(d.Read(out)), []string{"true false 1={in 0 0} true 0 9 2026@9", "false true 0={in 0 1} true 0 9 2026@4"})
	d.Close()
	equal(t, closed, 1)
}

func TestProcessorWithStateGetsEachKeyInOneTask(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	counts := b.KeyValueStore[string, int64]("counts")
	b.Stream(in).SelectKey(func(_, v string) string { return v }).
		Process("count", countingProcessor(counts), streams.Stores(counts)).To(out)
	d := drive(t, b, testutil.Partitions(4))
	for i := range 8 {
		d.Pipe(in, fmt.Sprint(i), "same")
	}
	equal(t, pairs(d.Read(out))[7], "same=8")
}

func TestProcessorRepartitionsOnlyWhereItMust(t *testing.T) {
	b := streams.NewBuilder()
	pass := func(p *textContext) (textProcessor, error) {
		return func(_ context.Context, r text) error { return p.Forward(r) }, nil
	}
	in := b.Stream(textTopic("in"))
	in.SelectKey(func(_, v string) string { return v }).Process("stateless", pass)
	in.ProcessValues("values", pass).GroupByKey().Count("kept")
	in.Process("keys", pass).GroupByKey().Count("moved")
	described := build(t, b).Describe()
	equal(t, strings.Count(described, "sub-topology"), 2)
	equal(t, strings.Contains(described, "moved-repartition"), true)
}

func TestProcessValuesKeepsTheKeyInHand(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	b.Stream(in).ProcessValues("values", func(p *textContext) (textProcessor, error) {
		p.Punctuate(time.Second, streams.WallClock, func(context.Context, time.Time) error { return p.Forward(text{}) })
		return func(_ context.Context, r text) error { return p.Forward(text{Key: "other", Value: r.Value}) }, nil
	}).To(out)
	topology := build(t, b)
	wantError(t, driverFailure(func(failing startFailure) {
		d := testutil.NewDriver(failing, topology)
		defer d.Close()
		d.PipeRecords(in, text{Key: "a", Value: "1"}, text{NullKey: true, Value: "2"})
		wantRead(t, d, out, "a=1", "null=2")
		d.Advance(time.Second)
	}), "process-values values", "a punctuation has no key")
}

func TestProcessorsShareAStoreAndReadATable(t *testing.T) {
	b := streams.NewBuilder()
	counts := b.KeyValueStore[string, int64]("counts")
	names := b.Table("names", textTopic("names"))
	b.Stream(textTopic("clicks")).Process("count", countingProcessor(counts), streams.Stores(counts))
	b.Stream(textTopic("asks")).SelectKey(func(_, v string) string { return v }).
		Process("answer", func(p *textContext) (textProcessor, error) {
			return func(_ context.Context, r text) error {
				count, _, err1 := p.KeyValue(counts).Get(r.Key)
				name, _, err2 := p.Table(names).Get(r.Key)
				return errors.Join(err1, err2, p.Forward(text{Key: name, Value: fmt.Sprint(count)}))
			}, nil
		}, streams.Stores(counts, names)).To(textTopic("out"))
	d := drive(t, b, testutil.Partitions(3))
	for i, key := range []string{"a", "b", "c", "d"} {
		d.Pipe(textTopic("names"), key, strings.ToUpper(key))
		for range i {
			d.Pipe(textTopic("clicks"), key, "")
		}
		d.Pipe(textTopic("asks"), "anyone", key)
	}
	wantRead(t, d, textTopic("out"), "A=0", "B=1", "C=2", "D=3")
}

func TestProcessorUsesWindowSessionAndVersionedStores(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	windows := b.WindowStore[string, string]("windows", 10*time.Millisecond, 50*time.Millisecond)
	sessions := b.SessionStore[string, string]("sessions", 50*time.Millisecond)
	versions := b.VersionedStore[string, string]("versions", time.Second)
	b.Stream(in).ProcessValues("keep", func(p *textContext) (textProcessor, error) {
		w, s, v := p.Window(windows), p.Session(sessions), p.Versioned(versions)
		return func(_ context.Context, r text) error {
			errs := []error{w.Put(r.Key, r.Time, r.Value), s.Put(r.Key, r.Time, r.Time, r.Value), v.Put(r.Key, r.Value, r.Time)}
			var seen string
			for e, err := range w.All(state.Ascending) {
				seen += e.Value
				errs = append(errs, err)
			}
			seen += "/"
			for e, err := range s.All(state.Ascending) {
				seen += e.Value
				errs = append(errs, err)
			}
			early, _, err := v.GetAsOf(r.Key, time.UnixMilli(15))
			return errors.Join(append(errs, err, p.Forward(text{Value: seen + "/" + early.Value}))...)
		}, nil
	}, streams.Stores(windows, sessions, versions)).To(out)
	d := drive(t, b)
	d.PipeRecords(in, stampedText("k", "a", 10), stampedText("k", "b", 40))
	d.Restart()
	d.PipeRecords(in, stampedText("k", "c", 80))
	wantRead(t, d, out, "k=a/a/a", "k=ab/ab/a", "k=bc/bc/a")
}

func TestProcessorFailureLeavesNoTraceEvenIfItIsSwallowed(t *testing.T) {
	for _, commitEvery := range []int{1, 100} {
		in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder(streams.OnProcessError(streams.Skip()))
		seen := b.KeyValueStore[string, string]("seen")
		results := b.Stream(in).Process("store", func(p *textContext) (textProcessor, error) {
			return func(_ context.Context, r text) error {
				err := p.KeyValue(seen).Put(r.Key, r.Value)
				_ = p.Forward(r)
				return err
			}, nil
		}, streams.Stores(seen))
		results.To(out)
		results.ForEach(func(_, v string) {
			if v == "bad" {
				panic(v)
			}
		})
		d := drive(t, b, testutil.CommitEvery(commitEvery))
		d.PipeRecords(in, text{Key: "a", Value: "1"}, text{Key: "a", Value: "bad"}, text{Key: "b", Value: "2"})
		d.Commit()
		wantRead(t, d, out, "a=1", "b=2")
		equal(t, d.Contents[string, string]("seen"), map[string]string{"a": "1", "b": "2"})
		equal(t, strings.HasPrefix(d.Counts().Dropped[0].Step, "for-each"), true)
	}
}

func TestProcessorMistakesFailBuild(t *testing.T) {
	idle := func(*textContext) (textProcessor, error) { return ignoreText, nil }
	for want, mistake := range map[string]func(*streams.Builder, streams.Stream[string, string]){
		"no processor uses it": func(b *streams.Builder, _ streams.Stream[string, string]) { b.KeyValueStore[string, string]("s") },
		"no serde for its values": func(b *streams.Builder, in streams.Stream[string, string]) {
			in.Process("p", idle, streams.Stores(b.KeyValueStore[string, struct{}]("s")))
		},
		"does not come from this Builder": func(_ *streams.Builder, in streams.Stream[string, string]) {
			in.Process("p", idle, streams.Stores(streams.NewBuilder().KeyValueStore[string, string]("s"), nil, streams.Table[int, int]{}))
		},
		`processor name "p" is already used`: func(_ *streams.Builder, in streams.Stream[string, string]) {
			in.Process("p", idle).Process("p", idle)
		},
		`store name "s" is already used`: func(b *streams.Builder, in streams.Stream[string, string]) {
			in.Process("p", idle, streams.Stores(b.KeyValueStore[string, string]("s"), b.KeyValueStore[string, string]("s")))
		},
		"partitioned by another type": func(b *streams.Builder, in streams.Stream[string, string]) {
			in.Process("p", idle, streams.Stores(b.Table("t", streams.NewTopic("t", serde.Int64(), serde.String()))))
		},
		"different partitioners": func(b *streams.Builder, in streams.Stream[string, string]) {
			shared := streams.Stores(b.KeyValueStore[string, string]("s"))
			in.Process("p", idle, shared)
			b.Stream(textTopic("other").WithPartitioner(func(string, int) int { return 0 })).Process("q", idle, shared)
		},
		"another processor has the timers": func(b *streams.Builder, in streams.Stream[string, string]) {
			shared := streams.Stores(b.TimerStore[string]("s", streams.EventTime))
			in.Process("p", idle, shared).Process("q", idle, shared)
		},
		"0 is no TimeDomain": func(b *streams.Builder, in streams.Stream[string, string]) {
			in.Process("p", idle, streams.Stores(b.TimerStore[string]("s", 0)))
		},
		"a function is nil": func(_ *streams.Builder, in streams.Stream[string, string]) { in.Process[string, string]("p", nil) },
	} {
		b := streams.NewBuilder()
		mistake(b, b.Stream(textTopic("in")))
		_, err := b.Build()
		wantError(t, err, want, "process_test.go")
	}
}

func TestProcessorMisuseIsExplained(t *testing.T) {
	noon := func(context.Context, time.Time) error { return nil }
	type setup func(p *textContext, other streams.KeyValueStore[string, string]) (textProcessor, error)
	for want, start := range map[string]setup{
		"no luck": func(*textContext, streams.KeyValueStore[string, string]) (textProcessor, error) {
			return nil, errors.New("no luck")
		},
		"nil Processor": func(*textContext, streams.KeyValueStore[string, string]) (textProcessor, error) { return nil, nil },
		`store "other" is not connected`: func(p *textContext, other streams.KeyValueStore[string, string]) (textProcessor, error) {
			return ignoreText, p.KeyValue(other).Put("", "")
		},
		"nothing in hand": func(p *textContext, _ streams.KeyValueStore[string, string]) (textProcessor, error) {
			return ignoreText, p.Forward(text{})
		},
		"at least a millisecond": func(p *textContext, _ streams.KeyValueStore[string, string]) (textProcessor, error) {
			p.Punctuate(0, streams.WallClock, noon)
			return ignoreText, nil
		},
		"after the processor started": func(p *textContext, _ streams.KeyValueStore[string, string]) (textProcessor, error) {
			return func(context.Context, text) error {
				p.Punctuate(time.Second, streams.WallClock, noon)
				return nil
			}, nil
		},
		"between 1970 and 2262": func(p *textContext, _ streams.KeyValueStore[string, string]) (textProcessor, error) {
			return func(context.Context, text) error { return p.Forward(stampedText("", "", -5)) }, nil
		},
	} {
		in, b := textTopic("in"), streams.NewBuilder()
		other := b.KeyValueStore[string, string]("other")
		b.Stream(in).Process("owner", func(*textContext) (textProcessor, error) { return ignoreText, nil }, streams.Stores(other))
		b.Stream(in).Process("misused", func(p *textContext) (textProcessor, error) { return start(p, other) })
		topology := build(t, b)
		wantError(t, driverFailure(func(t startFailure) {
			d := testutil.NewDriver(t, topology)
			defer d.Close()
			d.Pipe(in, "", "")
		}), want, "process misused")
	}
}

func TestProcessorReadsAGlobalTableWithoutARepartition(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	names := b.GlobalTable("names", textTopic("names"))
	b.Stream(in).SelectKey(valueAsID).ProcessValues("name", func(p *textContext) (textProcessor, error) {
		return func(_ context.Context, r text) error {
			name, _, err := p.GlobalTable(names).Get(r.Key)
			return errors.Join(err, p.Forward(text{Value: name}))
		}, nil
	}, streams.Stores(names)).To(out)
	topology := build(t, b)
	equal(t, strings.Contains(topology.Describe(), "repartition"), false)
	d := testutil.NewDriver(t, topology, testutil.Partitions(3))
	for _, key := range []string{"a", "b", "c"} {
		d.Pipe(textTopic("names"), key, strings.ToUpper(key))
		d.Pipe(in, "k", key)
	}
	wantRead(t, d, out, "a=A", "b=B", "c=C")
}
