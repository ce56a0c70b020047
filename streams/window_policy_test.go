package streams_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// addOrSpoil changes the accumulator in place, and only then fails on a bad value.
func addOrSpoil(_ context.Context, _, id string, set idSet) (idSet, error) {
	set[id] = true
	if strings.HasPrefix(id, "bad") {
		return set, errors.New("spoilt")
	}
	return set, nil
}

func (s windowShape) collectOrFail(
	g streams.GroupedStream[string, string], options ...streams.StepOption,
) streams.WindowedTable[string, idSet] {
	options = append(options, streams.ValueSerde(serde.JSON[idSet]()), streams.InMemory())
	initial, windows := func() idSet { return idSet{} }, streams.SlidingWindows(inMillis(s.size))
	switch s.kind {
	case "session":
		merge := func(ctx context.Context, key string, set, other idSet) (idSet, error) {
			return addOrSpoil(ctx, key, other.String(), set)
		}
		return g.SessionedBy(streams.SessionWindows(inMillis(s.size))).TryAggregate("rows", initial, addOrSpoil, merge, options...)
	case "hopping":
		windows = streams.HoppingWindows(inMillis(s.size), inMillis(s.advance))
	}
	return g.WindowedBy(windows).TryAggregate("rows", initial, addOrSpoil, options...)
}

func TestWindowsKeepNoTraceOfASkippedRecord(t *testing.T) {
	eachWindowSeed(t, 12, func(t *testing.T, r *rand.Rand, shape windowShape) {
		good := randomEvents(r, 25, 0)
		// The last is far ahead, and must not move time either.
		mixed := slices.Insert(slices.Clone(good), 12, text{Key: good[11].Key, Value: "bad", Time: good[11].Time},
			text{Key: "a", Value: "bad", Time: time.UnixMilli(9999)})
		for _, option := range []streams.StepOption{streams.EmitEveryUpdate(), streams.FinalResults()} {
			run := func(events []text) *testutil.Driver {
				b := streams.NewBuilder(streams.OnProcessError(streams.Skip()))
				showWindows(shape.collectOrFail(b.Stream(windowIn).GroupByKey(), option))
				d := drive(t, b, testutil.CommitEvery(5))
				d.PipeRecords(windowIn, events...)
				d.Commit()
				return d
			}
			got, want := run(mixed), run(good)
			equal(t, readDated(got), readDated(want))
			equal(t, pendingResults(got), pendingResults(want))
			equal(t, got.Dropped("process error"), 2)
		}
	})
}

func driveFailingResults(
	t *testing.T, policy streams.ErrorPolicy, f func(context.Context, string, string) (string, error),
) *testutil.Driver {
	b := streams.NewBuilder(streams.OnProcessError(policy))
	b.Stream(windowIn).GroupByKey().WindowedBy(streams.TumblingWindows(10*time.Millisecond)).
		Reduce("rows", joinText, streams.FinalResults()).
		Map(func(w streams.Windowed[string], value string) (string, string) { return w.Key, value }).TryMapValues(f).To(windowOut)
	d := drive(t, b)
	for _, key := range []string{"a", "b", "c"} {
		pipeMillis(d, key, key, 1)
	}
	return d
}

func refuseKeyB(_ context.Context, key, value string) (string, error) {
	if key == "b" {
		return "", errors.New("no b")
	}
	return value, nil
}

func TestWindowsDeadLetterAFailedResultAndNotTheRecordThatClosedIt(t *testing.T) {
	d := driveFailingResults(t, streams.DeadLetter("dead"), refuseKeyB)
	pipeMillis(d, "d", "d", 10)
	pipeMillis(d, "e", "e", 20)
	wantDated(t, d, "a=a@1", "c=c@1", "d=d@10")
	dead := d.Read(streams.NewTopic("dead", streams.WindowedSerde(serde.String(), streams.TumblingWindows(10*time.Millisecond)),
		serde.String()))
	equal(t, len(dead), 1)
	equal(t, windowName(dead[0].Key)+"="+dead[0].Value, "b 0-10=b")
}

func TestWindowsRetryAFailedResultWithoutRepeatingOthers(t *testing.T) {
	once := failOnce("b")
	twice := failOnce("b")
	d := driveFailingResults(t, streams.Stop().AfterRetries(3, time.Second), func(ctx context.Context, key, value string) (string, error) {
		if _, err := once(ctx, key, value); err != nil {
			return "", err
		}
		return twice(ctx, key, value)
	})
	pipeMillis(d, "d", "d", 10)
	wantDated(t, d)
	d.Advance(time.Second)
	wantDated(t, d, "a=a@1", "b=b@1", "c=c@1")
}

func TestWindowsStopOnAFailedResultAndCommitNoneOfIt(t *testing.T) {
	d := driveFailingResults(t, streams.Stop(), refuseKeyB)
	wantError(t, d.TryPipeRecords(windowIn, text{Key: "d", Time: time.UnixMilli(10)}), "no b")
	wantDated(t, d)
}

func TestWindowsForgetARowThatTheAggregatorDeletes(t *testing.T) {
	b := streams.NewBuilder()
	showWindows(b.Stream(windowIn).GroupByKey().WindowedBy(streams.TumblingWindows(10*time.Millisecond)).
		TryReduce("rows", func(context.Context, string, string, string) (string, error) {
			return "", streams.ErrTombstone
		}, streams.FinalResults()))
	d := drive(t, b)
	for _, key := range []string{"a", "a", "b", "b", "b"} {
		pipeMillis(d, key, key, 1)
	}
	equal(t, pendingResults(d), 1)
	pipeMillis(d, "c", "c", 10)
	wantDated(t, d, "b 0-10=b@1")
}

func TestWindowedTablesJoinAndRegroupAsTables(t *testing.T) {
	b := streams.NewBuilder()
	windowed := b.Stream(windowIn).GroupByKey().WindowedBy(streams.TumblingWindows(10 * time.Millisecond))
	streams.AsTable(windowed.Count("counts")).
		Join("both", streams.AsTable(windowed.Reduce("texts", joinText)), func(n int64, s string) string {
			return strings.Repeat(s, int(n))
		}).GroupBy(func(w streams.Windowed[string], s string) (string, string) { return s, w.Key }).Count("tally").
		ToStream().To(countTopic("out"))
	d := drive(t, b)
	pipeMillis(d, "a", "x", 1)
	pipeMillis(d, "b", "x", 2)
	pipeMillis(d, "a", "y", 3)
	rows := d.Contents[string, int64]("tally")
	equal(t, []int64{rows["x"], rows["xyxy"]}, []int64{1, 1})
}
