package operator_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

func read[K, V any](b *operator.Builder, topic streams.Topic[K, V]) operator.Stream[K, V] {
	return operator.Source(b.Step("source", "", nil), operator.Topic[K, V](topic), false)
}

// collect keeps the messages of a port.
func collect[M any](in operator.Port) *[]M {
	var messages []M
	in.Builder.Step("collect", "", nil).Add(func(s *task.Step) error {
		task.Receive(s, 0, func(m M) error {
			messages = append(messages, m)
			return nil
		})
		return nil
	}, in)
	return &messages
}

func drive(t *testing.T, b *operator.Builder, options ...testutil.DriverOption) *testutil.Driver {
	t.Helper()
	plan, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	return testutil.NewDriver(t, (*streams.Topology)(topology.NewHandle(plan, b.Late)), options...)
}

func TestErasingAStreamLosesNothing(t *testing.T) {
	place := operator.Partitioner[string](func(string, int) int { return 0 })
	for _, in := range []operator.Stream[string, int64]{
		{},
		{Keys: operator.Keying[string]{Serde: serde.String(), Partitioner: &place, RepartitionRequired: true}, Values: serde.Int64()},
	} {
		erased := operator.Erase(in)
		// What is unknown must not become a nil pointer inside an interface.
		wantEqual(t, erased.Keys.Partitioner == nil, in.Keys.Partitioner == nil)
		wantEqual(t, erased.Values == nil, in.Values == nil)
		if back := operator.TypedStream[string, int64](erased); back.Keys != in.Keys || back.Values != in.Values {
			t.Errorf("%+v came back as %+v", in, back)
		}
	}
}

func TestKeysAreCopartitionedOnlyIfPlacedAlike(t *testing.T) {
	first, second := new(operator.Partitioner[string]), new(operator.Partitioner[string])
	text, json := serde.String(), serde.JSON[string]()
	type keying = operator.AnyKeying
	for name, c := range map[string]struct {
		a, b keying
		want bool
	}{
		"one serde":                   {keying{Serde: text}, keying{Serde: serde.String()}, true},
		"two serdes":                  {keying{Serde: text}, keying{Serde: json}, false},
		"two serdes, one partitioner": {keying{Serde: text, Partitioner: first}, keying{Serde: json, Partitioner: first}, true},
		"two partitioners":            {keying{Serde: text, Partitioner: first}, keying{Serde: text, Partitioner: second}, false},
		"moved keys":                  {keying{Serde: text}, keying{Serde: text, RepartitionRequired: true}, false},
	} {
		if c.a.CopartitionedWith(c.b) != c.want || c.b.CopartitionedWith(c.a) != c.want {
			t.Errorf("%s: want %t both ways", name, c.want)
		}
	}
}

// A source, a sink and a store each reuse one key and one value for all their records.
func TestNullsCarryNothingOfEarlierRecords(t *testing.T) {
	var b operator.Builder
	in := streams.NewTopic("in", serde.String(), serde.String())
	crossed := operator.TypedStream[string, string](operator.Erase(read(&b, in)).Repartition("crossed", nil))
	table := operator.ToTable(b.Step("table", "rows", nil), crossed)
	table.NeedOld()
	records, changes := collect[record.Record[string, string]](crossed.Port), collect[record.Change[string, string]](table.Port)
	d := drive(t, &b)
	type input = streams.Record[string, string]
	d.PipeRecords(in, input{Key: "a", Value: "1"}, input{Key: "a", NullValue: true}, input{NullKey: true, Value: "2"}, input{Key: "b"})

	type typed = record.Record[string, string]
	now := d.Now().UnixMilli()
	set, deleted, empty := typed{Key: "a", Value: "1", Time: now}, typed{Key: "a", NullValue: true, Time: now}, typed{Key: "b", Time: now}
	wantEqual(t, *records, []typed{set, deleted, {NullKey: true, Value: "2", Time: now}, empty})
	wantEqual(t, *changes, []record.Change[string, string]{{Record: set}, {Record: deleted, Old: "1", HasOld: true}, {Record: empty}})
}

func TestReducerOwnsEveryValueThatItIsGiven(t *testing.T) {
	var b operator.Builder
	in := streams.NewTopic("in", serde.String(), serde.JSON[[]int]())
	source := read(&b, in)
	// It keeps the new value, and changes it in place.
	add := func(_ context.Context, _, value, acc any) error {
		kept := *value.(*[]int)
		kept[0] += (*acc.(*[]int))[0]
		*acc.(*[]int) = kept
		return nil
	}
	operator.Aggregate[string, []int](operator.Erase(source), "sums", nil, operator.Reducer(add, add))
	sibling := collect[record.Record[string, []int]](source.Port)
	d := drive(t, &b, testutil.CommitEvery(100))
	for _, n := range []int{1, 10, 100} {
		d.Pipe(in, "a", []int{n})
		value := (*sibling)[len(*sibling)-1].Value
		wantEqual(t, value, []int{n})
		value[0] = -1
	}
	wantEqual(t, d.Contents[string, []int]("sums"), map[string][]int{"a": {111}})
}

func TestPartialResultsStartAfreshAfterEachCommit(t *testing.T) {
	var b operator.Builder
	in := streams.NewTopic("in", serde.String(), serde.String())
	moved := operator.Erase(read(&b, in))
	moved.Keys.RepartitionRequired = true
	operator.Aggregate[string, int64](moved, "counts", []operator.Option{operator.Combine.Is(true)}, operator.Counter(1))
	d := drive(t, &b, testutil.CommitEvery(100))
	for _, keys := range []string{"aabc", "c", "dda"} {
		for _, key := range keys {
			d.Pipe(in, string(key), "")
		}
		d.Commit()
	}
	var partials []streams.Pair[string, int64]
	for _, r := range d.Read(streams.NewTopic("test-counts-combined-repartition", serde.String(), serde.Int64())) {
		partials = append(partials, streams.Pair[string, int64]{Key: r.Key, Value: r.Value})
	}
	wantEqual(t, partials, []streams.Pair[string, int64]{
		{Key: "a", Value: 2}, {Key: "b", Value: 1}, {Key: "c", Value: 1}, {Key: "c", Value: 1}, {Key: "d", Value: 2}, {Key: "a", Value: 1},
	})
	wantEqual(t, d.Contents[string, int64]("counts"), map[string]int64{"a": 3, "b": 1, "c": 2, "d": 2})
}

func TestCountRepartitionsValuesAsNoBytes(t *testing.T) {
	type noSerde struct{ N int }
	var b operator.Builder
	in := streams.NewTopic("in", serde.String(), serde.JSON[noSerde]())
	moved := operator.Erase(read(&b, in))
	moved.Keys.RepartitionRequired = true
	moved.Values = nil
	operator.Aggregate[string, int64](moved, "counts", nil, operator.Counter(1))
	d := drive(t, &b)
	d.Pipe(in, "a", noSerde{7})
	crossed := d.Read(streams.NewTopic("test-counts-repartition", serde.String(), serde.String()))
	if len(crossed) != 1 || crossed[0].NullValue || crossed[0].Value != "" {
		t.Fatalf("the topic has %+v, want one empty value", crossed)
	}
	wantEqual(t, d.Contents[string, int64]("counts"), map[string]int64{"a": 1})
}

func TestSerdeIsTheOptionsOrUpstreamsOrTheBuilders(t *testing.T) {
	given, upstream, registered := serde.JSON[string](), serde.JSON[string](), serde.JSON[string]()
	var b operator.Builder
	require := func(known serde.Serde[string], options ...operator.Option) *operator.SerdeRef[string] {
		step := b.Step("step", "", options)
		return operator.RequireSerde(step, "values", operator.SerdeOption(step, operator.ValueSerde, known))
	}
	slots := []*operator.SerdeRef[string]{require(upstream, operator.ValueSerde.Is(given)), require(upstream), require(nil)}
	operator.Use(&b, registered) // Late, since only Build settles the slots.
	read(&b, streams.NewTopic("in", serde.String(), serde.String()))
	drive(t, &b)
	if !slices.EqualFunc(slots, []serde.Serde[string]{given, upstream, registered},
		func(slot *operator.SerdeRef[string], want serde.Serde[string]) bool { return slot.Serde == want }) {
		t.Fatalf("the serdes are %p, %p and %p", slots[0].Serde, slots[1].Serde, slots[2].Serde)
	}
}

// With their types taken off, these options are checked by Build and not by the compiler.
func TestBuildRefusesOptionsOfOtherTypes(t *testing.T) {
	var b operator.Builder
	in := operator.Erase(read(&b, streams.NewTopic("in", serde.String(), serde.String())))
	in.Repartition("keys", []operator.Option{operator.KeySerde.Is(serde.Int64())})
	in.Repartition("placed", []operator.Option{operator.Option(streams.PartitionBy(func(int, int) int { return 0 }))})
	add := func(context.Context, any, any, any) error { return errors.ErrUnsupported }
	merge := operator.Option(streams.CombineWith(func(a, _ int) int { return a }))
	operator.Aggregate[string, string](in, "merged", []operator.Option{merge}, operator.Folder(func(any) {}, add))
	_, err := b.Build()
	for _, want := range []string{
		"which is no serde for string",
		"PartitionBy needs a function of the stream's key type, string",
		"CombineWith needs a function of two accumulators, of type string",
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error does not say %q: %v", want, err)
		}
	}
}
