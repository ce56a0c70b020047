package cutover

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

const (
	inputPartitions = 2
	// Event time moves by a step with each record, so windows close all the time.
	timeStep = 10 * time.Millisecond
	// grace is longer than the records of one request can be out of order between partitions.
	grace = 200 * time.Millisecond
)

// epoch is recent, or retention would delete the records.
var epoch = time.Now().Add(-time.Hour).Truncate(time.Minute)

// world is an input, and the two outputs that each release in turn writes.
type world struct {
	*apptest.Site
	finals string

	mu   sync.Mutex
	sent []*kgo.Record
}

func newWorld(t *testing.T) *world {
	site := apptest.NewSite(t, inputPartitions)
	return &world{Site: site, finals: site.Topic("finals", 1)}
}

// release is one version of the application. It signs each input record, and counts them by key in windows.
type release struct {
	*apptest.Site
	world *world
	name  string
	// partitions is the size of the repartition topic before the count, or zero for none.
	partitions int
	window     time.Duration
	// windowOptions go to the count, and extend adds steps.
	windowOptions []streams.StepOption
	extend        func(*streams.Builder)
	options       []streams.Option
}

func (w *world) release(name string) *release {
	site := *w.Site
	site.ID += "-" + name
	return &release{Site: &site, world: w, name: name, partitions: 2, window: 500 * time.Millisecond}
}

func (w *world) shadow(name string, of *release) *release {
	r := w.release(name)
	r.options = []streams.Option{streams.Shadow(of.ID)}
	return r
}

func textTopic(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func (r *release) topology() *streams.Topology {
	b := streams.NewBuilder()
	in := b.Stream(textTopic(r.In))
	in.Map(func(_, id string) (string, string) { return id, r.name }).To(textTopic(r.Out))
	if r.partitions > 0 {
		in = in.Repartition("spread", streams.Partitions(r.partitions))
	}
	in.GroupByKey().WindowedBy(streams.TumblingWindows(r.window).WithGrace(grace)).
		Count("counts", append(r.windowOptions, streams.FinalResults())...).
		Map(func(w streams.Windowed[string], count int64) (string, string) {
			return windowName(w.Key, w.Start, r.window), fmt.Sprint(count, " ", r.name)
		}).To(textTopic(r.world.finals))
	if r.extend != nil {
		r.extend(b)
	}
	topology, err := b.Build()
	apptest.Must(r.T, err)
	return topology
}

func windowName(key string, at time.Time, size time.Duration) string {
	return fmt.Sprint(key, " ", at.Sub(epoch).Truncate(size).Milliseconds(), " ", size)
}

// start returns once the instance has tasks.
func (r *release) start(options ...streams.Option) *apptest.Instance {
	r.T.Helper()
	in := r.StartTapped(r.topology(), slices.Concat(r.options, options)...)
	in.Until("running tasks", func() bool { return in.Ready() == nil && len(in.Tasks(streams.Active)) > 0 })
	return in
}

func (r *release) app(options ...streams.Option) *streams.App {
	return r.App(r.topology(), slices.Concat(r.options, options)...)
}

func (r *release) tryCutover(ctx context.Context, options admin.CutoverOptions, more ...streams.Option) (*admin.CutoverResult, error) {
	plan, err := admin.PlanCutover(ctx, r.app(more...), options)
	if err != nil {
		return nil, err
	}
	return plan.Apply(ctx)
}

func (r *release) cutOver() *admin.CutoverResult {
	r.T.Helper()
	var stages []string
	began := time.Now()
	note := func(p admin.CutoverProgress) {
		stages = append(stages, fmt.Sprintf("%.3f %s %s", time.Since(began).Seconds(), p.Stage, p.WaitsFor))
	}
	result, err := r.tryCutover(r.T.Context(), admin.CutoverOptions{MaxSilence: kafkatest.Timeout, Progress: note})
	r.T.Logf("the cut-over to %s went:\n%s", r.name, strings.Join(stages, "\n"))
	apptest.Must(r.T, err)
	return result
}

func (r *release) status() admin.CutoverStatus {
	r.T.Helper()
	status, err := admin.Status(r.T.Context(), r.app())
	apptest.Must(r.T, err)
	if status.Cutover == nil {
		return admin.CutoverStatus{}
	}
	return *status.Cutover
}

// send writes records whose values number them. Each partition has keys of its own.
func (w *world) send(client *kgo.Client, count int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	first := len(w.sent)
	for n := first; n < first+count; n++ {
		r := kafkatest.Record(w.In, fmt.Sprint("k", n%6), strconv.Itoa(n))
		r.Partition = int32(n % inputPartitions)
		r.Timestamp = epoch.Add(time.Duration(n) * timeStep)
		w.sent = append(w.sent, r)
	}
	return client.ProduceSync(context.Background(), w.sent[first:]...).FirstErr()
}

func (w *world) producer() *kgo.Client {
	return kafkatest.Client(w.T, w.Brokers, kgo.RecordPartitioner(kgo.ManualPartitioner()))
}

// flow sends input until stop is called or the test ends.
func (w *world) flow() (stop func()) {
	client := w.producer()
	ctx, cancel := context.WithCancel(w.T.Context())
	var sender sync.WaitGroup
	sender.Go(func() {
		ticker := time.NewTicker(20 * time.Millisecond)
		defer ticker.Stop()
		for ; ctx.Err() == nil; <-ticker.C {
			if err := w.send(client, 6); err != nil {
				w.T.Error(err)
				return
			}
		}
	})
	stop = func() {
		cancel()
		sender.Wait()
	}
	w.T.Cleanup(stop)
	return stop
}

// awaitOutput waits until a release has written to both outputs.
func (w *world) awaitOutput(r *release) {
	w.T.Helper()
	for _, topic := range []string{w.Out, w.finals} {
		kafkatest.ReadUntil(w.T, w.Brokers, topic, func(records []*kgo.Record) bool {
			return slices.ContainsFunc(records, func(record *kgo.Record) bool { return strings.HasSuffix(string(record.Value), r.name) })
		})
	}
}

// finish closes every window of the input so far, which it returns. The input must have stopped.
func (w *world) finish(last *release, in *apptest.Instance) []*kgo.Record {
	w.T.Helper()
	input := slices.Clone(w.sent)
	apptest.Must(w.T, w.send(w.producer(), int(3*time.Second/timeStep)))
	last.Drained(in, w.In, last.ID+"-spread-repartition")
	kafkatest.ReadUntil(w.T, w.Brokers, w.finals, func(records []*kgo.Record) bool {
		written := values(records)
		return !slices.ContainsFunc(input[len(input)-6:], func(r *kgo.Record) bool {
			return written[windowName(string(r.Key), r.Timestamp, last.window)] == nil
		})
	})
	return input
}

func values(records []*kgo.Record) map[string][]string {
	byKey := map[string][]string{}
	for _, r := range records {
		byKey[string(r.Key)] = append(byKey[string(r.Key)], string(r.Value))
	}
	return byKey
}

// cutOf returns a cut's offset in the partition of an input record.
func cutOf(result *admin.CutoverResult, r *kgo.Record) int64 {
	i := slices.IndexFunc(result.Cut, func(o admin.Offset) bool { return o.Topic == r.Topic && o.Partition == r.Partition })
	return result.Cut[i].Offset
}

// wantSigned checks that each record was signed once, by the release on whose side of the cuts it lies.
func (w *world) wantSigned(releases []*release, cuts ...*admin.CutoverResult) {
	w.T.Helper()
	want := map[string][]string{}
	for _, r := range w.sent {
		signer := releases[0]
		for i, cut := range cuts {
			if r.Offset >= cutOf(cut, r) {
				signer = releases[i+1]
			}
		}
		want[string(r.Value)] = []string{signer.name}
	}
	apptest.Equal(w.T, values(kafkatest.ReadAll(w.T, w.Brokers, w.Out)), want)
}

// wantFinals checks that no window has left twice or with a wrong count, and that those of some records have left.
func (w *world) wantFinals(records []*kgo.Record, size time.Duration) {
	w.T.Helper()
	counts := map[string]int{}
	for _, r := range w.sent {
		counts[windowName(string(r.Key), r.Timestamp, size)]++
	}
	written := values(kafkatest.ReadAll(w.T, w.Brokers, w.finals))
	for name, results := range written {
		if count, ofSize := counts[name]; ofSize && (len(results) > 1 || !strings.HasPrefix(results[0], fmt.Sprint(count, " "))) {
			w.T.Errorf("window %q has %d records, and left as %q", name, count, results)
		}
	}
	for _, r := range records {
		if name := windowName(string(r.Key), r.Timestamp, size); written[name] == nil {
			w.T.Fatalf("window %q never left", name)
		}
	}
}
