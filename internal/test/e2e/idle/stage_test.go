package idle_test

import (
	"bytes"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/topology"
)

// stage runs a story's tasks by script. Unlike the driver, it lets the wall clock
// move while a task is behind, cannot fetch, or waits for its commit.
type stage struct {
	t      *testing.T
	now    time.Time
	logs   map[record.TopicPartition][]record.Raw
	stats  *taskstats.Stats
	actors []*actor

	resolver   *watermark.Resolver
	watermarks *watermark.Exchange
}

type actor struct {
	*task.Task
	stage *stage
	fed   []int
	// sealed is the output of the commit in flight.
	sealed                   []task.Output
	sealedOffsets, committed []task.Offset
}

func newStage(t *testing.T, s *story) *stage {
	plan := (*topology.Handle)(s.topology(t)).Plan()
	layout, err := plan.Layout("app", map[string]int32{s.orders: s.partitions, s.payments: s.partitions, s.out: s.partitions})
	apptest.Must(t, err)
	engine := bytestore.NewEngine(bytestore.Config{CacheBytes: 1 << 20, FS: vfs.NewMem()})
	t.Cleanup(engine.Close)
	st := &stage{t: t, now: midnight(), logs: map[record.TopicPartition][]record.Raw{}, stats: taskstats.New(zap.NewNop())}
	st.resolver = watermark.NewResolver(layout, watermark.Config{IdleAfter: time.Second})
	st.watermarks = watermark.NewExchange()
	for _, g := range plan.Subtopologies {
		for partition := range layout.TaskCount(g) {
			spec := layout.Task(g, partition)
			state, err := engine.Open(spec.ID.String(), spec.Stores, 256<<10)
			apptest.Must(t, err)
			a := &actor{stage: st, fed: make([]int, len(spec.Inputs)), committed: make([]task.Offset, len(spec.Inputs))}
			a.Task, err = task.New(task.Config{
				Context: t.Context(), Layout: layout, Spec: spec, State: state, Offsets: make([]task.Offset, len(spec.Inputs)),
				Topic: func(name string) (*task.Destination, error) {
					return &task.Destination{Topic: name, Partitions: s.partitions}, nil
				},
				Now: func() time.Time { return st.now }, Wake: func() {}, Stats: st.stats, Watermarks: st.watermarks,
			})
			apptest.Must(t, err)
			t.Cleanup(func() {
				a.Close()
				apptest.Must(t, state.Close())
			})
			st.actors = append(st.actors, a)
		}
	}
	return st
}

// readers returns the tasks, by partition, of a topic whose name has a suffix.
func (st *stage) readers(suffix string) []*actor {
	return slices.DeleteFunc(slices.Clone(st.actors), func(a *actor) bool {
		return !slices.ContainsFunc(a.Spec().Inputs, func(in topology.Input) bool { return strings.HasSuffix(in.Topic, suffix) })
	})
}

func (st *stage) append(topic string, partition int32, r record.Raw) {
	at := record.TopicPartition{Topic: topic, Partition: partition}
	r.Offset = int64(len(st.logs[at]))
	st.logs[at] = append(st.logs[at], r)
}

func (st *stage) send(topic string, partition int32, value string, second int) {
	st.append(topic, partition, record.Raw{Key: []byte("k"), Value: []byte(value), Time: afterMidnight(second).UnixMilli()})
}

// run lets so many seconds pass, in which all tasks work but the absent.
func (st *stage) run(seconds int, absent ...*actor) {
	for range 4 * seconds {
		st.now = st.now.Add(time.Second / 4)
		st.poll()
		for _, a := range st.actors {
			if !slices.Contains(absent, a) {
				a.fetch()
				a.work(1000)
			}
		}
	}
}

func (st *stage) poll() {
	poll := watermark.Poll{Stamp: st.watermarks.Stamp(), Wall: st.now.UnixMilli(), Topics: map[string][]watermark.Partition{}}
	for _, a := range st.actors {
		for i, in := range a.Spec().Inputs {
			end := int64(len(st.logs[in.TopicPartition]))
			seen := watermark.Partition{Committed: a.committed[i].At, Metadata: a.committed[i].Metadata, End: end}
			poll.Topics[in.Topic] = append(poll.Topics[in.Topic], seen)
		}
	}
	st.watermarks.Publish(st.resolver.Resolve(poll))
}

func (a *actor) fetch() {
	for i, in := range a.Spec().Inputs {
		log := a.stage.logs[in.TopicPartition]
		if a.fed[i] < len(log) {
			a.Enqueue(i, task.Batch{Records: log[a.fed[i]:], Next: int64(len(log))})
		}
		a.fed[i] = len(log)
		a.ObserveEnd(i, task.End{Stable: int64(len(log)), At: a.stage.now.UnixMilli()})
	}
}

// work handles up to so many records, commits, and returns how many.
func (a *actor) work(limit int) int {
	done, err := a.Process(limit, new(atomic.Bool))
	apptest.Must(a.stage.t, err)
	a.seal()
	a.land()
	return done
}

func (a *actor) seal() {
	apptest.Must(a.stage.t, a.Tick(), a.Flush())
	a.Drain(func(o *task.Output) {
		raw := record.Raw{Key: bytes.Clone(o.Key), Value: bytes.Clone(o.Value), Headers: record.CloneHeaders(o.Headers), Time: o.Time}
		a.sealed = append(a.sealed, task.Output{Raw: raw, To: o.To, Partition: o.Partition})
	})
	a.sealedOffsets = a.Seal()
}

func (a *actor) land() {
	for _, o := range a.sealed {
		a.stage.append(o.To.Topic, o.Partition, o.Raw)
	}
	a.sealed = nil
	a.committed = a.sealedOffsets
	apptest.Must(a.stage.t, a.ApplyCommit(task.Commit{}))
}
