package savepoints

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/objectstore"
	"github.com/millrace/millrace/internal/storage/objectstore/flaky"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/buckettest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

type counts = map[string]int64

type site struct{ *apptest.Site }

func newSite(t *testing.T) site { return site{apptest.NewSite(t, 2)} }

func text(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func byValue(_, value string) string { return value }

// topology counts the values behind two repartition topics in series, and keeps each key's last value, which may be deleted.
// Work is called for each record between the two topics.
func (s site) topology(partitions int, work func()) *streams.Topology {
	b := streams.NewBuilder()
	in := b.Stream(text(s.In))
	in.ToTable("latest")
	in.Repartition("spread", streams.Partitions(partitions)).
		Peek(func(string, string) { work() }).
		GroupBy(byValue).Count("counts", streams.Partitions(partitions)).
		ToStream().To(streams.NewTopic(s.Out, serde.String(), serde.Int64()))
	topology, err := b.Build()
	apptest.Must(s.T, err)
	return topology
}

func (s site) plain() *streams.Topology { return s.topology(4, func() {}) }

const tasks = 2 + 4 + 4

func (s site) app(options ...streams.Option) *streams.App {
	return s.App(s.plain(), append(options, streams.MemoryBudget(32<<20), streams.StateDir(s.T.TempDir()))...)
}

// newBucket wraps its store even with no faults, since a bare directory would be written in place.
func newBucket(t *testing.T, faults flaky.Faults) *streams.Bucket {
	return buckettest.Over(flaky.New(buckettest.Store(buckettest.New(t)), 1, faults))
}

// feed writes input, with some tombstones, until the function that it returns is called.
func (s site) feed() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	client := kafkatest.Client(s.T, s.Brokers, kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)))
	var feeder sync.WaitGroup
	feeder.Go(func() {
		for pace := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-pace {
			var records []*kgo.Record
			for range 10 {
				records = append(records, kafkatest.Record(s.In, fmt.Sprint("key", rand.IntN(50)), fmt.Sprint("value", rand.IntN(20))))
			}
			records[0].Value = nil
			if err := client.ProduceSync(context.Background(), records...).FirstErr(); err != nil {
				s.T.Error(err)
				return
			}
		}
	})
	stop = func() {
		cancel()
		feeder.Wait()
	}
	s.T.Cleanup(stop)
	return stop
}

// moves waits until an instance has committed more.
func moves(in *apptest.Instance) {
	before := in.Status().Counts.Processed
	in.Until("more records to be processed", func() bool { return in.Status().Counts.Processed > before+20 })
}

func (s site) saveLive(dir string, options admin.SavepointOptions) *admin.SavepointInfo {
	s.T.Helper()
	options.Live = true
	logger := zaptest.NewLogger(s.T, zaptest.Level(zap.InfoLevel))
	info, err := admin.CreateSavepoint(s.T.Context(), s.app(streams.Logger(logger)), dir, options)
	apptest.Must(s.T, err)
	s.T.Logf("the savepoint held the input for %.3f s, and %d records wait in it", info.HeldSeconds, waiting(info))
	return info
}

// batch computes both stores from the input, up to a savepoint's offsets or, for nil, to its end.
func (s site) batch(upTo *admin.SavepointInfo) (counted counts, latest map[string]string) {
	counted, latest = counts{}, map[string]string{}
	bounds := map[int32]int64{}
	if upTo != nil {
		for _, offset := range upTo.Offsets {
			bounds[offset.Partition] = offset.Offset
		}
	}
	for _, r := range kafkatest.ReadAll(s.T, s.Brokers, s.In) {
		switch {
		case upTo != nil && r.Offset >= bounds[r.Partition]:
		case r.Value == nil:
			delete(latest, string(r.Key))
		default:
			counted[string(r.Value)]++
			latest[string(r.Key)] = string(r.Value)
		}
	}
	return counted, latest
}

func waiting(info *admin.SavepointInfo) (total int64) {
	for _, r := range info.Repartitions {
		total += r.Waiting
	}
	return total
}

// rows reads a store of a savepoint through the editor.
func rows[V any](t *testing.T, editor *admin.Editor, name string) map[string]V {
	t.Helper()
	store, err := editor.Store[string, V](name)
	apptest.Must(t, err)
	all := map[string]V{}
	for row, err := range store.Scan() {
		apptest.Must(t, err)
		all[row.Key] = row.Value
	}
	return all
}

// wantConsistent checks that each record before a savepoint's offsets is in it once, counted or waiting, and no other.
func (s site) wantConsistent(dir string, bucket *streams.Bucket) {
	s.T.Helper()
	options := admin.SavepointOptions{Bucket: bucket}
	info, err := admin.InspectSavepoint(s.T.Context(), dir, options)
	apptest.Must(s.T, err)
	editor, err := admin.EditSavepoint(s.T.Context(), s.plain(), dir, options)
	apptest.Must(s.T, err)
	defer editor.Close()
	counted, latest := s.batch(info)
	apptest.Equal(s.T, rows[string](s.T, editor, "latest"), latest)
	saved := rows[int64](s.T, editor, "counts")
	s.countWaiting(dir, bucket, saved)
	apptest.Equal(s.T, saved, counted)
}

// countWaiting adds the records that wait in a savepoint to counts.
func (s site) countWaiting(dir string, bucket *streams.Bucket, into counts) {
	s.T.Helper()
	at, err := savepoint.Locate((*objectstore.Bucket)(bucket), dir)
	apptest.Must(s.T, err)
	saved, err := at.Open(s.T.Context())
	apptest.Must(s.T, err)
	defer saved.Close()
	meter := operation.NewMeter(s.T.Context(), nil, 0)
	defer meter.Close()
	apptest.Must(s.T, saved.Verify(meter))
	for _, topic := range saved.Repartitions {
		for _, file := range topic.Files {
			apptest.Must(s.T, saved.Each(file, func(r *record.Raw) error {
				if topic.Name == "counts-repartition" {
					into[string(r.Key)]++
				} else if r.Value != nil {
					into[string(r.Value)]++
				}
				return nil
			}))
		}
	}
}

func sum(c counts) (total int64) {
	for count := range maps.Values(c) {
		total += count
	}
	return total
}

// wantRestored restores a savepoint under another id, and runs that to the end of the input, which must have stopped.
func (s site) wantRestored(dir string, options admin.RestoreOptions, partitions int) {
	s.T.Helper()
	// Every value comes again, so that the copy's output has each count.
	for value := range 20 {
		s.Send(fmt.Sprint("value", value))
	}
	other := *s.Site
	other.ID = kafkatest.Name("copy")
	other.Out = other.Topic("out", 1)
	restored := site{&other}
	topology := restored.topology(partitions, func() {})
	plan, err := admin.PlanRestore(s.T.Context(), restored.App(topology, streams.MemoryBudget(32<<20)), dir, options)
	apptest.Must(s.T, err)
	apptest.Must(s.T, plan.Apply(s.T.Context()))
	restored.wantAllCounted(restored.Start(topology))
}

func (s site) wantAllCounted(in *apptest.Instance) {
	s.T.Helper()
	s.Drained(in, s.In, s.ID+"-spread-repartition", s.ID+"-counts-repartition")
	want, _ := s.batch(nil)
	apptest.Equal(s.T, apptest.LatestCounts(kafkatest.ReadAll(s.T, s.Brokers, s.Out)), want)
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is not in:\n%s", part, got)
		}
	}
}
