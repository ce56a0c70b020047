package streams_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// slowService answers in upper case. A value that starts with "slow" waits to be let go.
type slowService struct {
	mu        sync.Mutex
	gates     map[string]chan struct{}
	started   chan string
	cancelled chan string
}

func newSlowService() *slowService {
	return &slowService{gates: map[string]chan struct{}{}, started: make(chan string, 100), cancelled: make(chan string, 100)}
}

func (s *slowService) gate(value string) chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gates[value] == nil {
		s.gates[value] = make(chan struct{})
	}
	return s.gates[value]
}

func (s *slowService) letGo(value string) { close(s.gate(value)) }

func (s *slowService) call(ctx context.Context, _, value string) (string, error) {
	if strings.HasPrefix(value, "slow") {
		s.started <- value
		select {
		case <-s.gate(value):
		case <-ctx.Done():
			s.cancelled <- value
			return "", ctx.Err()
		}
	}
	return strings.ToUpper(value), nil
}

func awaitCallEvent(t *testing.T, events <-chan string) string {
	t.Helper()
	select {
	case value := <-events:
		return value
	case <-time.After(time.Minute):
		t.Fatal("nothing happened to a call within a minute")
		return ""
	}
}

func driveAsync(
	t *testing.T, b *streams.Builder, f func(context.Context, string, string) (string, error), options ...streams.StepOption,
) *testutil.Driver {
	t.Helper()
	b.Stream(textTopic("in")).MapValuesAsync("calls", f, options...).To(textTopic("out"))
	return drive(t, b, testutil.LeaveCallsRunning())
}

func TestAsyncKeepsOrderWithinAKeyOnly(t *testing.T) {
	in, out, service := textTopic("in"), textTopic("out"), newSlowService()
	d := driveAsync(t, streams.NewBuilder(), service.call)
	d.PipeRecords(in, text{Key: "a", Value: "slow"}, text{Key: "a", NullValue: true},
		text{Key: "a", Value: "x"}, text{Key: "b", Value: "y"})
	d.AwaitCalls(1)
	wantRead(t, d, out, "b=Y")
	equal(t, d.Counts().Pending, []streams.Pending{{Step: "map-values-async calls", Count: 3}})
	service.letGo("slow")
	d.AwaitCalls(0)
	wantRead(t, d, out, "a=SLOW", "a=null", "a=X")
}

func TestAsyncCallsAgainAfterARestartAndCommitsOnce(t *testing.T) {
	in, out, service := textTopic("in"), textTopic("out"), newSlowService()
	d := driveAsync(t, streams.NewBuilder(), service.call)
	headers := []serde.Header{{Key: "null"}, {Key: "empty", Value: []byte{}}, {Key: "", Value: []byte("v")}}
	d.PipeRecords(in, text{NullKey: true, Value: "slow", Time: time.UnixMilli(7), Headers: headers}, text{NullKey: true, Value: ""})
	d.AwaitCalls(1)
	wantRead(t, d, out, "null=")
	equal(t, d.Counts().Processed, 2) // Both offsets are committed.
	d.Restart()
	equal(t, awaitCallEvent(t, service.cancelled), "slow")
	service.letGo("slow")
	d.AwaitCalls(0)
	d.Restart()
	d.AwaitCalls(0)
	got := d.Read(out)
	equal(t, stampedPairs(got), []string{"null=SLOW@7"})
	equal(t, fmt.Sprintf("%#v", got[0].Headers), fmt.Sprintf("%#v", headers))
	equal(t, len(service.started), 2)
}

func TestAsyncBoundsItsCallsAndItsBacklog(t *testing.T) {
	in, service := textTopic("in"), newSlowService()
	var running, most atomic.Int64
	d := driveAsync(t, streams.NewBuilder(), func(ctx context.Context, key, value string) (string, error) {
		if now := running.Add(1); now > 3 {
			most.Store(now)
		}
		defer running.Add(-1)
		return service.call(ctx, key, value)
	}, streams.Concurrency(3), streams.MaxPending(5))
	for i := range 20 {
		d.Pipe(in, fmt.Sprint(i), "slow")
	}
	for range 3 {
		awaitCallEvent(t, service.started)
	}
	equal(t, d.Counts().Processed, 5)
	service.letGo("slow")
	d.AwaitCalls(0)
	equal(t, len(d.Read(textTopic("out"))), 20)
	equal(t, most.Load(), 0)
}

func TestAsyncBoundsTheBytesOfItsBacklog(t *testing.T) {
	d := driveAsync(t, streams.NewBuilder(), newSlowService().call)
	for range 40 {
		d.Pipe(textTopic("in"), "k", "slow"+strings.Repeat("x", 512<<10))
	}
	equal(t, d.Counts().Processed, 32)
}

func TestAsyncRetriesOnTheDriversClock(t *testing.T) {
	in, out := textTopic("in"), textTopic("out")
	for name, c := range map[string]struct {
		policy  streams.ErrorPolicy
		options []streams.StepOption
		err     error
	}{
		"the step's retries":   {options: []streams.StepOption{streams.CallRetries(2, 100*time.Millisecond)}, err: errors.New("no")},
		"the policy's retries": {policy: streams.Stop().AfterRetries(2, 100*time.Millisecond), err: errors.New("no")},
		"an outage":            {policy: streams.Skip(), err: serde.Retryable(errors.New("down"))},
	} {
		t.Run(name, func(t *testing.T) {
			var tries atomic.Int64
			b := streams.NewBuilder(streams.OnProcessError(c.policy))
			b.Stream(in).MapValuesAsync("calls", func(_ context.Context, _, value string) (string, error) {
				if value == "flaky" && tries.Add(1) <= 2 {
					return "", c.err
				}
				return value, nil
			}, c.options...).To(out)
			d := drive(t, b)
			d.PipeRecords(in, text{Key: "a", Value: "flaky"}, text{Key: "a", Value: "next"}, text{Key: "b", Value: "other"})
			d.Advance(100 * time.Millisecond)
			d.Advance(199 * time.Millisecond)
			wantRead(t, d, out, "b=other")
			d.Advance(time.Millisecond)
			wantRead(t, d, out, "a=flaky", "a=next")
		})
	}
}

func TestAsyncFailureStopsWithTheRecordsPlace(t *testing.T) {
	in, b := textTopic("in"), streams.NewBuilder()
	var mended atomic.Bool
	b.Stream(in).MapValuesAsync("calls", func(_ context.Context, _, value string) (string, error) {
		if value == "bad" && !mended.Load() {
			panic("unlucky")
		}
		return value, nil
	}).To(textTopic("out"))
	d := drive(t, b)
	d.Pipe(in, "a", "good")
	err := d.TryPipeRecords(in, text{Key: "a", Value: "bad"})
	wantError(t, err, `topic "in" partition 0 offset 1`, "map-values-async calls", "unlucky")
	_, isRecordError := errors.AsType[*streams.RecordError](err)
	equal(t, isRecordError, true)
	mended.Store(true)
	d.Restart()
	wantRead(t, d, textTopic("out"), "a=good", "a=bad")
}

func TestAsyncTimeoutDeadLettersWithoutCallingOthersAgain(t *testing.T) {
	in, service := textTopic("in"), newSlowService()
	d := driveAsync(t, streams.NewBuilder(streams.OnProcessError(streams.DeadLetter("dead"))), service.call, streams.CallTimeout(time.Hour))
	d.PipeRecords(in, text{Key: "a", Value: "slow 1"}, text{Key: "a", Value: "next"})
	d.Advance(time.Minute)
	d.Pipe(in, "b", "slow 2")
	d.Advance(59 * time.Minute)
	equal(t, awaitCallEvent(t, service.cancelled), "slow 1")
	service.letGo("slow 2")
	d.AwaitCalls(0)
	equal(t, slices.Sorted(slices.Values(pairs(d.Read(textTopic("out"))))), []string{"a=NEXT", "b=SLOW 2"})
	dead := d.Read(textTopic("dead"))
	equal(t, pairs(dead), []string{"a=slow 1"})
	equal(t, strings.Contains(string(dead[0].Headers[1].Value), "CallTimeout of 1h"), true)
	equal(t, len(service.started), 2)
}

func TestAsyncTimesOutAFunctionThatIgnoresItsContext(t *testing.T) {
	in, b, never := textTopic("in"), streams.NewBuilder(), make(chan struct{})
	defer close(never)
	b.Stream(in).MapValuesAsync("calls", func(context.Context, string, string) (string, error) {
		<-never
		return "", nil
	}, streams.CallTimeout(time.Millisecond))
	err := drive(t, b).TryPipeRecords(in, text{})
	equal(t, errors.Is(err, context.DeadlineExceeded), true)
}

func TestAsyncResultThatFailsDownstreamIsSkippedHoweverSlowTheCall(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder(streams.OnProcessError(streams.Skip()))
	service := newSlowService()
	var tries atomic.Int64
	results := b.Stream(in).MapValuesAsync("calls", func(ctx context.Context, key, value string) (string, error) {
		if value == "bad" {
			value = fmt.Sprint("slow ", tries.Add(1))
		}
		return service.call(ctx, key, value)
	})
	results.To(out)
	results.Filter(func(key, _ string) bool { return key == "a" }).ForEach(func(string, string) { panic("bad") })
	d := drive(t, b, testutil.LeaveCallsRunning())
	service.letGo("slow 1")
	d.Pipe(in, "a", "bad")
	for deadline := time.Now().Add(time.Minute); tries.Load() < 2 && time.Now().Before(deadline); {
		d.Commit() // Until the failure has led to a replay.
	}
	d.Advance(20 * time.Second)
	d.Pipe(in, "b", "good")
	d.AwaitCalls(1)
	service.letGo("slow 2")
	service.letGo("slow 3")
	d.AwaitCalls(0)
	wantRead(t, d, out, "b=GOOD")
	equal(t, d.Dropped("process error"), 1)
	equal(t, tries.Load(), 2)
}

func TestAsyncGivesNoResultForARecordThatFailedElsewhere(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder(streams.OnProcessError(streams.Skip()))
	source := b.Stream(in)
	source.MapValuesAsync("calls", newSlowService().call).To(out)
	source.Filter(func(_, value string) bool { return value == "bad" }).ForEach(func(string, string) { panic("bad") })
	d := drive(t, b)
	d.PipeRecords(in, text{Key: "a", Value: "x"}, text{Key: "a", Value: "bad"}, text{Key: "a", Value: "bad"}, text{Key: "a", Value: "y"})
	wantRead(t, d, out, "a=X", "a=Y")
	equal(t, d.Counts().Pending[0].Count, 0)
}

func TestAsyncReleasesAgainWhatAFailedTickUndid(t *testing.T) {
	in, out, b := textTopic("in"), textTopic("out"), streams.NewBuilder()
	outages := 3
	b.Stream(in).MapValuesAsync("calls", newSlowService().call).TryMapValues(func(_ context.Context, _, value string) (string, error) {
		if value == "Y" && outages > 0 {
			outages--
			return "", serde.Retryable(errors.New("down"))
		}
		return value, nil
	}).To(out)
	d := drive(t, b)
	d.PipeRecords(in, text{Key: "a", Value: "x"}, text{Key: "a", Value: "y"}, text{Key: "a", Value: "z"})
	d.Advance(time.Second)
	d.Advance(time.Second)
	wantRead(t, d, out, "a=X", "a=Y", "a=Z")
}

func TestAsyncWritesNoChangelogForACallWithinOneCommit(t *testing.T) {
	in, b := textTopic("in"), streams.NewBuilder()
	b.Stream(in).MapValuesAsync("calls", func(context.Context, string, string) (string, error) { return "", streams.ErrTombstone }).
		To(textTopic("out"))
	d := drive(t, b, testutil.CommitEvery(100))
	d.Pipe(in, "a", "x")
	d.Commit()
	wantRead(t, d, textTopic("out"), "a=null")
	wantRead(t, d, textTopic("test-calls-changelog"))
}

func TestAsyncHoldsBackEventTimeDownstream(t *testing.T) {
	for _, repartition := range []bool{false, true} {
		in, out, b, service := textTopic("in"), textTopic("out"), streams.NewBuilder(), newSlowService()
		results := b.Stream(in).MapValuesAsync("calls", service.call, streams.CallTimeout(time.Hour))
		if repartition {
			results = results.Repartition("moved")
		}
		results.Deduplicate("ids", time.Millisecond, func(_, value string) string { return value }).Unique.To(out)
		d := drive(t, b, testutil.LeaveCallsRunning())
		d.PipeRecords(in, stampedText("a", "slow", 10), stampedText("b", "x", 5000))
		d.AwaitCalls(1)
		d.Advance(time.Minute)
		service.letGo("slow")
		d.AwaitCalls(0)
		d.PipeRecords(in, stampedText("c", "late", 10))
		d.AwaitCalls(0)
		wantRead(t, d, out, "b=X", "a=SLOW")
	}
}

func TestAsyncMistakesFailBuild(t *testing.T) {
	for want, option := range map[string]streams.StepOption{
		"Concurrency is 0":          streams.Concurrency(0),
		"MaxPending is 100001":      streams.MaxPending(100_001),
		"CallTimeout is 0s":         streams.CallTimeout(0),
		"neither can be negative":   streams.CallRetries(-1, 0),
		"NoChangelog has no effect": streams.NoChangelog(),
	} {
		b := streams.NewBuilder()
		b.Stream(textTopic("in")).MapValuesAsync("calls", newSlowService().call, option)
		_, err := b.Build()
		wantError(t, err, want)
	}
}
