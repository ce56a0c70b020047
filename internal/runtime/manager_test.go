package runtime

import (
	"errors"
	"slices"
	"testing"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/runtime/lifecycle"
	"github.com/millrace/millrace/internal/runtime/queryserver"
	"github.com/millrace/millrace/internal/storage/statedir"
	"github.com/millrace/millrace/internal/topology"
)

var managed = taskid.ID{Subtopology: "orders"}

// newTestManager returns a manager whose tasks have no supervisors: the test reports their events.
func newTestManager(t *testing.T) (m *taskManager, rejoins wake.Signal) {
	dir, err := statedir.Open(t.TempDir(), "app")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dir.Close() })
	rejoins = wake.New()
	m = newTaskManager(dir, 100, wake.New(), zap.NewNop())
	m.hooks = managerHooks{
		spec:      func(id taskid.ID) topology.Task { return topology.Task{ID: id} },
		supervise: func(topology.Task, *queryserver.Gate) {},
		release:   func(taskid.ID) {},
		rejoin:    rejoins.Raise,
		fail:      func(err error) { t.Error(err) },
	}
	return m, rejoins
}

func TestTheGroupHearsOfARevokedTaskOnlyOnceItsCommitHasEnded(t *testing.T) {
	m, rejoins := newTestManager(t)
	m.assigned(1, group.Assignment{Active: []taskid.ID{managed}})
	m.step(managed, lifecycle.Idle{})
	ctx, _, _ := m.step(managed, lifecycle.Recovered{})
	m.step(managed, lifecycle.CommitDue{Epoch: 1})
	m.step(managed, lifecycle.Flushed{Changed: true})
	if state, _ := m.snapshot(); state != Running || ctx.Err() != nil {
		t.Fatalf("the application is %s, and the work's context has error %v", state, ctx.Err())
	}

	m.assigned(1, group.Assignment{})
	if ctx.Err() == nil {
		t.Error("the work on a revoked task is not interrupted")
	}
	for _, event := range []lifecycle.Event{lifecycle.CommitFailed{Err: errors.New("no answer")}, lifecycle.TaskClosed{}} {
		rejoined := rejoins.Take()
		if rejoined || !slices.Contains(m.subscribe().Active, managed) {
			t.Fatalf("the task is given up before %T", event)
		}
		m.step(managed, event)
	}
	rejoined := rejoins.Take()
	if !rejoined || len(m.subscribe().Active) > 0 {
		t.Error("the closed task is not given up")
	}
	m.step(managed, lifecycle.StoresClosed{})
	if m.Gate(managed) != nil {
		t.Error("the closed task is still in the table")
	}
}

func TestAnEvictedInstanceReportsItsTasksAsStandbys(t *testing.T) {
	m, _ := newTestManager(t)
	m.assigned(1, group.Assignment{Active: []taskid.ID{managed}})
	m.step(managed, lifecycle.Idle{})
	m.evicted()
	owned := m.subscribe()
	if state, _ := m.snapshot(); state != Starting || len(owned.Active) > 0 || !slices.Contains(owned.Standby, managed) {
		t.Errorf("the application is %s, and reports %+v", state, owned)
	}
}

func TestAWarmUpAsksForOneRebalanceWhenItHasCaughtUp(t *testing.T) {
	m, rejoins := newTestManager(t)
	m.assigned(1, group.Assignment{Warmup: []taskid.ID{managed}})
	var asked []bool
	for _, lag := range []int64{5000, 101, 100, 0, 5000} {
		m.noteRestoreLag(managed, lag)
		asked = append(asked, rejoins.Take())
	}
	if !slices.Equal(asked, []bool{false, false, true, false, false}) {
		t.Errorf("it asked at %v", asked)
	}
}
