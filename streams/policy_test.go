package streams_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

var errPoison = errors.New("poison")

// hookedSerde shows each value to a hook, which may refuse it.
type hookedSerde[T any] struct {
	serde.Serde[T]
	onEncode, onDecode func(T) error
}

func (s *hookedSerde[T]) Encode(c serde.Context, dst []byte, v T) ([]byte, error) {
	if s.onEncode != nil {
		if err := s.onEncode(v); err != nil {
			return dst, err
		}
	}
	return s.Serde.Encode(c, dst, v)
}

func (s *hookedSerde[T]) Decode(c serde.Context, data []byte) (T, error) {
	v, err := s.Serde.Decode(c, data)
	if err == nil && s.onDecode != nil {
		err = s.onDecode(v)
	}
	return v, err
}

// faultPlace is a point in the pipeline of startFaulty.
type faultPlace struct {
	name, stage string
	policy      func(streams.ErrorPolicy) streams.BuilderOption
}

var faultPlaces = []faultPlace{
	{"source serde", "decode", streams.OnDecodeError},
	{"extractor", "decode", streams.OnDecodeError},
	{"mapper before any state", "process", streams.OnProcessError},
	{"half-changed accumulator", "process", streams.OnProcessError},
	{"store serde at flush", "process", streams.OnProcessError},
	{"mapper at flush", "process", streams.OnProcessError},
	{"sink serde at flush", "produce", streams.OnProduceError},
}

// startFaulty copies each value, and gathers each key's values in a list. It calls
// fault at one place, when it meets the value "bad".
func startFaulty(t *testing.T, place faultPlace, policy streams.ErrorPolicy, commitEvery int, fault func() error) *testutil.Driver {
	at := func(name string) func(string) error {
		return func(v string) error {
			if name == place.name && strings.Contains(v, "bad") {
				return fault()
			}
			return nil
		}
	}
	in := streams.NewTopic("in", serde.String(), &hookedSerde[string]{Serde: serde.String(), onDecode: at("source serde")}).
		WithTimestamp(func(r text) (time.Time, error) { return r.Time, at("extractor")(r.Value) })
	stored := &hookedSerde[*[]string]{Serde: serde.JSON[*[]string](), onEncode: func(list *[]string) error {
		return at("store serde at flush")(strings.Join(*list, "+"))
	}}
	b := streams.NewBuilder(place.policy(policy))
	s := b.Stream(in)
	s.To(textTopic("copy"))
	s.TryMapValues(func(_ context.Context, _, v string) (string, error) { return v, at("mapper before any state")(v) }).
		GroupByKey().
		TryAggregate("lists", func() *[]string {
			return new([]string)
		}, func(_ context.Context, _, v string, list *[]string) (*[]string, error) {
			*list = append(*list, v)
			return list, at("half-changed accumulator")(v)
		}, streams.ValueSerde(stored)).
		ToStream().
		TryMapValues(func(_ context.Context, _ string, list *[]string) (string, error) {
			return strings.Join(*list, "+"), at("mapper at flush")(strings.Join(*list, "+"))
		}).
		To(streams.NewTopic("out", serde.String(), &hookedSerde[string]{Serde: serde.String(), onEncode: at("sink serde at flush")}))
	return drive(t, b, testutil.CommitEvery(commitEvery))
}

func faultyInput() []text {
	return []text{
		{Key: "k", Value: "a"},
		{Key: "k", Value: "bad", Time: time.UnixMilli(42), Headers: []serde.Header{{Key: "trace", Value: []byte("7")}}},
		{Key: "k", Value: "c"},
	}
}

func eachFaultPlace(t *testing.T, test func(t *testing.T, place faultPlace, commitEvery int)) {
	for _, place := range faultPlaces {
		for _, commitEvery := range []int{1, 3} {
			t.Run(fmt.Sprint(place.name, ", commit every ", commitEvery), func(t *testing.T) { test(t, place, commitEvery) })
		}
	}
}

// wantGathered checks that the copy, the output and the changelog hold just these values.
func wantGathered(t *testing.T, d *testutil.Driver, values ...string) {
	t.Helper()
	d.Commit()
	wantRead(t, d, textTopic("copy"), strings.Split("k="+strings.Join(values, " k="), " ")...)
	out := d.Read(textTopic("out"))
	equal(t, out[len(out)-1].Value, strings.Join(values, "+"))
	equal(t, *d.Contents[string, *[]string]("lists")["k"], values)
	d.Restart()
	equal(t, *d.Contents[string, *[]string]("lists")["k"], values)
}

func TestStopNamesTheRecordAndCommitsNothingFromItOn(t *testing.T) {
	eachFaultPlace(t, func(t *testing.T, place faultPlace, commitEvery int) {
		cause := errPoison
		d := startFaulty(t, place, streams.Stop(), commitEvery, func() error { return cause })
		err := d.TryPipeRecords(textTopic("in"), faultyInput()...)
		wantError(t, err, "cannot "+place.stage, `topic "in" partition 0 offset 1`, "poison", "streams.On")
		if e, ok := errors.AsType[*streams.RecordError](err); !ok || e.Offset != 1 || !errors.Is(err, errPoison) {
			t.Fatalf("%#v is not the record's error", err)
		}
		for _, r := range d.Read(textTopic("test-lists-changelog")) {
			equal(t, r.Value, `["a"]`)
		}
		cause = nil
		d.Restart()
		wantGathered(t, d, "a", "bad", "c")
	})
}

func TestSkipLeavesNoTraceOfTheRecord(t *testing.T) {
	eachFaultPlace(t, func(t *testing.T, place faultPlace, commitEvery int) {
		for _, fault := range []func() error{func() error { return errPoison }, func() error { panic("poison") }} {
			d := startFaulty(t, place, streams.Skip(), commitEvery, fault)
			d.PipeRecords(textTopic("in"), faultyInput()...)
			wantGathered(t, d, "a", "c")
			equal(t, d.Dropped(place.stage+" error"), 1)
			equal(t, d.Counts().Processed, 2)
		}
	})
}

func TestPolicyOfAnotherStageDoesNotApply(t *testing.T) {
	eachFaultPlace(t, func(t *testing.T, place faultPlace, commitEvery int) {
		for _, other := range faultPlaces {
			if other.stage != place.stage {
				place.policy = other.policy
				d := startFaulty(t, place, streams.Skip(), commitEvery, func() error { return errPoison })
				wantError(t, d.TryPipeRecords(textTopic("in"), faultyInput()...), "cannot "+place.stage, "offset 1")
			}
		}
	})
}

func headerValues(headers []serde.Header) (names []string, values map[string]string) {
	values = map[string]string{}
	for _, h := range headers {
		names = append(names, h.Key)
		values[h.Key] = string(h.Value)
	}
	return names, values
}

func TestDeadLetterHoldsTheOriginalRecordAndItsPlace(t *testing.T) {
	const prefix = "__streams.errors."
	eachFaultPlace(t, func(t *testing.T, place faultPlace, commitEvery int) {
		d := startFaulty(t, place, streams.DeadLetter("dead"), commitEvery, func() error { return errPoison })
		d.PipeRecords(textTopic("in"), faultyInput()...)
		wantGathered(t, d, "a", "c")
		dead := d.Read(textTopic("dead"))
		equal(t, pairs(dead), []string{"k=bad"})
		equal(t, dead[0].Time.UnixMilli(), 42)
		names, values := headerValues(dead[0].Headers)
		equal(t, names, []string{
			"trace", prefix + "exception", prefix + "message", prefix + "stacktrace", prefix + "topic",
			prefix + "partition", prefix + "offset",
		})
		equal(t, []string{values["trace"], values[prefix+"topic"], values[prefix+"partition"], values[prefix+"offset"]},
			[]string{"7", "in", "0", "1"})
		wantError(t, errors.New(values[prefix+"message"]), "poison")
		equal(t, d.Dropped(place.stage+" error"), 1)
		equal(t, d.Counts().Dropped[0].DeadLettered, true)
	})
}

func TestDeadLetterKeepsNullsAndBoundsAPanicsText(t *testing.T) {
	in, b := textTopic("in"), streams.NewBuilder(streams.OnProcessError(streams.DeadLetter("dead")))
	b.Stream(in).ForEachRecord(func(context.Context, text) error { panic(strings.Repeat("é", 1<<20)) })
	d := drive(t, b)
	d.PipeRecords(in, text{NullKey: true}, text{NullValue: true}, text{Key: "\xff", Value: "\x00"})
	dead := d.Read(textTopic("dead"))
	equal(t, pairs(dead), []string{"null=", "=null", "\xff=\x00"})
	_, values := headerValues(dead[0].Headers)
	wantError(t, errors.New(values["__streams.errors.stacktrace"]), "for-each at policy_test.go:", "goroutine")
	if message := values["__streams.errors.message"]; len(message) > 4096 || strings.ToValidUTF8(message, "") != message {
		t.Errorf("the message has %d bytes, or is not UTF-8", len(message))
	}
}

func TestRecordTooLargeToDeadLetterStopsTheTask(t *testing.T) {
	in, b := countTopic("in"), streams.NewBuilder(streams.OnDecodeError(streams.DeadLetter("dead")))
	b.Stream(in).To(countTopic("out"))
	d := drive(t, b, testutil.MaxRecordBytes(1000))
	wantError(t, d.TryPipeRecords(textTopic("in"), text{Value: strings.Repeat("x", 800)}),
		"offset 0", "cannot be dead-lettered", "max.message.bytes")
}

func TestOutageIsWaitedOutWhateverThePolicy(t *testing.T) {
	eachFaultPlace(t, func(t *testing.T, place faultPlace, commitEvery int) {
		for _, policy := range []streams.ErrorPolicy{streams.Stop(), streams.DeadLetter("dead")} {
			cause := serde.Retryable(errPoison)
			d := startFaulty(t, place, policy, commitEvery, func() error { return cause })
			d.PipeRecords(textTopic("in"), faultyInput()...)
			for range 20 {
				d.Advance(time.Minute)
			}
			equal(t, d.Counts().Processed, 1)
			cause = nil
			d.Advance(30 * time.Second)
			wantGathered(t, d, "a", "bad", "c")
			equal(t, d.Counts().Dropped, nil)
		}
	})
}

func TestRetryThatPassesCountsTheRecordOnce(t *testing.T) {
	eachFaultPlace(t, func(t *testing.T, place faultPlace, commitEvery int) {
		cause := errPoison
		d := startFaulty(t, place, streams.Stop().AfterRetries(2, time.Second), commitEvery, func() error { return cause })
		d.PipeRecords(textTopic("in"), faultyInput()...)
		d.Advance(time.Second)
		cause = nil
		d.Advance(2 * time.Second)
		wantGathered(t, d, "a", "bad", "c")
	})
}

func TestRetriesBackOffAndThenGiveUp(t *testing.T) {
	var d *testutil.Driver
	var tries []int
	d = startFaulty(t, faultPlaces[2], streams.Skip().AfterRetries(4, 10*time.Second), 1, func() error {
		tries = append(tries, 60*d.Now().Minute()+d.Now().Second())
		return errPoison
	})
	d.PipeRecords(textTopic("in"), slices.Concat(faultyInput(), faultyInput())...)
	for range 40 {
		d.Advance(5 * time.Second)
	}
	equal(t, tries, []int{0, 10, 30, 60, 90, 90, 100, 120, 150, 180})
	wantGathered(t, d, "a", "c", "a", "c")
}

func TestValueThatOutgrowsItsChangelogChangesNothing(t *testing.T) {
	in, sizes := textTopic("in"), countTopic("sizes")
	start := func(policy streams.ErrorPolicy) *testutil.Driver {
		b := streams.NewBuilder(streams.OnProduceError(policy))
		b.Stream(in).GroupByKey().Reduce("joined", func(acc, v string) string { return acc + v }, streams.EmitEveryUpdate()).
			ToStream().MapValues(func(v string) int64 { return int64(len(v)) }).To(sizes)
		return drive(t, b, testutil.CommitEvery(3))
	}
	input := []text{
		{Key: "k", Value: strings.Repeat("x", 900_000)}, {Key: "k", Value: strings.Repeat("y", 200_000)}, {Key: "k", Value: "z"},
	}

	d := start(streams.Stop())
	wantError(t, d.TryPipeRecords(in, input...), "offset 1", "test-joined-changelog", "max.message.bytes")
	wantRead(t, d, sizes, "k=900000")

	d = start(streams.DeadLetter("dead"))
	d.PipeRecords(in, input...)
	d.Commit()
	wantRead(t, d, sizes, "k=900000", "k=900001")
	equal(t, len(d.Read(textTopic("dead"))[0].Value), 200_000)
	equal(t, len(d.Contents[string, string]("joined")["k"]), 900_001)
	d.Restart()
	equal(t, len(d.Contents[string, string]("joined")["k"]), 900_001)
}

func TestTaskCoalescesAgainAfterAFailure(t *testing.T) {
	d := startFaulty(t, faultPlaces[3], streams.Skip(), 3, func() error { return errPoison })
	in := textTopic("in")
	d.PipeRecords(in, faultyInput()...)
	d.Advance(time.Minute)
	d.Pipe(in, "k", "d")
	d.Commit()
	d.Read(textTopic("out"))
	d.PipeRecords(in, text{Key: "k", Value: "e"}, text{Key: "k", Value: "f"}, text{Key: "k", Value: "g"})
	wantRead(t, d, textTopic("out"), "k=a+c+d+e+f+g")
}
