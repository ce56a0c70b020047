package streams_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

type textStream = streams.Stream[string, string]

func TestStatelessStepsKeepNullAndEmptyApart(t *testing.T) {
	input := []text{
		{Key: "k", Value: "v"}, {Key: "", Value: ""}, {NullKey: true, Value: "v"}, {Key: "k", NullValue: true},
		{NullKey: true, NullValue: true},
	}
	unchanged := []string{"k=v", "=", "null=v", "k=null", "null=null"}
	rekeyed := []string{"k!=v", "!=", "!=v"}
	whole := func(_ context.Context, r text) (text, error) { return r, nil }
	for name, c := range map[string]struct {
		step    func(textStream) textStream
		want    []string
		dropped int64
	}{
		"copy":        {func(s textStream) textStream { return s }, unchanged, 0},
		"Repartition": {func(s textStream) textStream { return s.Repartition("again") }, unchanged, 0},
		"Peek":        {func(s textStream) textStream { return s.Peek(func(_, _ string) {}) }, unchanged, 0},
		"Filter": {func(s textStream) textStream { return s.Filter(func(_, v string) bool { return v == "v" }) },
			[]string{"k=v", "null=v", "k=null", "null=null"}, 0},
		"TryFilter": {func(s textStream) textStream {
			return s.TryFilter(func(context.Context, string, string) (bool, error) { return false, nil })
		}, []string{"k=null", "null=null"}, 0},
		"MapValues": {func(s textStream) textStream { return s.MapValues(func(v string) string { return v + "!" }) },
			[]string{"k=v!", "=!", "null=v!", "k=null", "null=null"}, 0},
		"FlatMapValues": {func(s textStream) textStream { return s.FlatMapValues(strings.Fields) },
			[]string{"k=v", "null=v", "k=null", "null=null"}, 0},
		"SelectKey": {func(s textStream) textStream { return s.SelectKey(func(k, _ string) string { return k + "!" }) }, rekeyed, 2},
		"Map": {func(s textStream) textStream {
			return s.Map(func(k, v string) (string, string) { return k + "!", v })
		}, rekeyed, 2},
		"FlatMap": {func(s textStream) textStream {
			return s.FlatMap(func(k, v string) []streams.Pair[string, string] {
				return []streams.Pair[string, string]{{Key: k + "!", Value: v}}
			})
		}, rekeyed, 2},
		"MapRecords":      {func(s textStream) textStream { return s.MapRecords(whole) }, unchanged, 0},
		"MapRecordValues": {func(s textStream) textStream { return s.MapRecordValues(whole) }, unchanged, 0},
		"FlatMapRecords": {func(s textStream) textStream {
			return s.FlatMapRecords(func(_ context.Context, r text) ([]text, error) { return []text{r}, nil })
		}, unchanged, 0},
		"FilterRecords": {func(s textStream) textStream {
			return s.FilterRecords(func(_ context.Context, r text) (bool, error) { return r.NullKey != r.NullValue, nil })
		}, []string{"null=v", "k=null"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
			c.step(b.Stream(in)).To(out)
			d := drive(t, b)
			d.PipeRecords(in, input...)
			wantRead(t, d, out, c.want...)
			equal(t, d.Dropped("null value"), c.dropped)
		})
	}
}

func TestNilBytesAreEmptyAndNotNull(t *testing.T) {
	in, out := textTopic("in"), streams.NewTopic("out", serde.Bytes(), serde.Bytes())
	b := streams.NewBuilder()
	b.Stream(in).Map(func(_, _ string) ([]byte, []byte) { return nil, nil }).ToTable("rows").ToStream().To(out)
	d := drive(t, b)
	d.Pipe(in, "k", "v")
	d.Restart()
	wantRead(t, d, out, "[]=[]")
	value, found, err := d.KeyValue[[]byte, []byte]("rows", 0).Get(nil)
	if err != nil || !found || len(value) != 0 {
		t.Fatalf("the restored row is %q, %v, %v; want an empty value", value, found, err)
	}
}

func TestEveryMapperCanReturnATombstone(t *testing.T) {
	gone := fmt.Errorf("wrapped: %w", streams.ErrTombstone)
	for name, step := range map[string]func(textStream) textStream{
		"TryMapValues": func(s textStream) textStream {
			return s.TryMapValues(func(context.Context, string, string) (string, error) { return "x", gone })
		},
		"TryFlatMapValues": func(s textStream) textStream {
			return s.TryFlatMapValues(func(context.Context, string, string) ([]string, error) { return nil, gone })
		},
		"TryMap": func(s textStream) textStream {
			return s.TryMap(func(_ context.Context, k, v string) (string, string, error) { return k, v, gone })
		},
		"MapRecords": func(s textStream) textStream {
			return s.MapRecords(func(_ context.Context, r text) (text, error) { return r, gone })
		},
		"MapRecordValues": func(s textStream) textStream {
			return s.MapRecordValues(func(context.Context, text) (text, error) { return text{}, gone })
		},
	} {
		t.Run(name, func(t *testing.T) {
			in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
			step(b.Stream(in)).To(out)
			d := drive(t, b)
			d.Pipe(in, "k", "v")
			wantRead(t, d, out, "k=null")
		})
	}
}

func TestBranchSendsEachRecordOneWay(t *testing.T) {
	in, short, rest := textTopic("in"), textTopic("short"), textTopic("rest")
	b := streams.NewBuilder()
	branches := b.Stream(in).Branch(func(_, v string) bool { return len(v) < 2 }, func(_, v string) bool { return len(v) < 3 })
	branches[0].To(short)
	branches[2].To(rest)
	d := drive(t, b)
	d.PipeRecords(in, text{Key: "k", Value: "a"}, text{Key: "k", Value: "ab"}, text{Key: "k", Value: "abc"},
		text{Key: "k", NullValue: true})
	wantRead(t, d, short, "k=a")
	wantRead(t, d, rest, "k=abc", "k=null")
	equal(t, d.Dropped("unused branch"), 1)
}

func TestForEachFormsDifferOnTombstones(t *testing.T) {
	in, b := textTopic("in"), streams.NewBuilder()
	var seen []string
	s := b.Stream(in)
	s.ForEach(func(k, _ string) { seen = append(seen, "value of "+k) })
	s.ForEachRecord(func(_ context.Context, r text) error {
		seen = append(seen, "record of "+r.Key)
		return nil
	})
	drive(t, b).PipeRecords(in, text{Key: "a"}, text{Key: "b", NullValue: true})
	equal(t, seen, []string{"value of a", "record of a", "record of b"})
}

func TestBacklogsOfSeveralTopicsMergeByTime(t *testing.T) {
	one, two, out := textTopic("one"), textTopic("two"), textTopic("out")
	b := streams.NewBuilder()
	b.StreamAll([]streams.Topic[string, string]{one, two}).To(out)
	d := drive(t, b)
	dated := func(ms int64) text { return text{Key: "k", Value: fmt.Sprint(ms), Time: time.UnixMilli(ms)} }
	d.Queue(one, dated(2), dated(5), dated(1))
	d.Queue(two, dated(3), dated(4), dated(6))
	d.Commit()
	wantRead(t, d, out, "k=2", "k=3", "k=4", "k=5", "k=1", "k=6")
}

func TestHeadersTravelWithTheirRecord(t *testing.T) {
	in, left, right, counts := textTopic("in"), textTopic("left"), textTopic("right"), countTopic("counts")
	tag := func(name string) func(context.Context, text) (text, error) {
		return func(_ context.Context, r text) (text, error) {
			r.Headers = append(r.Headers, serde.Header{Key: name, Value: []byte("1")})
			return r, nil
		}
	}
	b := streams.NewBuilder()
	tagged := b.Stream(in).MapRecordValues(tag("both"))
	// The table holds its record back while the other branch appends.
	tagged.MapRecordValues(tag("left")).ToTable("latest").ToStream().To(left)
	tagged.MapRecordValues(tag("right")).To(right)
	tagged.GroupBy(func(_, v string) string { return v }).Count("counts").ToStream().To(counts)
	d := drive(t, b)
	given := []serde.Header{{Key: "twice", Value: nil}, {Key: "twice", Value: []byte{}}}
	d.PipeRecords(in, text{Key: "k", Value: "v", Headers: given})

	show := func(headers []serde.Header) (shown string) {
		for _, h := range headers {
			shown += fmt.Sprintf("%s:%#v ", h.Key, h.Value)
		}
		return shown
	}
	common := "twice:[]byte(nil) twice:[]byte{} both:[]byte{0x31} "
	equal(t, show(d.Read(left)[0].Headers), common+"left:[]byte{0x31} ")
	equal(t, show(d.Read(right)[0].Headers), common+"right:[]byte{0x31} ")
	equal(t, show(d.Read(counts)[0].Headers), common)
}

func TestInputCannotPoseAsAProgressMarker(t *testing.T) {
	in, out := textTopic("in"), textTopic("out")
	b := streams.NewBuilder(streams.OnProduceError(streams.Skip()))
	b.Stream(in).Repartition("again").To(out)
	d := drive(t, b)
	d.PipeRecords(in, text{NullKey: true, NullValue: true, Headers: []serde.Header{{Key: "__millrace.progress"}}},
		text{Key: "k", Value: "v"})
	wantRead(t, d, out, "k=v")
	equal(t, d.Dropped("produce error"), 1)
}

func TestMappersSetTimesThatKafkaCanHold(t *testing.T) {
	in, out, b := streams.NewTopic("in", serde.String(), serde.Int64()), countTopic("out"), streams.NewBuilder()
	b.Stream(in).MapRecordValues(func(_ context.Context, r streams.Record[string, int64]) (streams.Record[string, int64], error) {
		r.Time = (time.Time{})
		if r.Value != 0 {
			r.Time = time.UnixMilli(r.Value)
		}
		return r, nil
	}).To(out)
	d := drive(t, b)
	d.PipeAt(in, "kept", 0, time.UnixMilli(7))
	d.PipeAt(in, "set", 9, time.UnixMilli(7))
	got := d.Read(out)
	equal(t, []int64{got[0].Time.UnixMilli(), got[1].Time.UnixMilli()}, []int64{7, 9})
	wantError(t, d.TryPipeRecords(in, streams.Record[string, int64]{Value: -5}), "-5 ms", "offset 2")
}

func TestExtractorDatesRecordsOnceAtTheSource(t *testing.T) {
	raw, out := textTopic("in"), textTopic("out")
	in := raw.WithTimestamp(func(r text) (time.Time, error) {
		if r.Value == "" {
			return time.Time{}, nil
		}
		return time.Parse(time.DateOnly, r.Value)
	})
	b := streams.NewBuilder()
	b.Stream(in).MapValues(func(string) string { return "no date" }).Repartition("again").To(out)
	d := drive(t, b)
	d.PipeRecords(raw, text{Value: "2024-02-29"}, text{Value: ""}, text{Value: "1969-12-31"})
	got := d.Read(out)
	equal(t, len(got), 1)
	equal(t, got[0].Time, time.Date(2024, time.February, 29, 0, 0, 0, 0, time.UTC))
	equal(t, d.Dropped("timestamp before 1970"), 2)

	err := d.TryPipeRecords(raw, text{Value: "yesterday"})
	wantError(t, err, "cannot decode", "offset 3", "yesterday")
	if _, ok := errors.AsType[*time.ParseError](err); !ok {
		t.Errorf("the cause is lost: %v", err)
	}
}

func TestTimesOutsideKafkasRangeAreDecodeErrors(t *testing.T) {
	for ms, want := range map[int64]string{-1: "before 1970", 1_700_000_000_000_000: "check the unit"} {
		in, b := textTopic("in"), streams.NewBuilder()
		b.Stream(in).To(textTopic("out"))
		wantError(t, drive(t, b).TryPipeRecords(in, text{Time: time.UnixMilli(ms)}), "cannot decode", want)
	}
}

func TestKeysArePlacedAsJavaPlacesThem(t *testing.T) {
	// The producer of "in" has another hash, which puts user-4 in partition 9.
	in, out, counts := textTopic("in"), textTopic("out"), countTopic("counts")
	foreign := in.WithPartitioner(func(string, int) int { return 9 })
	b := streams.NewBuilder()
	s := b.Stream(in)
	s.To(out)
	s.GroupByKey().Count("in-place")
	s.Repartition("mended").GroupByKey().Count("moved").ToStream().To(counts)
	d := drive(t, b, testutil.Partitions(12))
	d.Pipe(foreign, "user-4", "v")

	equal(t, pairs(d.ReadPartition(out, 7)), []string{"user-4=v"})
	equal(t, pairs(d.ReadPartition(countTopic("test-in-place-changelog"), 9)), []string{"user-4=1"})
	equal(t, pairs(d.ReadPartition(countTopic("test-moved-changelog"), 7)), []string{"user-4=1"})
}

func TestVerifyPartitioningFindsAnotherProducersHash(t *testing.T) {
	in := textTopic("in")
	foreign := in.WithPartitioner(func(string, int) int { return 9 })
	run := func(declared streams.Topic[string, string]) error {
		b := streams.NewBuilder()
		b.Stream(declared, streams.VerifyPartitioning()).To(textTopic("out"))
		return drive(t, b, testutil.Partitions(12)).TryPipeRecords(foreign, text{NullKey: true}, text{Key: "user-4"})
	}
	wantError(t, run(in), "partition 9", "belongs in partition 7", "WithPartitioner")
	if err := run(foreign); err != nil {
		t.Fatal(err)
	}
}

func TestCustomPartitioners(t *testing.T) {
	in := textTopic("in")
	byLength := func(key string, _ int) int { return len(key) }
	byKey := textTopic("by-key").WithPartitioner(byLength)
	byRecord := textTopic("by-record").WithRecordPartitioner(func(r text, _ int) int { return len(r.Value) })
	b := streams.NewBuilder()
	s := b.Stream(in)
	s.To(byKey)
	s.To(byRecord)
	s.Repartition("wide", streams.Partitions(5), streams.PartitionBy(byLength))
	d := drive(t, b, testutil.Partitions(3))
	d.Pipe(in, "ab", "v")
	equal(t, pairs(d.ReadPartition(byKey, 2)), []string{"ab=v"})
	equal(t, pairs(d.ReadPartition(byRecord, 1)), []string{"ab=v"})
	equal(t, pairs(d.ReadPartition(textTopic("test-wide-repartition"), 2)), []string{"ab=v"})
	wantError(t, d.TryPipeRecords(in, text{Key: "abc"}), "cannot produce", `partition 3 of topic "by-key", which has 3`)
}

func TestToEachRoutesByRecord(t *testing.T) {
	in, b := textTopic("in"), streams.NewBuilder()
	b.Stream(in).ToEach(func(r text) streams.Topic[string, string] { return textTopic("for-" + r.Key) })
	d := drive(t, b)
	d.PipeRecords(in, text{Key: "a", Value: "1"}, text{Key: "b", NullValue: true}, text{Key: "a", Value: "2"})
	wantRead(t, d, textTopic("for-a"), "a=1", "a=2")
	wantRead(t, d, textTopic("for-b"), "b=null")
	wantError(t, d.TryPipeRecords(in, text{Key: "../x\n"}), "cannot produce", `"for-../x\n" is not a valid name`)
}

func TestPatternReadsWholeNamesAndNotItsOwnOutput(t *testing.T) {
	out, b := textTopic("log-all"), streams.NewBuilder()
	b.Stream(streams.NewTopicPattern("log-.*", serde.String(), serde.String())).To(out)
	d := drive(t, b, testutil.TopicPartitions("log-a", 1), testutil.TopicPartitions("log-b", 2), testutil.TopicPartitions("blog-c", 1))
	d.Pipe(textTopic("log-a"), "k", "a")
	d.Pipe(textTopic("log-b"), "k", "b")
	wantRead(t, d, out, "k=a", "k=b")
}
