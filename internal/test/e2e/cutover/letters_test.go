package cutover

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// failingOn counts the input by key, and dead-letters the records for which fails is true.
func (w *world) failingOn(dead string, fails func(value string) bool) *streams.Topology {
	b := streams.NewBuilder(streams.OnProcessError(streams.DeadLetter(dead)))
	b.Stream(textTopic(w.In)).TryMapValues(func(_ context.Context, _, value string) (string, error) {
		if fails(value) {
			return "", errors.New("a bug")
		}
		return value, nil
	}).GroupByKey().Count("counts").ToStream().To(streams.NewTopic(w.Out, serde.String(), serde.Int64()))
	topology, err := b.Build()
	apptest.Must(w.T, err)
	return topology
}

func TestAShadowThatMayLackDeadLettersIsRefused(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	dead := w.Topic("dead", 1)
	var fixed atomic.Bool
	oldLogic := w.failingOn(dead, func(value string) bool { return value == "early" && !fixed.Load() })
	newLogic := w.failingOn(dead, func(value string) bool { return value == "odd" })
	blue := w.release("blue")
	green := w.shadow("green", blue)
	w.Send("good", "early")
	old := blue.Start(oldLogic)
	blue.WantCounts(old, map[string]int64{"good": 1})

	startFromSavepoint := func() *apptest.Instance {
		dir := filepath.Join(t.TempDir(), "saved")
		_, err := admin.CreateSavepoint(ctx, blue.App(oldLogic), dir, admin.SavepointOptions{Live: true})
		apptest.Must(t, err)
		restore, err := admin.PlanRestore(ctx, green.App(newLogic, green.options...), dir, admin.RestoreOptions{})
		apptest.Must(t, err)
		apptest.Must(t, restore.Apply(ctx))
		return green.Start(newLogic)
	}
	var onProgress func(admin.CutoverProgress)
	plan := func(accepted ...string) (*admin.CutoverPlan, error) {
		options := admin.CutoverOptions{MaxSilence: kafkatest.Timeout, Progress: onProgress}
		return admin.PlanCutover(ctx, green.App(newLogic, streams.AcceptChanges(accepted...)), options)
	}

	// A redrive after the savepoint is refused, until it is accepted or the shadow has a later savepoint.
	shadow := startFromSavepoint()
	fixed.Store(true)
	redrive, err := admin.PlanRedrive(ctx, blue.App(oldLogic), admin.RedriveOptions{})
	apptest.Must(t, err)
	apptest.Must(t, redrive.Apply(ctx))
	_, err = plan()
	apptest.WantError(t, err, "has redriven dead letters since the savepoint", "--accept redriven:"+blue.ID)
	_, err = plan("redriven:" + blue.ID)
	apptest.Must(t, err)
	shadow.Stop()
	shadow = startFromSavepoint()

	// A record that fails in the shadow after the last plan is found at the cut.
	sendOdd := sync.OnceFunc(func() { w.Send("odd") })
	onProgress = func(p admin.CutoverProgress) {
		if p.Stage == "hold" {
			sendOdd()
		}
	}
	clean, err := plan()
	apptest.Must(t, err)
	_, err = clean.Apply(ctx)
	apptest.WantError(t, err, "abandoned", "1 record(s) have failed in shadow", "--accept failed:"+green.ID)

	// The count outlasts a restart and later commits.
	shadow.Stop()
	shadow = green.Start(newLogic)
	w.Send("odd")
	green.Drained(shadow, w.In)
	_, err = plan("redriven:" + blue.ID)
	apptest.WantError(t, err, "2 record(s) have failed in shadow")
	accepted, err := plan("failed:" + green.ID)
	apptest.Must(t, err)
	_, err = accepted.Apply(ctx)
	apptest.Must(t, err)
	w.Send("early")
	green.WantCounts(shadow, map[string]int64{"good": 1, "early": 2, "odd": 2})
}
