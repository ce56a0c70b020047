package async_test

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

type (
	text      = streams.Record[string, string]
	result    = streams.CallResult[string]
	batchFunc = func(context.Context, []text) ([]result, error)
)

var in, out, dead = topic("in"), topic("out"), topic("dead")

func topic(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

// service answers in upper case, and notes each call's values.
type service struct {
	// fail, if set, may fail one record. A value of "poison" fails its whole call.
	fail func(value string) error

	mu    sync.Mutex
	calls []string
}

func (s *service) call(_ context.Context, batch []text) ([]result, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var values []string
	var results []result
	for _, r := range batch {
		values = append(values, r.Value)
		results = append(results, result{Value: strings.ToUpper(r.Value)})
		if s.fail != nil {
			results[len(results)-1].Err = s.fail(r.Value)
		}
	}
	s.calls = append(s.calls, strings.Join(values, " "))
	if slices.Contains(values, "poison") {
		panic("poisoned")
	}
	return results, nil
}

func build(t testing.TB, policy streams.ErrorPolicy, f batchFunc, options ...streams.StepOption) *streams.Topology {
	t.Helper()
	b := streams.NewBuilder(streams.OnProcessError(policy))
	b.Stream(in).MapBatchesAsync("calls", f, options...).To(out)
	topology, err := b.Build()
	apptest.Must(t, err)
	return topology
}

// records reads "key=value", and "key" as a tombstone.
func records(pairs ...string) (all []text) {
	for _, pair := range pairs {
		key, value, present := strings.Cut(pair, "=")
		all = append(all, text{Key: key, Value: value, NullValue: !present})
	}
	return all
}

func read(d *testutil.Driver, from streams.Topic[string, string]) (pairs []string) {
	for _, r := range d.Read(from) {
		if r.NullValue {
			pairs = append(pairs, r.Key)
		} else {
			pairs = append(pairs, r.Key+"="+r.Value)
		}
	}
	return pairs
}

func TestABatchLeavesWhenFullOrAfterItsLinger(t *testing.T) {
	s := &service{}
	d := testutil.NewDriver(t, build(t, streams.Stop(), s.call, streams.BatchSize(3), streams.BatchLinger(time.Minute)))
	d.PipeRecords(in, records("a=1", "a", "b=2")...)
	apptest.Equal(t, s.calls, nil)
	d.PipeRecords(in, records("a=x", "c=y")...)
	apptest.Equal(t, read(d, out), []string{"a=1", "a", "a=X", "b=2"})
	d.Advance(time.Minute - time.Millisecond)
	apptest.Equal(t, d.Counts().Pending, []streams.Pending{{Step: "map-batches-async calls", Count: 1}})
	d.Advance(time.Millisecond)
	apptest.Equal(t, read(d, out), []string{"c=Y"})
	apptest.Equal(t, s.calls, []string{"1 x 2", "y"})
}

func TestBatchesAreFullWhenKeysAreFew(t *testing.T) {
	for _, keys := range []int{1, 3} {
		s := &service{}
		d := testutil.NewDriver(t, build(t, streams.Stop(), s.call, streams.MaxPending(500)), testutil.CommitEvery(1000))
		for i := range 3000 {
			d.Queue(in, text{Key: fmt.Sprint(i % keys), Value: fmt.Sprint(i)})
		}
		d.Advance(time.Second)
		apptest.Equal(t, len(d.Read(out)), 3000)
		if len(s.calls) > 30+keys-1 {
			t.Errorf("%d keys took %d calls for 3,000 records, in batches of 100", keys, len(s.calls))
		}
	}
}

func TestBatchesAreBoundedInBytes(t *testing.T) {
	s := &service{}
	d := testutil.NewDriver(t, build(t, streams.Stop(), s.call, streams.BatchBytes(10)))
	d.PipeRecords(in, records("a=1111", "a=2222", "a=3", "a=far-too-long", "a=4")...)
	d.Advance(time.Second)
	apptest.Equal(t, s.calls, []string{"1111 2222", "3", "far-too-long", "4"})
}

func TestAStepThatIsFullDoesNotLinger(t *testing.T) {
	s := &service{}
	d := testutil.NewDriver(t, build(t, streams.Stop(), s.call, streams.BatchBytes(16<<20), streams.BatchLinger(time.Hour)))
	// Headers count towards the step's memory, and not towards a batch's size.
	large := text{Key: "a", Value: "x", Headers: []serde.Header{{Key: "h", Value: make([]byte, 900<<10)}}}
	d.PipeRecords(in, slices.Repeat([]text{large}, 20)...)
	apptest.Equal(t, len(d.Read(out)), 19)
}

func TestARecordFailsAloneAndKeepsItsKeyInOrder(t *testing.T) {
	s := &service{fail: func(value string) error {
		return map[string]error{"bad": errors.New("refused"), "gone": streams.ErrTombstone}[value]
	}}
	d := testutil.NewDriver(t, build(t, streams.DeadLetter("dead").AfterRetries(1, time.Second), s.call, streams.BatchLinger(0)))
	d.PipeRecords(in, records("a=w", "a=bad", "a=x", "b=gone", "b=y")...)
	apptest.Equal(t, read(d, out), []string{"a=W", "b", "b=Y"})
	d.Advance(time.Second)
	apptest.Equal(t, read(d, out), []string{"a=X"})
	apptest.Equal(t, read(d, dead), []string{"a=bad"})
	apptest.Equal(t, s.calls, []string{"w bad x gone y", "bad x"})
}

func TestABatchThatFailsIsHalvedUntilTheCauseIsAlone(t *testing.T) {
	s := &service{}
	d := testutil.NewDriver(t, build(t, streams.DeadLetter("dead"), s.call, streams.BatchLinger(0)))
	d.PipeRecords(in, records("a=1", "a=2", "a=poison", "a=4", "a=5", "a=6", "a=7", "a=8")...)
	apptest.Equal(t, read(d, out), []string{"a=1", "a=2", "a=4", "a=5", "a=6", "a=7", "a=8"})
	apptest.Equal(t, read(d, dead), []string{"a=poison"})
	apptest.Equal(t, s.calls, []string{"1 2 poison 4 5 6 7 8", "1 2 poison 4", "1 2", "poison 4", "poison", "4", "5 6 7 8"})
}

func TestAnOutageKeepsBatchesWhole(t *testing.T) {
	s, down := &service{}, 3
	d := testutil.NewDriver(t, build(t, streams.Skip(), func(ctx context.Context, batch []text) ([]result, error) {
		down--
		if down >= 0 {
			return nil, serde.Retryable(errors.New("unreachable"))
		}
		return s.call(ctx, batch)
	}, streams.BatchSize(2)))
	d.PipeRecords(in, records("a=x", "b=y")...)
	for range 3 {
		d.Advance(time.Second)
	}
	apptest.Equal(t, read(d, out), []string{"a=X", "b=Y"})
	apptest.Equal(t, s.calls, []string{"x y"})
}

func TestTooFewResultsStopTheApplicationAndNameTheRecord(t *testing.T) {
	none := func(context.Context, []text) ([]result, error) { return nil, nil }
	d := testutil.NewDriver(t, build(t, streams.Stop(), none, streams.BatchSize(2)))
	apptest.WantError(t, d.TryPipeRecords(in, records("a=x", "a=y")...), "returned 0 results for 1 records", `"in" partition 0 offset 0`)
}

func TestABatchSeesWholeRecordsAgainAfterARestart(t *testing.T) {
	var got []text
	d := testutil.NewDriver(t, build(t, streams.Stop(), func(_ context.Context, batch []text) ([]result, error) {
		got = batch
		return make([]result, len(batch)), nil
	}))
	sent := []text{
		{NullKey: true, Value: "", Time: time.UnixMilli(7).UTC(), Headers: []serde.Header{{Key: "h", Value: []byte("v")}}},
		{Key: "", Value: "", Time: time.UnixMilli(5).UTC()},
	}
	d.PipeRecords(in, sent...)
	d.Restart()
	d.Advance(time.Second)
	apptest.Equal(t, got, sent)
	apptest.Equal(t, d.Read(out), sent)
}

func TestBadBatchOptionsAreBuildErrors(t *testing.T) {
	for want, option := range map[string]streams.StepOption{
		"BatchSize is 0":         streams.BatchSize(0),
		"BatchBytes is -1":       streams.BatchBytes(-1),
		"BatchLinger is -1s":     streams.BatchLinger(-time.Second),
		"no batch could reach":   streams.MaxPending(99),
		"BatchSize is 100000000": streams.BatchSize(1e8),
	} {
		b := streams.NewBuilder()
		b.Stream(in).MapBatchesAsync("calls", new(service).call, option)
		_, err := b.Build()
		apptest.WantError(t, err, want)
	}
	b := streams.NewBuilder()
	b.Stream(in).MapValuesAsync("calls", func(_ context.Context, _, v string) (string, error) { return v, nil }, streams.BatchSize(2))
	_, err := b.Build()
	apptest.WantError(t, err, "BatchSize has no effect")
}

// Whatever the batches, each key's results are those of calling for one record at a time.
func TestResultsDoNotDependOnHowRecordsAreBatched(t *testing.T) {
	for seed := range uint64(30) {
		rng := rand.New(rand.NewPCG(seed, 0))
		flaked := map[string]bool{}
		s := &service{fail: func(value string) error {
			if strings.HasPrefix(value, "bad") {
				return errors.New("refused")
			}
			if strings.HasPrefix(value, "flaky") && !flaked[value] {
				flaked[value] = true
				return serde.Retryable(errors.New("busy"))
			}
			return nil
		}}
		d := testutil.NewDriver(t, build(t, streams.Skip().AfterRetries(rng.IntN(3), time.Millisecond), s.call,
			streams.BatchSize(1+rng.IntN(9)), streams.Concurrency(1+rng.IntN(3)), streams.MaxPending(10+rng.IntN(30))),
			testutil.CommitEvery(1+rng.IntN(20)))
		var want []string
		for i := range 80 {
			key := fmt.Sprint(rng.IntN(4))
			value := []string{"poison", fmt.Sprint("bad", i), fmt.Sprint("flaky", i), fmt.Sprint("good", i)}[min(rng.IntN(12), 3)]
			d.Queue(in, text{Key: key, Value: value})
			if value[0] == 'f' || value[0] == 'g' {
				want = append(want, key+"="+strings.ToUpper(value))
			}
			switch rng.IntN(40) {
			case 0:
				d.Restart()
			case 1, 2, 3:
				d.Advance(time.Second)
			}
		}
		for range 100 {
			d.Advance(time.Minute)
		}
		byKey := func(pairs []string) []string {
			return slices.SortedStableFunc(slices.Values(pairs), func(a, b string) int { return int(a[0]) - int(b[0]) })
		}
		apptest.Equal(t, byKey(read(d, out)), byKey(want))
	}
}

func BenchmarkGrowthBatches(b *testing.B) {
	const records = 40_000
	for _, size := range []struct{ keys, pending, batch int }{
		{1000, 2000, 100}, {10_000, 2000, 100}, {1000, 20_000, 100}, {1000, 20_000, 1000}, {1, 2000, 100}, {1, 20_000, 100},
	} {
		b.Run(fmt.Sprintf("keys=%d/pending=%d/batch=%d", size.keys, size.pending, size.batch), func(b *testing.B) {
			answer := func(_ context.Context, batch []text) ([]result, error) { return make([]result, len(batch)), nil }
			topology := build(b, streams.Stop(), answer, streams.MaxPending(size.pending), streams.BatchSize(size.batch))
			d := testutil.NewDriver(b, topology, testutil.CommitEvery(1000))
			for b.Loop() {
				for i := range records {
					d.Queue(in, text{Key: fmt.Sprint(i % size.keys), Value: "v"})
				}
				d.Advance(time.Second)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*records), "ns/record")
		})
	}
}
