package task

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// parts is the undo log of task 3, over one store with a changelog.
type parts struct {
	undoLog
	t     *testing.T
	topic *Destination
}

func newParts(t *testing.T) *parts {
	engine := bytestore.NewEngine(bytestore.Config{CacheBytes: 1 << 20, FS: vfs.NewMem()})
	t.Cleanup(engine.Close)
	state, err := engine.Open("task", []bytestore.Spec{{Name: "rows", InMemory: true, Changelog: "changelog"}}, 1<<20)
	must(t, err)
	t.Cleanup(func() { must(t, state.Close()) })
	output := &outputBuffer{state: state, partition: 3}
	must(t, output.openChangelogs(func(topic string) (*Destination, error) { return &Destination{Topic: topic, Partitions: 4}, nil }))
	return &parts{
		undoLog: undoLog{scope: &typedstore.Scope{}, state: state, output: output, numbers: newNumberSet()},
		t:       t,
		topic:   &Destination{Topic: "out", Partitions: 2, MaxRecordBytes: 200},
	}
}

// work writes a row and sends a record.
func (p *parts) work(key string) {
	must(p.t, p.state.Stores()[0].Put([]byte(key), []byte("v"), 1))
	must(p.t, p.output.send(p.topic, 1, &record.Raw{Key: []byte(key)}, nil))
}

func (p *parts) wantDrained(want ...string) {
	p.t.Helper()
	var got []string
	p.output.drain(func(o *Output) { got = append(got, fmt.Sprintf("%s/%d:%s", o.To.Topic, o.Partition, o.Key)) })
	if !slices.Equal(got, want) {
		p.t.Errorf("drained %q, want %q", got, want)
	}
}

func TestRollingBackTakesOutputsRowsAndNumbersToTheMark(t *testing.T) {
	p := newParts(t)
	number := p.numbers.named("n", 1)
	p.begin()
	p.work("kept")
	number.Set(2)
	mark := p.mark()
	p.work("undone")
	number.Set(3)
	number.Set(4)
	if !p.rollBack(mark) || number.Get() != 2 {
		t.Errorf("after the roll-back the number is %d, want 2", number.Get())
	}
	p.wantDrained("changelog/3:kept", "out/1:kept")
}

func TestAChangeInPlaceCanBeUndoneOnlyInWriteThroughMode(t *testing.T) {
	for _, writeThrough := range []bool{false, true} {
		p := newParts(t)
		p.scope.WriteThrough = writeThrough
		start := p.begin()
		p.work("a")
		p.scope.UnrecoverableWrites++
		if undone := p.rollBack(start); undone != writeThrough || undone != (p.output.len() == 0) {
			t.Errorf("write-through %v: undone is %v, with %d outputs left", writeThrough, undone, p.output.len())
		}
	}
}

func TestEachWriteIsDrainedOnceThoughTheTaskWorksDuringACommit(t *testing.T) {
	p := newParts(t)
	p.work("sealed")
	p.wantDrained("changelog/3:sealed", "out/1:sealed")
	p.work("drained")
	p.wantDrained("changelog/3:drained", "out/1:drained")
	p.work("waiting")
	must(t, p.state.CommitFirst(1))
	p.output.committed(1)
	p.wantDrained("changelog/3:waiting", "out/1:waiting")
	p.wantDrained()
}

func TestOutputsAreCopiedAndNullStaysApartFromEmpty(t *testing.T) {
	p := newParts(t)
	header := []byte("h")
	must(t, p.output.send(p.topic, 0, &record.Raw{Value: []byte{}, Headers: []serde.Header{{Key: "k", Value: header}}}, nil))
	header[0] = 'x'
	var got string
	p.output.drain(func(o *Output) { got = fmt.Sprintf("%v %v %s", o.Key == nil, o.Value == nil, o.Headers[0].Value) })
	if got != "true false h" {
		t.Errorf("null key, null value and header: %q", got)
	}
}

func TestARecordThatItsTopicWouldRefuseIsNotQueued(t *testing.T) {
	p := newParts(t)
	for name, err := range map[string]error{
		"no such partition": p.output.send(p.topic, 2, &record.Raw{}, nil),
		"before 1970":       p.output.send(p.topic, 0, &record.Raw{Time: -1}, nil),
		"too large":         p.output.send(p.topic, 0, &record.Raw{Value: make([]byte, 200)}, nil),
	} {
		if err == nil {
			t.Errorf("%s: the record was taken", name)
		}
	}
	p.wantDrained()
}

func TestRetriesDoubleTheirWaitAndRunOutExceptInAnOutage(t *testing.T) {
	policy := topology.Policy{Retries: 3, Backoff: 10 * time.Second}
	var r retries
	var waits []time.Duration
	for r.allowed(policy, false) {
		waits = append(waits, r.schedule(1000, policy, false))
	}
	if want := []time.Duration{10 * time.Second, 20 * time.Second, maxBackoff}; !slices.Equal(waits, want) {
		t.Errorf("the waits are %v, want %v", waits, want)
	}
	if !r.waiting(30_999) || r.waiting(31_000) {
		t.Errorf("the retry is at %d, want 31000", r.retryAt)
	}
	if !r.allowed(policy, true) {
		t.Error("an outage ran out of retries")
	}
	r.finished(tickWork)
	if r.allowed(policy, false) || r.recovered(60_000) {
		t.Error("a tick that passed gave a record its retries back")
	}
	r.finished(recordWork)
	if r.recovered(4999) || !r.recovered(5000) {
		t.Error("write-through mode must last for five seconds after a failure")
	}
}

func TestAReplayThatFailsEarlyStillHasToPassTheFirstFailure(t *testing.T) {
	in := &input{position: 9}
	first := (*Replay)(nil).extendedTo([]*input{in})
	first.Rejected[Origin{Offset: 7}] = errors.New("refused")
	in.position = 4
	second := first.extendedTo([]*input{in})
	if second.passedBy([]*input{in}) || second.rejectionOf(Origin{Offset: 7}) == nil || second.rejectionOf(Origin{Offset: 8}) != nil {
		t.Errorf("the second replay is %+v", second)
	}
	in.position = 9
	if !second.passedBy([]*input{in}) {
		t.Error("the replay has not ended at the first failure's position")
	}
}

func TestDropsAreUndoneWithTheirRecordAndTakenOnce(t *testing.T) {
	p := newParts(t)
	c := counters{numbers: p.numbers}
	kind, cause := taskstats.Drop{Step: "s", Reason: "r"}, errors.New("first")
	c.dropFailed(kind, cause)
	c.dropFailed(kind, errors.New("second"))
	start := p.begin()
	c.drop(kind).count.Add(1)
	p.rollBack(start)
	if got := c.take(0).Dropped; len(got) != 1 || got[0].Count != 2 || !errors.Is(got[0].Cause, cause) {
		t.Errorf("the drops are %+v", got)
	}
	if got := c.take(0).Dropped; len(got) != 0 {
		t.Errorf("the drops are taken again: %+v", got)
	}
}
