package savepoints

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// database is a sink that appends values.
type database struct {
	down atomic.Bool

	mu        sync.Mutex
	values    []string
	positions map[streams.SinkPartition]streams.SinkPosition
}

func (d *database) Positions(_ context.Context, application, _ string) (map[streams.SinkPartition]streams.SinkPosition, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	own := maps.Clone(d.positions)
	maps.DeleteFunc(own, func(p streams.SinkPartition, _ streams.SinkPosition) bool { return p.Application != application })
	return own, nil
}

func (d *database) Open(_ context.Context, p streams.SinkPartition) (streams.SinkWriter[string, string], streams.SinkPosition, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return databaseWriter{d, p}, d.positions[p], nil
}

func (d *database) sorted() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Sorted(slices.Values(d.values))
}

type databaseWriter struct {
	to        *database
	partition streams.SinkPartition
}

func (w databaseWriter) Write(ctx context.Context, batch streams.SinkBatch[string, string]) error {
	if w.to.down.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	w.to.mu.Lock()
	defer w.to.mu.Unlock()
	for _, r := range batch.Records {
		w.to.values = append(w.to.values, r.Value)
	}
	w.to.positions[w.partition] = batch.Next
	return nil
}

func (databaseWriter) Close() {}

func TestRecordsThatWaitForASinkAreRestoredOnceAndNotForAShadow(t *testing.T) {
	s := newSite(t)
	db := &database{positions: map[streams.SinkPartition]streams.SinkPosition{}}
	b := streams.NewBuilder()
	b.Stream(text(s.In)).ToSink("rows", db)
	topology, err := b.Build()
	apptest.Must(t, err)
	sinkTopic, dir := s.ID+"-rows-sink", filepath.Join(t.TempDir(), "savepoint")
	restore := func(app *streams.App) *admin.RestorePlan {
		plan, err := admin.PlanRestore(t.Context(), app, dir, admin.RestoreOptions{})
		apptest.Must(t, err)
		apptest.Must(t, plan.Apply(t.Context()))
		return plan
	}

	s.Send("a", "b")
	in := s.Start(topology)
	s.Drained(in, s.In, sinkTopic)
	db.down.Store(true)
	s.Send("c", "d")
	s.Drained(in, s.In)
	apptest.Equal(t, waiting(s.saveLive(dir, admin.SavepointOptions{})), 2)
	in.Stop()

	shadow := *s.Site
	shadow.ID = kafkatest.Name("shadow")
	plan := restore(shadow.App(topology, streams.Shadow(s.ID)))
	if !plan.Muted || sumOffsets(shadow.Offsets(shadow.ID+"-rows-sink", true)) != 0 {
		t.Errorf("the shadow is muted: %t, and is filled with %v", plan.Muted, plan.Fills)
	}

	restore(s.App(topology))
	db.down.Store(false)
	in = s.Start(topology)
	s.Drained(in, sinkTopic)
	in.Stop()
	apptest.Equal(t, db.sorted(), []string{"a", "b", "c", "d"})

	// Now the database is past the savepoint.
	restore(s.App(topology))
	apptest.WantError(t, s.Start(topology).Failure(), "came after the restored savepoint")
}
