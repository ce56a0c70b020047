package operator_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func textTopic(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func mutedDriver(t *testing.T, b *streams.Builder, options ...testutil.DriverOption) *testutil.Driver {
	t.Helper()
	built, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	return testutil.NewDriver(t, built, append(options, testutil.Muted())...)
}

func valuesOf(records []streams.Record[string, string]) (values []string) {
	for _, r := range records {
		values = append(values, r.Value)
	}
	return values
}

func TestAMutedTopologyKeepsItsStateAndLetsNothingOut(t *testing.T) {
	in, out, routed, dead := textTopic("in"), textTopic("out"), textTopic("routed"), textTopic("dead")
	b := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter(dead.Name())))
	good := b.Stream(in).TryMapValues(func(_ context.Context, _, v string) (string, error) {
		if v == "bad" {
			return "", errors.New("bad")
		}
		return v, nil
	})
	var peeked, called []string
	good.Peek(func(_, v string) { peeked = append(peeked, v) }).ForEach(func(_, v string) { called = append(called, v) })
	good.ToEach(func(streams.Record[string, string]) streams.Topic[string, string] { return routed })
	good.Repartition("spread").GroupByKey().Reduce("joined", func(a, b string) string { return a + b }).ToStream().To(out)
	d := mutedDriver(t, b, testutil.Partitions(2))
	d.Pipe(in, "k", "a")
	d.Pipe(in, "k", "bad")
	d.Restart()
	d.Pipe(in, "k", "b")
	wantEqual(t, d.Contents[string, string]("joined"), map[string]string{"k": "ab"})
	byKind := map[string]int64{}
	for output, count := range d.Counts().Muted {
		kind, _, _ := strings.Cut(output, " at ")
		byKind[kind] = count
	}
	wantEqual(t, byKind, map[string]int64{"out": 2, "dead": 1, "sink": 2, "for-each": 2})
	wantEqual(t, d.Counts().Dropped[0].DeadLettered, false)

	d.Unmute()
	d.Pipe(in, "k", "c")
	d.Restart()
	d.Pipe(in, "later", "bad")
	wantEqual(t, valuesOf(d.Read(out)), []string{"abc"})
	wantEqual(t, valuesOf(d.Read(routed)), []string{"c"})
	wantEqual(t, len(d.Read(dead)), 1)
	wantEqual(t, called, []string{"c"})
	wantEqual(t, peeked, []string{"a", "b", "c"})
}

func TestAMutedOutputStillRefusesWhatItsTopicWould(t *testing.T) {
	in := textTopic("in")
	b := streams.NewBuilder(streams.OnProduceError(streams.Skip()))
	rows := b.Table("rows", in).ToStream()
	rows.To(textTopic("first"))
	rows.MapValues(func(v string) string { return strings.Repeat(v, 100) }).To(textTopic("long"))
	d := mutedDriver(t, b, testutil.MaxRecordBytes(500))
	d.Pipe(in, "fits", "x")
	d.Pipe(in, "too long", "xxxxxxxxxx")
	wantEqual(t, d.Contents[string, string]("rows"), map[string]string{"fits": "x"})
	wantEqual(t, d.Counts().Muted, map[string]int64{"first": 1, "long": 1})
}

func TestUserCodeKnowsWhetherItIsMuted(t *testing.T) {
	in := textTopic("in")
	var inProcessor, inCall []bool
	b := streams.NewBuilder()
	b.Stream(in).ProcessValues("ask", func(p *streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
		return func(ctx context.Context, r streams.Record[string, string]) error {
			inProcessor = append(inProcessor, streams.Muted(ctx))
			return p.Forward(r)
		}, nil
	}).MapValuesAsync("call", func(ctx context.Context, _, v string) (string, error) {
		inCall = append(inCall, streams.Muted(ctx))
		return v, nil
	}).To(textTopic("out"))
	d := mutedDriver(t, b)
	d.Pipe(in, "k", "before")
	d.Unmute()
	d.Pipe(in, "k", "after")
	wantEqual(t, inProcessor, []bool{true, false})
	wantEqual(t, inCall, []bool{true, false})
	wantEqual(t, streams.Muted(t.Context()), false)
}
