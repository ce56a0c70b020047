package streams_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

type backlogStream = streams.Stream[string, string]

func backlogRecord(key string, ms int64) text {
	return text{Key: key, Value: "v", Time: time.UnixMilli(ms)}
}

// backlogTimers gives each key a timer for a second after its record, and forwards "last" at once.
func backlogTimers(b *streams.Builder, in backlogStream, domain streams.TimeDomain, options ...streams.StepOption) backlogStream {
	store := b.TimerStore[string]("timers", domain)
	return in.ProcessValues("ring", func(p *streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
		timers := p.Timers(store, func(context.Context, string, time.Time) error { return p.Forward(text{Value: "ring"}) })
		return func(_ context.Context, r text) error {
			if r.Key == "last" {
				return p.Forward(r)
			}
			return timers.Set(r.Key, r.Time.Add(time.Second))
		}, nil
	}, append(options, streams.Stores(store))...)
}

// backlogSteps each hold a result for every key, until time has moved on by a second or so.
// Those that are followed also forward the record that moves it.
var backlogSteps = map[string]struct {
	followed bool
	add      func(*streams.Builder, backlogStream) backlogStream
}{
	"windows": {false, func(_ *streams.Builder, in backlogStream) backlogStream {
		return in.GroupByKey().WindowedBy(streams.TumblingWindows(time.Second)).Count("rows", streams.FinalResults()).
			Map(func(w streams.Windowed[string], _ int64) (string, string) { return w.Key, "" })
	}},
	"timers": {true, func(b *streams.Builder, in backlogStream) backlogStream {
		return backlogTimers(b, in, streams.EventTime)
	}},
	"timers behind a store": {true, func(b *streams.Builder, in backlogStream) backlogStream {
		return backlogTimers(b, in.ToTable("rows", streams.EmitEveryUpdate()).ToStream(), streams.EventTime)
	}},
	"TTL": {true, func(_ *streams.Builder, in backlogStream) backlogStream {
		return in.ToTable("rows", streams.TTL(time.Second, streams.EventTime), streams.EmitEveryUpdate()).ToStream().
			ProcessValues("expired", func(p *streams.ProcessorContext[string, string]) (streams.Processor[string, string], error) {
				return func(_ context.Context, r text) error {
					if !r.NullValue && r.Key != "last" {
						return nil
					}
					return p.Forward(text{Value: "gone"})
				}, nil
			})
	}},
	"Suppress": {false, func(_ *streams.Builder, in backlogStream) backlogStream {
		return in.ToTable("rows", streams.EmitEveryUpdate()).Suppress("calm", time.Second).ToStream()
	}},
	"unmatched": {false, func(b *streams.Builder, in backlogStream) backlogStream {
		return in.LeftJoin("join", b.Stream(textTopic("other")), streams.JoinWithin(time.Second),
			func(v string, _ streams.Optional[string]) string { return v })
	}},
	"grace": {false, func(b *streams.Builder, in backlogStream) backlogStream {
		rows := b.Table("rows", textTopic("other"), streams.Versioned(time.Hour))
		return in.LeftJoinTable("join", rows, func(v string, _ streams.Optional[string]) string {
			return v
		}, streams.JoinGrace(time.Second))
	}},
}

func backlogFill(d *testutil.Driver, count int) (keys []string) {
	for i := range count {
		keys = append(keys, fmt.Sprintf("%05d", i))
		d.Queue(textTopic("in"), backlogRecord(keys[i], 1))
	}
	d.Commit()
	return keys
}

func backlogWantKeys(t *testing.T, got []text, want []string) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(r text, key string) bool { return r.Key == key }) {
		t.Fatalf("got %d results, want %d, each once and in order", len(got), len(want))
	}
}

func TestBacklogLeavesInOrderOverSeveralCommits(t *testing.T) {
	for name, step := range backlogSteps {
		t.Run(name, func(t *testing.T) {
			in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
			broken := true
			step.add(b, b.Stream(in)).TryMapValues(func(_ context.Context, key, value string) (string, error) {
				if key == "10005" && broken {
					return "", errors.New("broken")
				}
				return value, nil
			}).To(out)
			d := drive(t, b, testutil.CommitEvery(1))
			want := backlogFill(d, 10_010)
			wantError(t, d.TryPipeRecords(in, backlogRecord("last", 5000)), "broken")
			got := d.Read(out)
			backlogWantKeys(t, got, want[:10_000])
			broken = false
			d.Restart()
			if step.followed {
				want = append(want, "last")
			}
			backlogWantKeys(t, append(got, d.Read(out)...), want)
			equal(t, d.Counts().Processed, 10_011)
		})
	}
}

// backlogCalls adds a step that is full at three records, and stays so until open is closed.
func backlogCalls(in backlogStream, open <-chan struct{}) backlogStream {
	return in.MapValuesAsync("calls", func(ctx context.Context, _, value string) (string, error) {
		select {
		case <-open:
		case <-ctx.Done():
		}
		return value, ctx.Err()
	}, streams.MaxPending(3), streams.Concurrency(1), streams.CallTimeout(time.Hour))
}

func backlogPendingCalls(d *testutil.Driver) (count int) {
	for _, p := range d.Counts().Pending {
		if p.Step == "map-values-async calls" {
			count += int(p.Count)
		}
	}
	return count
}

func TestBacklogWaitsForAFullStepDownstream(t *testing.T) {
	for _, name := range []string{"windows", "timers", "TTL", "Suppress", "unmatched", "grace", "wall clock"} {
		t.Run(name, func(t *testing.T) {
			in, out, b, open := textTopic("in"), textTopic("out"), streams.NewBuilder(), make(chan struct{})
			step, onEventTime := backlogSteps[name]
			if !onEventTime {
				step.add = func(b *streams.Builder, in backlogStream) backlogStream {
					return backlogTimers(b, in, streams.WallClock)
				}
			}
			backlogCalls(step.add(b, b.Stream(in)), open).To(out)
			d := drive(t, b, testutil.LeaveCallsRunning(), testutil.ClockAt(time.UnixMilli(0)))
			want := backlogFill(d, 20)
			if onEventTime {
				d.PipeRecords(in, backlogRecord("last", 5000))
			}
			d.Advance(2 * time.Second)
			equal(t, backlogPendingCalls(d), 3)
			close(open)
			d.AwaitCalls(0)
			if step.followed {
				want = append(want, "last")
			}
			backlogWantKeys(t, d.Read(out), want)
		})
	}
}

func TestBacklogHoldsBackTimeDownstream(t *testing.T) {
	for _, name := range []string{"TTL", "Suppress"} {
		for _, repartition := range []bool{false, true} {
			t.Run(fmt.Sprint(name, repartition), func(t *testing.T) {
				in, b, open := textTopic("in"), streams.NewBuilder(), make(chan struct{})
				source := b.Stream(in)
				results := backlogSteps[name].add(b, source)
				backlogCalls(results, open).To(textTopic("out"))
				merged := results.Merge(source.Filter(func(key, _ string) bool { return key == "last" }))
				if repartition {
					merged = merged.SelectKey(func(key, _ string) string { return key })
				}
				merged.GroupByKey().WindowedBy(streams.TumblingWindows(time.Second)).Count("counts")
				d := drive(t, b, testutil.LeaveCallsRunning())
				backlogFill(d, 20)
				d.PipeRecords(in, backlogRecord("last", 5000))
				d.Advance(2 * time.Second)
				close(open)
				d.AwaitCalls(0)
				equal(t, len(d.Read(textTopic("out"))) >= 20, true)
				equal(t, d.Dropped("late"), 0)
			})
		}
	}
}

func TestAsyncResultIsUntouchedOnEachTry(t *testing.T) {
	type bill struct{ Cents int }
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	b.Use(serde.JSON[*bill]())
	failures := 3
	b.Stream(in).MapValuesAsync("bills", func(context.Context, string, string) (*bill, error) { return &bill{Cents: 100}, nil }).
		TryMapValues(func(_ context.Context, _ string, v *bill) (string, error) {
			v.Cents += 5
			failures--
			if failures >= 0 {
				return "", serde.Retryable(errors.New("down"))
			}
			return fmt.Sprint(v.Cents), nil
		}).To(out)
	d := drive(t, b)
	d.Pipe(in, "a", "")
	for range 3 {
		d.Advance(time.Second)
	}
	wantRead(t, d, out, "a=105")
}

func TestJoinGraceKeepsTheHistoryThatAWaitingRecordNeeds(t *testing.T) {
	in, rates, out, b := textTopic("in"), textTopic("rates"), textTopic("out"), streams.NewBuilder()
	rows := b.Table("rows", rates, streams.Versioned(time.Second)).Filter(func(_, _ string) bool { return true })
	b.Stream(in).JoinTable("join", rows, func(_, rate string) string { return rate }, streams.JoinGrace(time.Second)).To(out)
	d := drive(t, b)
	d.PipeAt(rates, "a", "old", time.UnixMilli(10))
	d.PipeRecords(in, backlogRecord("a", 20))
	d.PipeAt(rates, "a", "new", time.UnixMilli(30))
	d.Restart()
	d.PipeAt(rates, "a", "newest", time.UnixMilli(60_000))
	d.PipeRecords(in, backlogRecord("a", 60_000))
	wantRead(t, d, out, "a=old")
}

func TestIdleTimeoutFiresEventTimeTimers(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	backlogTimers(b, b.Stream(in), streams.EventTime, streams.IdleTimeout(time.Minute)).To(out)
	d := drive(t, b)
	d.PipeRecords(in, backlogRecord("a", 1), backlogRecord("b", 2), backlogRecord("a", 500))
	d.Advance(59 * time.Second)
	wantRead(t, d, out)
	d.Advance(time.Second)
	wantRead(t, d, out, "b=ring", "a=ring")

	b = streams.NewBuilder()
	backlogTimers(b, b.Stream(in), streams.WallClock, streams.IdleTimeout(time.Minute)).To(out)
	_, err := b.Build()
	wantError(t, err, "IdleTimeout")
}
