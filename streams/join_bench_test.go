package streams_test

import (
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/streams"
)

// joinBench is one task with its stores on disk, and no Kafka. Its inputs are the
// left topic and the right one.
type joinBench struct {
	b       *testing.B
	task    *task.Task
	batches [2]task.Batch
	results int
}

const (
	joinBenchCommit = 10_000
	joinBenchKeys   = 100_000
)

var joinBenchValue = []byte(strings.Repeat("v", 100))

func joinBenchFirst(l, _ string) string { return l }

func newJoinBench(b *testing.B, builder *streams.Builder) *joinBench {
	plan := (*topology.Handle)(build(b, builder)).Plan()
	layout, err := plan.Layout("bench", map[string]int32{"left": 1, "right": 1})
	equal(b, err, nil)
	spec, engine := layout.Task(plan.Subtopologies[0], 0), bytestore.NewEngine(bytestore.Config{CacheBytes: 128 << 20})
	state, err := engine.Open(b.TempDir(), spec.Stores, 16<<20)
	equal(b, err, nil)
	j := &joinBench{b: b}
	j.task, err = task.New(task.Config{
		Context: b.Context(), Layout: layout, Spec: spec, State: state, Offsets: make([]task.Offset, 2),
		Now: time.Now, Stats: taskstats.New(zap.NewNop()),
		Topic: func(name string) (*task.Destination, error) {
			return &task.Destination{Topic: name, Partitions: 1}, nil
		},
	})
	equal(b, err, nil)
	b.Cleanup(func() {
		j.task.Close()
		equal(b, state.Close(), nil)
		engine.Close()
	})
	b.ReportAllocs()
	return j
}

func (j *joinBench) send(input, key int, ms int) {
	batch := &j.batches[input]
	// Scattered, as real ids are.
	id := strconv.AppendUint(make([]byte, 0, 16), uint64(key)*0x9e3779b97f4a7c15, 16)
	batch.Records = append(batch.Records, record.Raw{Key: id, Value: joinBenchValue, Time: int64(ms), Offset: batch.Next})
	batch.Next++
	if len(j.batches[0].Records)+len(j.batches[1].Records) == joinBenchCommit {
		j.commit()
	}
}

func (j *joinBench) commit() {
	for i := range j.batches {
		j.task.Enqueue(i, j.batches[i])
		j.task.ObserveEnd(i, task.End{Stable: j.batches[i].Next})
		j.batches[i].Records = j.batches[i].Records[:0]
	}
	_, err := j.task.Process(joinBenchCommit, new(atomic.Bool))
	err = errors.Join(err, j.task.Flush())
	j.task.Drain(func(o *task.Output) {
		if o.Store == nil {
			j.results++
		}
	})
	if err := errors.Join(err, j.task.ApplyCommit(task.Commit{})); err != nil {
		j.b.Fatal(err)
	}
	j.task.TrimCaches(64 << 20)
}

func BenchmarkJoinTable(b *testing.B) {
	for name, options := range map[string][]streams.StepOption{"plain": nil, "versioned": {streams.Versioned(time.Hour)}} {
		b.Run(name, func(b *testing.B) {
			builder := streams.NewBuilder()
			builder.Stream(joinLeft).JoinTable("j", builder.Table("rows", joinRight, options...), joinBenchFirst).To(joinOut)
			j := newJoinBench(b, builder)
			for key := range joinBenchKeys {
				j.send(1, key, 0)
			}
			b.ResetTimer()
			for i := range b.N {
				j.send(0, i%joinBenchKeys, 1+i)
			}
			j.commit()
			equal(b, j.results, b.N)
		})
	}
}

// An operation is a pair of records, a second apart, in a stream of a thousand pairs a second.
func BenchmarkJoinStreams(b *testing.B) {
	const lag = 1000
	window := streams.JoinWithin(10 * time.Second)
	for _, kind := range []string{"inner", "left"} {
		b.Run(kind, func(b *testing.B) {
			builder := streams.NewBuilder()
			if left, right := builder.Stream(joinLeft), builder.Stream(joinRight); kind == "inner" {
				left.Join("j", right, window, joinBenchFirst).To(joinOut)
			} else {
				left.LeftJoin("j", right, window, func(l string, _ streams.Optional[string]) string { return l }).To(joinOut)
			}
			j := newJoinBench(b, builder)
			b.ResetTimer()
			for i := range b.N + lag {
				if i < b.N {
					j.send(0, i%joinBenchKeys, i)
				}
				if i >= lag {
					j.send(1, (i-lag)%joinBenchKeys, i)
				}
			}
			j.commit()
			equal(b, j.results, b.N)
		})
	}
}
