// The race detector changes how memory is used, and turns on Pebble's slow self-checks.
//go:build !race

package process

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
)

var goMemLimit = flag.String("gomemlimit", "368MiB", "the GOMEMLIMIT of BenchmarkBulkyWork's processes, or off")

// bulkyCase is a workload whose results are large, or many at once.
type bulkyCase struct {
	workload string
	// quick and full are its size in a test, and in the benchmark.
	quick, full int
	// run loads the input, starts the process, and reads every result.
	run func(r *bulkyRun, size int)
}

func bulkyCases() []bulkyCase {
	return []bulkyCase{
		{"finals", 12_000, 24_000, releaseHeldRows},
		{"suppress", 8_000, 24_000, releaseHeldRows},
		{"lookup", 200, 1_000, lookUpAWideRow},
		{"tables", 600, 1_000, joinTablesToWideRows},
		{"foreign", 30_000, 200_000, updateAHotRow},
		{"interval", 50_000, 300_000, lookUpEveryRow},
		{"async", 300, 1_000, callForWideResults},
		{"pairs", 10_000, 40_000, joinOneRecordToMany},
		{"flatmap", 40_000, 200_000, multiplyOneRecord},
	}
}

const (
	bulkyPartitions   = 2
	longTransactionMs = 300_000
)

// bulkyRun is one run of a case.
type bulkyRun struct {
	t       testing.TB
	job     job
	env     []string
	process *process
	results *kgo.Client
	// past is when the input is dated.
	past time.Time
}

func newBulkyRun(t testing.TB, brokers []string, workload string) *bulkyRun {
	t.Helper()
	r := &bulkyRun{t: t, job: newJob(t, brokers, workload, bulkyPartitions), past: time.Now().Add(-3 * time.Hour)}
	kafkatest.CreateTopic(t, brokers, r.job.Other, bulkyPartitions)
	r.results = kafkatest.Client(t, brokers,
		kgo.ConsumeTopics(r.job.Out), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))
	return r
}

func (r *bulkyRun) load(topic string, count int, after time.Duration, record func(i int) (key, value string)) {
	loadAt(r.t, r.job.Brokers, topic, count, r.past.Add(after), func(i int) (string, []byte) {
		key, value := record(i)
		return key, []byte(value)
	})
}

// markPartitions writes a record with no number in its key to each partition of a topic.
func (r *bulkyRun) markPartitions(topic string) {
	for partition := range int32(bulkyPartitions) {
		kafkatest.ProduceToPartitions(r.t, r.job.Brokers,
			&kgo.Record{Topic: topic, Partition: partition, Key: []byte("mark"), Value: []byte("mark")})
	}
}

func (r *bulkyRun) start() { r.process = start(r.t, r.job, r.env...) }

// read takes exactly so many more results. It fails if the process ends first.
func (r *bulkyRun) read(count int, each func(key string, value []byte)) {
	r.t.Helper()
	for deadline := time.Now().Add(waitLimit); count > 0; {
		ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
		records := r.results.PollRecords(ctx, count).Records()
		cancel()
		for _, record := range records {
			each(string(record.Key), record.Value)
		}
		count -= len(records)
		select {
		case <-r.process.exited:
			if state := r.process.command.ProcessState; !state.Success() {
				r.t.Fatalf("the process ended with %v", state)
			}
		default:
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("%d results are missing", count)
		}
	}
}

// onceEach returns a reader of results, which wants one for each of so many keys.
func (r *bulkyRun) onceEach(keys int, want func(key string) string) func(string, []byte) {
	seen := make([]bool, keys)
	return func(key string, value []byte) {
		i, err := strconv.Atoi(strings.TrimPrefix(key, "key-"))
		if err != nil || seen[i] || string(value) != want(key) {
			r.t.Fatalf("the result for %q is wrong or repeated: %.40q, of %d bytes", key, value, len(value))
		}
		seen[i] = true
	}
}

// inOrder returns a reader of results, which wants them numbered from zero, each with a row after its number.
func (r *bulkyRun) inOrder(row string) func(string, []byte) {
	next := 0
	return func(_ string, value []byte) {
		if string(value) != key(next)+row {
			r.t.Fatalf("result %d is %.40q", next, value)
		}
		next++
	}
}

// finish stops the process, and wants no result that has not been read.
func (r *bulkyRun) finish() {
	r.t.Helper()
	r.process.stop()
	r.markPartitions(r.job.Out)
	r.read(bulkyPartitions, func(key string, _ []byte) { apptest.Equal(r.t, key, "mark") })
}

func releaseHeldRows(r *bulkyRun, rows int) {
	r.load(r.job.In, rows, 0, func(i int) (string, string) { return key(i), padded(key(i), windowBytes) })
	r.markPartitions(r.job.In) // It is hours later.
	r.start()
	r.read(rows, r.onceEach(rows, func(key string) string { return padded(key, windowBytes) }))
}

func lookUpAWideRow(r *bulkyRun, lookups int) {
	row := padded("row", wideBytes)
	r.load(r.job.Other, 1, 0, func(int) (string, string) { return "hot", row })
	r.load(r.job.In, lookups, time.Second, func(i int) (string, string) { return "hot", key(i) })
	r.start()
	r.read(lookups, r.inOrder(row))
}

func joinTablesToWideRows(r *bulkyRun, rows int) {
	r.load(r.job.Other, rows, 0, func(i int) (string, string) { return key(i), "right" })
	r.load(r.job.In, rows, time.Second, func(i int) (string, string) { return key(i), key(i) })
	r.start()
	r.read(rows, r.onceEach(rows, func(key string) string { return padded(key+"right", r.job.joinedBytes()) }))
}

// subscribe makes so many left rows refer to one right row, and then updates that. It returns the reader of the update's results.
func (r *bulkyRun) subscribe(partners int) func(string, []byte) {
	r.load(r.job.Other, 1, 0, func(int) (string, string) { return "hot", "old" })
	r.load(r.job.In, partners, time.Second, func(i int) (string, string) { return key(i), key(i) })
	r.start()
	r.read(partners, r.onceEach(partners, func(key string) string { return key + "old" }))
	row := padded("new", rowBytes)
	r.load(r.job.Other, 1, time.Minute, func(int) (string, string) { return "hot", row })
	return r.onceEach(partners, func(key string) string { return key + row })
}

func updateAHotRow(r *bulkyRun, partners int) { r.read(partners, r.subscribe(partners)) }

// lookUpEveryRow has results so small that they never fill a commit as fast as the rows fill the cache.
func lookUpEveryRow(r *bulkyRun, rows int) {
	r.load(r.job.Other, rows, 0, func(i int) (string, string) { return key(i), padded(key(i), rowBytes/2) })
	r.load(r.job.In, rows, time.Second, func(i int) (string, string) { return key(i), "" })
	r.job.IntervalMs = min(rows/10, 30_000) // A quick run cannot wait 30 s for its last commit.
	r.start()
	r.read(rows, r.onceEach(rows, func(key string) string { return key }))
}

func callForWideResults(r *bulkyRun, calls int) {
	r.load(r.job.In, calls, 0, func(i int) (string, string) { return key(i), key(i) })
	r.start()
	r.read(calls, r.onceEach(calls, func(key string) string { return padded(key, wideBytes) }))
}

// joinOneRecordToMany makes results that must share a transaction, in the order of their partners.
func joinOneRecordToMany(r *bulkyRun, partners int) {
	row := padded("row", 2*windowBytes)
	r.load(r.job.In, partners, 0, func(i int) (string, string) { return "hot", key(i) })
	r.load(r.job.Other, 1, time.Second, func(int) (string, string) { return "hot", row })
	r.job.TimeoutMs = longTransactionMs
	r.start()
	r.read(partners, r.inOrder(row))
}

// multiplyOneRecord makes results that must share a transaction.
func multiplyOneRecord(r *bulkyRun, results int) {
	row := padded("row", rowBytes)
	r.load(r.job.In, 1, 0, func(int) (string, string) { return "hot", row })
	r.job.Results = results
	r.job.TimeoutMs = longTransactionMs
	r.start()
	r.read(results, func(_ string, value []byte) {
		if string(value) != row {
			r.t.Fatalf("a result is %.40q", value)
		}
	})
}

func TestBulkyWorkStaysWithinTheBudget(t *testing.T) {
	for _, c := range bulkyCases() {
		t.Run(c.workload, func(t *testing.T) {
			t.Parallel()
			r := newBulkyRun(t, kafkatest.Brokers(t), c.workload)
			r.job.Budget = smallBudget
			c.run(r, c.quick)
			r.finish()
			wantLittleAlive(t, r.process)
		})
	}
}

func TestAFanOutThatIsKilledGoesOnWhereItWas(t *testing.T) {
	t.Parallel()
	const partners, kills = 30_000, 2
	r := newBulkyRun(t, kafkatest.Brokers(t), "foreign")
	r.job.Budget = smallBudget
	r.job.Instance = "only"
	r.job.Dir = t.TempDir()
	check := r.subscribe(partners)
	for range kills {
		r.read(partners/10, check)
		r.process.kill()
		r.start()
	}
	r.read(partners-kills*partners/10, check)
	r.finish()
}

// BenchmarkBulkyWork runs each case at its full size and at ten times that, under the default budget and the
// advised GOMEMLIMIT. It fails if resident memory passes 1.6 times the budget.
func BenchmarkBulkyWork(b *testing.B) {
	const budget = 256 << 20
	brokers := fastBroker(b)
	for _, c := range bulkyCases() {
		for _, scale := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/x%d", c.workload, scale), func(b *testing.B) {
				r := newBulkyRun(b, brokers, c.workload)
				defer r.deleteTopics()
				r.job.Budget = budget
				r.env = []string{"GOMEMLIMIT=" + *goMemLimit}
				c.run(r, scale*c.full)
				r.finish()
				peak := r.process.peakKiB.Load() << 10
				last := r.process.latest.Load()
				b.ReportMetric(float64(peak>>20), "peak-rss-MiB")
				b.ReportMetric(float64(last.PeakLive>>20), "peak-live-MiB")
				b.ReportMetric(r.process.wait().Seconds(), "cpu-s")
				b.ReportMetric(float64(last.Status.Commits.Failed), "failed-commits")
				if peak == 0 || peak > budget*16/10 {
					b.Errorf("%d MiB were resident and %d alive, on a budget of %d MiB", peak>>20, last.PeakLive>>20, budget>>20)
				}
			})
		}
	}
}

// deleteTopics frees the broker's disk for the next case.
func (r *bulkyRun) deleteTopics() {
	admin := kadm.NewClient(kafkatest.Client(r.t, r.job.Brokers))
	topics, err := admin.ListTopics(r.t.Context())
	apptest.Must(r.t, err)
	own := slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, r.job.ID) })
	_, err = admin.DeleteTopics(r.t.Context(), own...)
	apptest.Must(r.t, err)
}
