package query_test

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/streams"
)

// A sweep removes a bounded batch, so expired rows can outlast many commits. Here they
// are read from a real task's state, under the clocks of its next commit.
func TestExpiredRowsAreHiddenBeforeTheyAreSwept(t *testing.T) {
	const span = time.Minute
	b := streams.NewBuilder(streams.StepDefaults(streams.InMemory()))
	in := b.Stream(textTopic("in"))
	in.ToTable("event", streams.TTL(span, streams.EventTime))
	in.ToTable("wall", streams.TTL(span, streams.WallClock))
	in.GroupByKey().WindowedBy(streams.TumblingWindows(time.Millisecond)).Count("aggregate", streams.WindowRetention(span))
	filling(in, "fill", b.KeyValueStore[string, string]("processor", streams.TTL(span, streams.EventTime)), itself)
	windows, sessions := b.WindowStore[string, string]("windows", time.Second, span), b.SessionStore[string, string]("sessions", span)
	in.ProcessValues("fill-windows", func(p *textContext) (textProcessor, error) {
		return func(_ context.Context, r textRecord) error {
			apptest.Must(t, p.Window(windows).Put(r.Key, r.Time, ""))
			return p.Session(sessions).Put(r.Key, r.Time, r.Time, "")
		}, nil
	}, streams.Stores(windows, sessions))
	plan := (*topology.Handle)(must(b.Build())).Plan()

	const written = 1_000_000
	visible := func(name string, now int64) []int {
		_, clocks := stateAfter(t, plan, "other", now)
		stores, _ := stateAfter(t, plan, "k", written)
		store, counts := must(storequery.Find(plan, name)), []int{}
		for _, oneKey := range []bool{true, false} {
			request := &storequery.Request{OneKey: oneKey, Key: []byte("k"), Last: math.MaxInt64, Limit: 10}
			counts = append(counts, len(must(store.Read(storequery.Copy{Stores: stores, Metadata: clocks, Now: now}, request)).Rows))
		}
		return counts
	}
	for _, name := range []string{"event", "wall", "aggregate", "processor", "windows", "sessions"} {
		end := written + span.Milliseconds()
		if before, after := visible(name, end-1), visible(name, end); !slices.Equal(before, []int{1, 1}) ||
			!slices.Equal(after, []int{0, 0}) {
			t.Errorf("store %q shows %v rows just before they expire, and %v then; want 1 and 0", name, before, after)
		}
	}
}

// stateAfter commits one record in a new task, at one event and wall time.
func stateAfter(t *testing.T, plan *topology.Plan, key string, now int64) (stores []*bytestore.Store, metadata string) {
	layout := must(plan.Layout("app", map[string]int32{"in": 1}))
	spec := layout.Task(plan.Subtopologies[0], 0)
	engine := bytestore.NewEngine(bytestore.Config{CacheBytes: 1 << 20})
	state := must(engine.Open(t.TempDir(), spec.Stores, 256<<10))
	running := must(task.New(task.Config{
		Context: t.Context(), Layout: layout, Spec: spec, State: state, Offsets: make([]task.Offset, 1), Stats: taskstats.New(zap.NewNop()),
		Now: func() time.Time { return time.UnixMilli(now) }, Wake: func() {},
		Topic: func(name string) (*task.Destination, error) {
			return &task.Destination{Topic: name, Partitions: 1, MaxRecordBytes: 1 << 20}, nil
		},
	}))
	t.Cleanup(func() {
		running.Close()
		apptest.Must(t, state.Close())
		engine.Close()
	})
	running.Enqueue(0, task.Batch{Records: []record.Raw{{Key: []byte(key), Value: []byte("v"), Time: now}}, Next: 1})
	apptest.Equal(t, must(running.Process(1, new(atomic.Bool))), 1)
	apptest.Must(t, running.Flush())
	running.Drain(func(*task.Output) {})
	offsets := running.Seal()
	apptest.Must(t, running.ApplyCommit(task.Commit{}))
	return state.Stores(), offsets[0].Metadata
}
