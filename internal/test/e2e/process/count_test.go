package process

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/topology"
)

const countKeys = 100_000

// events returns records of 100 bytes, half of which compress, over the keys at random.
func events() func(int) (string, []byte) {
	random, noise := rand.New(rand.NewPCG(3, 4)), newNoise()
	return func(int) (string, []byte) {
		return key(random.IntN(countKeys)), append(noise.bytes(50), make([]byte, 50)...)
	}
}

// BenchmarkCountPath is a task's whole work on a record, Pebble included, with no
// Kafka: decode, count, and at each commit encode, forward and store.
func BenchmarkCountPath(b *testing.B) {
	const commitEvery = 100_000
	topo, err := job{Workload: "count", In: "in", Out: "out"}.topology()
	apptest.Must(b, err)
	layout, err := (*topology.Handle)(topo).Plan().Layout("app", map[string]int32{"in": 1})
	apptest.Must(b, err)
	spec, engine := layout.Task(layout.Subtopologies[0], 0), bytestore.NewEngine(bytestore.Config{CacheBytes: 64 << 20})
	defer engine.Close()
	state, err := engine.Open(b.TempDir(), spec.Stores, 16<<20)
	apptest.Must(b, err)
	defer state.Close()
	stats := taskstats.New(zap.NewNop())
	t, err := task.New(task.Config{
		Context: b.Context(), Layout: layout, Spec: spec, State: state, Offsets: make([]task.Offset, 1), Now: time.Now, Stats: stats,
		Topic: func(name string) (*task.Destination, error) {
			return &task.Destination{Topic: name, Partitions: 4}, nil
		},
	})
	apptest.Must(b, err)
	defer t.Close()
	records, next := make([]record.Raw, 4*commitEvery), events()
	for i := range records {
		key, value := next(i)
		records[i] = record.Raw{Key: []byte(key), Value: value, Time: int64(i), Offset: int64(i)}
	}
	run := func(total int) {
		for done := 0; done < total; done += commitEvery {
			batch := records[done%len(records):][:min(commitEvery, total-done)]
			t.Enqueue(0, task.Batch{Records: batch})
			for left := len(batch); left > 0; left -= 512 {
				_, err := t.Process(512, new(atomic.Bool))
				apptest.Must(b, err)
				t.Drain(func(*task.Output) {})
			}
			apptest.Must(b, t.Flush())
			t.Drain(func(*task.Output) {})
			t.Seal()
			apptest.Must(b, t.ApplyCommit(task.Commit{}))
		}
	}
	run(len(records))
	b.ReportAllocs()
	b.ResetTimer()
	run(b.N)
	apptest.Equal(b, stats.Totals().Processed, int64(len(records)+b.N))
}
