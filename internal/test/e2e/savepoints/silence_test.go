package savepoints

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
	"github.com/millrace/millrace/streams/cli"
)

var stateMiB = flag.Int("state-mib", 1024, "the state of BenchmarkSilence's application")

const (
	budget         = 256 << 20
	rowBytes       = 1 << 10
	partitions     = 4
	recordsPerTick = 20
	tick           = 10 * time.Millisecond
	// commandEnv makes the test binary the command line of the application that it names.
	commandEnv = "SAVEPOINTS_TEST_COMMAND"
)

func TestMain(m *testing.M) {
	id := os.Getenv(commandEnv)
	if id == "" {
		os.Exit(m.Run())
	}
	status := cli.Main(id, silenceTopology(id, partitions), cli.AppOptions(streams.MemoryBudget(budget)))
	memory, _ := os.ReadFile("/proc/self/status") // Other systems have no figure.
	fmt.Print(string(memory))
	os.Exit(status)
}

// silenceTopology keeps each key's row, and counts the continuous input behind a repartition topic.
func silenceTopology(name string, counters int) *streams.Topology {
	b := streams.NewBuilder()
	in := b.Stream(streams.NewTopic(name+".in", serde.String(), serde.Bytes()))
	in.ToTable("rows")
	in.Filter(func(_ string, value []byte) bool { return len(value) < rowBytes }).
		GroupBy(func(key string, _ []byte) string { return key[len(key)-2:] }).Count("counts", streams.Partitions(counters)).
		ToStream().To(streams.NewTopic(name+".out", serde.String(), serde.Int64()))
	topology, err := b.Build()
	if err != nil {
		panic(err)
	}
	return topology
}

// watcher is a reader of the committed output.
type watcher struct {
	mu      sync.Mutex
	heardAt map[int32]time.Time
	longest time.Duration
	counts  counts
	// backwards counts results that are no higher than their key's last, as repeats would be.
	backwards int
}

func (w *watcher) run(ctx context.Context, client *kgo.Client) {
	for ctx.Err() == nil {
		fetches := client.PollFetches(ctx)
		w.mu.Lock()
		now := time.Now()
		for r := range fetches.RecordsAll() {
			if last, heard := w.heardAt[r.Partition]; heard {
				w.longest = max(w.longest, now.Sub(last))
			}
			w.heardAt[r.Partition] = now
			count := int64(binary.BigEndian.Uint64(r.Value))
			if count <= w.counts[string(r.Key)] {
				w.backwards++
			}
			w.counts[string(r.Key)] = count
		}
		w.mu.Unlock()
	}
}

func (w *watcher) check(holds func() bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return holds()
}

// awaitFlow returns once every partition has had a record after a moment.
func (w *watcher) awaitFlow(b *testing.B, after time.Time) {
	kafkatest.Eventually(b, "output in every partition", func() bool {
		return w.check(func() bool {
			for partition := range int32(partitions) {
				if !w.heardAt[partition].After(after) {
					return false
				}
			}
			return true
		})
	})
}

// measure reports the longest gap in any partition, from before some work until a second after it.
func (w *watcher) measure(b *testing.B, name string, limit time.Duration, work func()) {
	w.awaitFlow(b, time.Now())
	w.mu.Lock()
	w.longest = 0
	w.mu.Unlock()
	began := time.Now()
	work()
	b.ReportMetric(time.Since(began).Seconds(), name+"-s")
	w.awaitFlow(b, time.Now().Add(time.Second))
	w.mu.Lock()
	defer w.mu.Unlock()
	b.ReportMetric(w.longest.Seconds(), name+"-silence-s")
	b.Logf("%s: the output was silent for at most %v", name, w.longest)
	if w.longest >= limit {
		b.Errorf("%s: that is not under %v", name, limit)
	}
}

func benchBrokers(b *testing.B) []string {
	if kafkatest.Real() {
		return kafkatest.Brokers(b)
	}
	cluster, err := kafkatest.Start(b.Context(), kafkatest.Config{JVMFlags: []string{"-XX:TieredStopAtLevel=4", "-Xms1g", "-Xmx1g"}})
	apptest.Must(b, err)
	b.Cleanup(func() { apptest.Must(b, cluster.Stop()) })
	return cluster.Addrs()
}

func rowKey(row int) []byte { return fmt.Appendf(nil, "row-%09d", row) }

// loadRows writes rows that do not compress.
func loadRows(b *testing.B, client *kgo.Client, topic string, rows int) {
	noise := rand.NewChaCha8([32]byte{})
	var failed kgo.FirstErrPromise
	for row := range rows {
		value := make([]byte, rowBytes)
		_, _ = noise.Read(value) // It never fails.
		client.Produce(b.Context(), &kgo.Record{Topic: topic, Key: rowKey(row), Value: value}, failed.Promise())
	}
	apptest.Must(b, failed.Err())
}

// trickle rewrites random rows with slightly smaller ones until ctx ends, and returns how many.
func trickle(ctx context.Context, b *testing.B, client *kgo.Client, topic string, rows int) (sent int64) {
	var failed kgo.FirstErrPromise
	value := make([]byte, rowBytes-1)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(value) // It never fails.
	for pace := time.Tick(tick); ctx.Err() == nil; <-pace {
		for range recordsPerTick {
			client.Produce(context.Background(), &kgo.Record{Topic: topic, Key: rowKey(rand.IntN(rows)), Value: value}, failed.Promise())
			sent++
		}
	}
	if err := failed.Err(); err != nil {
		b.Error(err)
	}
	return sent
}

// createInAProcess runs the command apart, so that its memory can be measured.
func createInAProcess(b *testing.B, id string, brokers []string, dir string) {
	command := exec.CommandContext(b.Context(), os.Args[0], "savepoint", "create", "--live", dir,
		"--brokers", strings.Join(brokers, ","), "--log-level", "info")
	command.Env = append(os.Environ(), commandEnv+"="+id)
	out, err := command.CombinedOutput()
	if err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	said, _, _ := strings.Cut(string(out), "  STORE")
	b.Log(said)
	var peakKiB int
	_, after, measured := strings.Cut(string(out), "VmHWM:")
	if !measured {
		return
	}
	_, err = fmt.Sscan(after, &peakKiB)
	apptest.Must(b, err)
	b.ReportMetric(float64(peakKiB>>10), "savepoint-peak-rss-MiB")
	if peakKiB<<10 > budget {
		b.Errorf("the savepoint took %d MiB, on a budget of %d", peakKiB>>10, budget>>20)
	}
}

// BenchmarkSilence takes a live savepoint, restores it as a shadow with more partitions, and cuts over, all under continuous input.
func BenchmarkSilence(b *testing.B) {
	brokers, id, rows := benchBrokers(b), kafkatest.Name("blue"), *stateMiB<<20/rowBytes
	kafkatest.CreateTopic(b, brokers, id+".in", partitions)
	kafkatest.CreateTopic(b, brokers, id+".out", partitions)
	producer := kafkatest.Client(b, brokers,
		kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)), kgo.ProducerBatchCompression(kgo.NoCompression()))
	reader := kafkatest.Client(b, brokers, kgo.ConsumeTopics(id+".out"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	newApp := func(appID string, counters int, options ...streams.Option) *streams.App {
		options = append(options, streams.Brokers(brokers...), streams.StateDir(b.TempDir()), streams.MemoryBudget(budget))
		app, err := streams.New(appID, silenceTopology(id, counters), options...)
		apptest.Must(b, err)
		return app
	}
	blue, green := newApp(id, partitions), newApp(kafkatest.Name("green"), 6, streams.Shadow(id))

	ctx, stop := context.WithCancel(b.Context())
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	run := func(app *streams.App) {
		background.Go(func() {
			if err := app.Run(ctx); err != nil && (app != blue || !errors.Is(err, streams.ErrFenced)) {
				b.Error(err)
			}
		})
	}
	loadRows(b, producer, id+".in", rows)
	run(blue)
	kafkatest.Eventually(b, "the state to be built", func() bool { return blue.Status().Counts.Processed >= int64(rows) })

	w := &watcher{heardAt: map[int32]time.Time{}, counts: counts{}}
	background.Go(func() { w.run(ctx, reader) })
	input, stopInput := context.WithCancel(ctx)
	defer stopInput()
	var sent atomic.Int64
	background.Go(func() { sent.Store(trickle(input, b, producer, id+".in", rows)) })
	w.awaitFlow(b, time.Now().Add(2*time.Second)) // The first commits to a topic are slow.

	w.measure(b, "undisturbed", time.Second, func() { w.awaitFlow(b, time.Now().Add(2*time.Second)) })
	dir := filepath.Join(b.TempDir(), "savepoint")
	w.measure(b, "savepoint", time.Second, func() { createInAProcess(b, id, brokers, dir) })

	restore, err := admin.PlanRestore(ctx, green, dir, admin.RestoreOptions{})
	apptest.Must(b, err)
	apptest.Must(b, restore.Apply(ctx))
	b.ReportMetric(restore.Savepoint.HeldSeconds, "savepoint-held-s")
	apptest.Equal(b, restore.Savepoint.Stores[1].Rows, int64(rows))
	run(green)
	kafkatest.Eventually(b, "the shadow to catch up", func() bool {
		status, err := admin.Status(ctx, green)
		return err == nil && green.Ready() == nil && status.Lag < int64(recordsPerTick*time.Second/tick)
	})
	w.measure(b, "cutover", 2*time.Second, func() {
		plan, err := admin.PlanCutover(ctx, green, admin.CutoverOptions{})
		apptest.Must(b, err)
		_, err = plan.Apply(ctx)
		apptest.Must(b, err)
	})

	stopInput()
	kafkatest.Eventually(b, "all the input to be counted", func() bool {
		return sent.Load() > 0 && w.check(func() bool { return sum(w.counts) >= sent.Load() })
	})
	stop()
	background.Wait()
	if sum(w.counts) != sent.Load() || w.backwards > 0 {
		b.Errorf("%d records were counted of %d, and %d results repeated", sum(w.counts), sent.Load(), w.backwards)
	}
	b.ReportMetric(0, "ns/op")
}
