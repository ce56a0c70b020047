package sinks

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

func topic(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

// copying builds a topology that feeds a topic to a sink named "rows".
func copying(t testing.TB, in string, db *database, policy streams.ErrorPolicy, options ...streams.StepOption) *streams.Topology {
	t.Helper()
	b := streams.NewBuilder(streams.OnProduceError(policy), streams.OnDecodeError(policy))
	b.Stream(topic(in)).ToSink("rows", db, options...)
	topology, err := b.Build()
	apptest.Must(t, err)
	return topology
}

func pipe(d *testutil.Driver, values ...string) error {
	var records []streams.Record[string, string]
	for _, value := range values {
		records = append(records, streams.Record[string, string]{Key: value, Value: value})
	}
	return d.TryPipeRecords(topic("in"), records...)
}

func values(records []streams.Record[string, string]) (all []string) {
	for _, r := range records {
		all = append(all, r.Value)
	}
	return all
}

// catcher turns a driver's failure into a panic, which caught returns.
type catcher struct{ *testing.T }

func (catcher) Fatalf(format string, args ...any) { panic(fmt.Errorf(format, args...)) }

func caught(run func()) (err error) {
	defer func() { err, _ = recover().(error) }()
	run()
	return nil
}

func TestBatchesAreBoundedInRecordsBytesAndTime(t *testing.T) {
	for name, c := range map[string]struct {
		option       streams.StepOption
		early, sizes []int
	}{
		"records": {streams.BatchSize(4), []int{4, 4}, []int{4, 4, 2}},
		"bytes":   {streams.BatchBytes(35), []int{3, 3, 3}, []int{3, 3, 3, 1}},
		"large":   {streams.BatchBytes(1), slices.Repeat([]int{1}, 10), slices.Repeat([]int{1}, 10)},
		"time":    {streams.BatchSize(100), nil, []int{10}},
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase()
			d := testutil.NewDriver(t, copying(t, "in", db, streams.Stop(), c.option, streams.BatchLinger(time.Second)))
			apptest.Must(t, pipe(d, numbered("v", 10)...))
			d.Advance(999 * time.Millisecond)
			apptest.Equal(t, db.sizes, c.early)
			d.Advance(time.Millisecond)
			apptest.Equal(t, db.sizes, c.sizes)
			apptest.Equal(t, db.stored(), numbered("v", 10))
			d.Close()
			apptest.Equal(t, db.writers, 0)
		})
	}
}

func TestAnAbsentSinkIsReadAheadByTwoBatches(t *testing.T) {
	db, decoded := newDatabase(), 0
	counting := stringSerde(func(text string) (string, error) {
		decoded++
		return text, nil
	})
	d := testutil.NewDriver(t, copying(t, "in", db, streams.Skip(), streams.BatchSize(5), streams.ValueSerde[string](counting)))
	db.set(faults{down: true})
	apptest.Must(t, pipe(d, numbered("v", 50)...))
	d.Advance(time.Hour)
	apptest.Equal(t, decoded, 10)
	db.set(faults{})
	d.Advance(5 * time.Second)
	apptest.Equal(t, db.stored(), numbered("v", 50))
}

// stringSerde decodes with a function.
type stringSerde func(string) (string, error)

func (stringSerde) Encode(_ serde.Context, dst []byte, v string) ([]byte, error) {
	return append(dst, v...), nil
}

func (s stringSerde) Decode(_ serde.Context, data []byte) (string, error) { return s(string(data)) }

func TestStopWritesAllBeforeTheRefusedRecord(t *testing.T) {
	db := newDatabase()
	d := testutil.NewDriver(t, copying(t, "in", db, streams.Stop()))
	err := pipe(d, "a", "b", "c", "bad", "d")
	failure, ok := errors.AsType[*streams.RecordError](err)
	if !ok || failure.Stage != streams.StageProduce || failure.Offset != 3 || failure.Topic != "test-rows-sink" {
		t.Fatalf("got %v", err)
	}
	apptest.WantError(t, err, "a constraint forbids", "OnProduceError")
	apptest.Equal(t, db.stored(), []string{"a", "b", "c"})
	db.set(faults{lenient: true})
	d.Restart()
	apptest.Equal(t, db.stored(), []string{"a", "b", "c", "bad", "d"})
}

func TestARefusedRecordIsRetriedAsThePolicySays(t *testing.T) {
	db := newDatabase()
	d := testutil.NewDriver(t, copying(t, "in", db, streams.Skip().AfterRetries(1, time.Second)))
	apptest.Must(t, pipe(d, "bad1", "a"))
	apptest.Equal(t, db.stored(), nil)
	d.Advance(time.Second)
	apptest.Must(t, pipe(d, "bad2", "b"))
	db.set(faults{lenient: true})
	d.Advance(time.Second)
	apptest.Equal(t, db.stored(), []string{"a", "bad2", "b"})
	apptest.Equal(t, d.Dropped("produce error"), 1)
}

func TestOtherErrorsStopWhateverThePolicy(t *testing.T) {
	for want, fail := range map[string]func(context.Context, batch) error{
		"no such table": func(context.Context, batch) error { return errors.New("no such table") },
		"panic: oops":   func(context.Context, batch) error { panic("oops") },
	} {
		db := newDatabase()
		d := testutil.NewDriver(t, copying(t, "in", db, streams.DeadLetter("letters")))
		db.set(faults{before: fail})
		apptest.WantError(t, pipe(d, "a"), want, "to-sink rows", `offset 0 of topic "test-rows-sink" partition 0`)
		apptest.Equal(t, values(d.Read(topic("letters"))), nil)
	}
}

func TestMoreRefusalsThanACheckpointHoldsWaitForACommit(t *testing.T) {
	db := newDatabase()
	d := testutil.NewDriver(t, copying(t, "in", db, streams.DeadLetter("letters")), testutil.CommitEvery(1000))
	bad := numbered("bad"+strings.Repeat(`"`, 400), 250)
	apptest.Must(t, pipe(d, append(bad, "a")...))
	d.Commit()
	apptest.Equal(t, db.stored(), []string{"a"})
	apptest.Equal(t, values(d.Read(topic("letters"))), bad)
}

func TestASlowSinkGetsSmallerBatches(t *testing.T) {
	db := newDatabase()
	d := testutil.NewDriver(t, copying(t, "in", db, streams.Stop(), streams.CallTimeout(10*time.Millisecond)))
	db.set(faults{before: func(ctx context.Context, b batch) error {
		if len(b.Records) <= 4 {
			return nil
		}
		<-ctx.Done()
		return ctx.Err()
	}})
	apptest.Must(t, pipe(d, numbered("v", 16)...))
	for range 10 {
		d.Advance(5 * time.Second)
	}
	apptest.Equal(t, db.stored(), numbered("v", 16))
}

func TestAnIdleSinkThatGoesBackIsFedAgain(t *testing.T) {
	db := newDatabase()
	d := testutil.NewDriver(t, copying(t, "in", db, streams.Stop()))
	apptest.Must(t, pipe(d, "a"))
	backup := db.backup()
	apptest.Must(t, pipe(d, "b", "c"))
	db.restore(backup)
	d.Advance(10 * time.Second)
	d.Advance(time.Second)
	apptest.Equal(t, db.stored(), []string{"a", "b", "c"})
}

func TestPositionsThatMakeNoSenseAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*streams.SinkPosition){
		"which ends at 2":       func(p *streams.SinkPosition) { p.Offset = 7 },
		"return them unchanged": func(p *streams.SinkPosition) { p.Offset, p.Checkpoint = 2, "" },
		"has format 2":          func(p *streams.SinkPosition) { p.Offset, p.Checkpoint = 2, `{"version":2}` },
	} {
		db := newDatabase()
		d := testutil.NewDriver(catcher{t}, copying(t, "in", db, streams.Skip()))
		apptest.Must(t, pipe(d, "a"))
		for partition, position := range db.positions {
			spoil(&position)
			db.positions[partition] = position
		}
		apptest.Must(t, pipe(d, "b"))
		apptest.WantError(t, caught(func() { d.Advance(time.Second) }), want)
		apptest.Equal(t, db.stored(), []string{"a"})
	}
}

func TestANewTopicMustNotRepeatRecordsUnasked(t *testing.T) {
	db := newDatabase()
	first := testutil.NewDriver(t, copying(t, "in", db, streams.Stop()))
	apptest.Must(t, pipe(first, "a"))
	first.Close()
	before := db.backup()

	err := caught(func() { testutil.NewDriver(catcher{t}, copying(t, "in", db, streams.Stop()), testutil.Partitions(3)) })
	apptest.WantError(t, err, "as after a reset", "AcceptRepeats")
	apptest.Equal(t, db.backup().fences, before.fences)

	second := testutil.NewDriver(t, copying(t, "in", db, streams.Stop(), streams.AcceptRepeats()))
	apptest.Must(t, pipe(second, "a"))
	apptest.Equal(t, db.stored(), []string{"a", "a"})
}

// Outages, lost replies, late openers and crashes come at random, between any two of the sink's writes and the task's commits.
func TestEachRecordLandsOrIsDeadLetteredOnce(t *testing.T) {
	for range 40 {
		seed := rand.Uint64()
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { runWithFaults(t, seed) })
	}
}

func runWithFaults(t *testing.T, seed uint64) {
	random, db := rand.New(rand.NewPCG(seed, 0)), newDatabase()
	var mu sync.Mutex
	sometimes := func(context.Context, batch) error {
		mu.Lock()
		defer mu.Unlock()
		if random.IntN(8) == 0 {
			return errDown
		}
		return nil
	}
	pick := rand.New(rand.NewPCG(seed, 1))
	picky := stringSerde(func(text string) (string, error) {
		if strings.HasPrefix(text, "garbled") {
			return "", errors.New("garbled")
		}
		return text, nil
	})
	topology := copying(t, "in", db, streams.DeadLetter("letters"), streams.BatchSize(1+pick.IntN(12)), streams.ValueSerde[string](picky))
	d := testutil.NewDriver(t, topology, testutil.Partitions(2), testutil.CommitEvery(1+pick.IntN(30)), testutil.ShuffleTasks(seed))
	db.set(faults{before: sometimes, after: sometimes})
	var good, bad []string
	for round := range 30 {
		sent := numbered(fmt.Sprintf("-%02d-", round), pick.IntN(10))
		for i := range sent {
			kind := []string{"bad", "garbled", "ok", "ok", "ok"}[pick.IntN(5)]
			sent[i] = kind + sent[i]
			if kind == "ok" {
				good = append(good, sent[i])
			} else {
				bad = append(bad, sent[i])
			}
		}
		apptest.Must(t, pipe(d, sent...))
		switch pick.IntN(5) {
		case 0:
			d.Restart()
		case 1:
			d.Advance(time.Second)
		case 2:
			db.locked(func() {
				for partition := range db.fences {
					db.fences[partition]++
				}
			})
		}
	}
	db.set(faults{})
	for range 3 {
		d.Advance(5 * time.Second)
	}
	apptest.Equal(t, db.sorted(), good)
	apptest.Equal(t, slices.Sorted(slices.Values(values(d.Read(topic("letters"))))), slices.Sorted(slices.Values(bad)))
	apptest.Equal(t, d.Dropped("produce error")+d.Dropped("decode error"), int64(len(bad)))
}

func TestTablesSendTheirCurrentRows(t *testing.T) {
	rows, sessions := &testutil.Sink[string, string]{}, &testutil.Sink[streams.Windowed[string], int64]{}
	b := streams.NewBuilder()
	b.Table("latest", topic("in"), streams.Versioned(time.Hour)).ToSink("rows", rows)
	b.Stream(topic("clicks")).GroupByKey().SessionedBy(streams.SessionWindows(time.Minute)).
		Count("visits").ToSink("sessions", sessions)
	topology, err := b.Build()
	apptest.Must(t, err)
	d := testutil.NewDriver(t, topology)
	at := d.Now()
	d.PipeAt(topic("in"), "k", "new", at.Add(time.Minute))
	d.PipeAt(topic("in"), "k", "old", at)
	d.PipeRecords(topic("in"), streams.Record[string, string]{Key: "k", NullValue: true, Time: at.Add(2 * time.Minute)})
	apptest.Equal(t, rows.Records(), []streams.Record[string, string]{
		{Key: "k", Value: "new", Time: at.Add(time.Minute)}, {Key: "k", NullValue: true, Time: at.Add(2 * time.Minute)},
	})

	d.PipeAt(topic("clicks"), "k", "", at)
	d.PipeAt(topic("clicks"), "k", "", at.Add(time.Second))
	var got []string
	for _, r := range sessions.Records() {
		got = append(got, fmt.Sprint(r.Key.Key, " ", r.Key.End.Sub(r.Key.Start), " ", r.Value, " ", r.NullValue))
	}
	apptest.Equal(t, got, []string{"k 0s 1 false", "k 0s 0 true", "k 1s 2 false"})
}

func TestBuildReportsMistakesInSinks(t *testing.T) {
	b := streams.NewBuilder()
	in := b.Stream(topic("in"))
	in.ToSink("a", nil, streams.BatchSize(0), streams.SinkRetention(-1), streams.CallTimeout(0), streams.Concurrency(2))
	in.ToSink("a", newDatabase())
	in.ToSink("no spaces", newDatabase())
	_, err := b.Build()
	apptest.WantError(t, err, "driver_test.go", "the sink is nil", "BatchSize is 0", "SinkRetention is -1ns", "CallTimeout is 0s",
		"Concurrency has no effect", `"a-sink" is already used`, "not a valid name")
}
