package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/runtime/lifecycle"
	"github.com/millrace/millrace/internal/runtime/queryserver"
	"github.com/millrace/millrace/internal/runtime/recovery"
	"github.com/millrace/millrace/internal/runtime/worker"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/statedir"
	"github.com/millrace/millrace/internal/topology"
)

// taskManager owns the table of an instance's tasks, and the only lock on it. The group's
// member, the supervisors and the workers report events to it, each from its own goroutine.
// It steps the task's lifecycle, and carries out the actions that concern the group.
//
// A task is reported to the group as owned from its assignment until the lifecycle releases it.
type taskManager struct {
	dir           *statedir.Dir
	logger        *zap.Logger
	acceptableLag int64
	// stateChanged is raised when the application's state may have changed, and
	// released when a task may have ceased to be owned.
	stateChanged, released wake.Signal
	// hooks is set before the first assignment.
	hooks       managerHooks
	supervisors sync.WaitGroup

	mu    sync.Mutex
	tasks map[taskid.ID]*managedTask
	// unassigned describes the directories of tasks that are not in the table.
	unassigned map[taskid.ID]unassignedState
	epoch      group.MembershipEpoch // zero without an assignment
	stopping   bool
	// delayedRejoin tells the group of released tasks, if slower ones take too long.
	delayedRejoin *time.Timer
}

// managerHooks is how a taskManager acts on the rest of the instance. All but
// supervise are called under its lock, so they must not block or call it back.
type managerHooks struct {
	spec func(taskid.ID) topology.Task
	// supervise runs on a goroutine of its own for each task in the table, until that is Closed.
	supervise func(topology.Task, *queryserver.Gate)
	release   func(taskid.ID)
	rejoin    func()
	fail      func(error)
}

const unknownLag = -1

// managedTask is one entry of the table. The manager's lock guards all but spec and gate.
type managedTask struct {
	spec topology.Task
	gate queryserver.Gate

	state lifecycle.State
	// ctx is for the supervisor's work. It has ended exactly while the state is Interrupted.
	ctx    context.Context
	cancel context.CancelFunc

	// restoreLag counts the changelog offsets to apply.
	restoreLag int64
	// position and diskBytes are those of the last [recovery.Usage].
	position, diskBytes int64
	// caughtUpAt is when restoreLag was last acceptable. announced says that the leader knows.
	caughtUpAt time.Time
	announced  bool
	// input is the last report of a task that is on a worker.
	input worker.InputReport
}

// unassignedState is what a task that has left has on disk.
type unassignedState struct {
	position int64
	since    time.Time
}

func newTaskManager(dir *statedir.Dir, acceptableLag int64, stateChanged wake.Signal, logger *zap.Logger) *taskManager {
	m := &taskManager{
		dir: dir, logger: logger, acceptableLag: acceptableLag, stateChanged: stateChanged, released: wake.New(),
		tasks: map[taskid.ID]*managedTask{}, unassigned: map[taskid.ID]unassignedState{},
	}
	for id, position := range dir.Positions() {
		m.unassigned[id] = unassignedState{position: position, since: time.Now()}
	}
	return m
}

// Stepping a task's lifecycle.

// step takes an event from a task's supervisor or worker. The context is for the work in the actions.
func (m *taskManager) step(id taskid.ID, event lifecycle.Event) (context.Context, lifecycle.State, lifecycle.Actions) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.tasks[id]
	actions := m.stepLocked(t, event)
	return t.ctx, t.state, actions
}

func (m *taskManager) stepLocked(t *managedTask, event lifecycle.Event) lifecycle.Actions {
	before := t.state
	after, actions := lifecycle.Step(before, event)
	t.state = after
	if actions.Interrupt {
		t.cancel()
	}
	if before.Interrupted && !after.Interrupted {
		t.ctx, t.cancel = context.WithCancel(context.Background())
	}
	if actions.Release {
		m.hooks.release(t.spec.ID)
		if before.Owned(m.epoch) {
			m.announceRelease()
		}
	}
	if actions.Stop != nil {
		m.hooks.fail(nameStores(t.spec, actions.Stop))
	}
	if before.OnWorker() != after.OnWorker() {
		t.input = worker.InputReport{}
		m.stateChanged.Raise()
	}
	if after.Phase == lifecycle.Closed {
		m.remove(t)
	}
	return actions
}

// stateOf returns the lifecycle state of a task that is in the table.
func (m *taskManager) stateOf(id taskid.ID) lifecycle.State {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.tasks[id].state
}

// nameStores says which stores share the directory that a disk error is about.
func nameStores(spec topology.Task, err error) error {
	if _, disk := errors.AsType[*bytestore.Error](err); !disk {
		return err
	}
	var names []string
	for _, store := range spec.Stores {
		names = append(names, store.Name)
	}
	return fmt.Errorf("stores %q: %w", names, err)
}

// add starts a task's supervisor, whose first step waits for the lock that the caller holds.
func (m *taskManager) add(id taskid.ID) {
	t := &managedTask{spec: m.hooks.spec(id), state: lifecycle.New(id), restoreLag: unknownLag, position: m.unassigned[id].position}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	m.tasks[id] = t
	delete(m.unassigned, id)
	m.supervisors.Go(func() { m.hooks.supervise(t.spec, &t.gate) })
}

func (m *taskManager) remove(t *managedTask) {
	t.cancel()
	delete(m.tasks, t.spec.ID)
	if onDisk(t.spec) {
		m.unassigned[t.spec.ID] = unassignedState{position: t.position, since: time.Now()}
	}
}

func onDisk(spec topology.Task) bool {
	return slices.ContainsFunc(spec.Stores, func(store bytestore.Spec) bool { return !store.InMemory })
}

// What the group says.

func (m *taskManager) assigned(epoch group.MembershipEpoch, a group.Assignment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.epoch = epoch
	if m.stopping {
		return
	}
	m.logger.Info("assigned", zap.Stringers("active", a.Active), zap.Stringers("standby", a.Standby), zap.Stringers("warm_up", a.Warmup))
	m.assignRoles(a)
}

func (m *taskManager) assignRoles(a group.Assignment) {
	roles := map[taskid.ID]Role{}
	for _, id := range a.Standby {
		roles[id] = Standby
	}
	for _, id := range a.Warmup {
		roles[id] = Warmup
	}
	for _, id := range a.Active {
		roles[id] = Active
	}
	for id := range roles {
		if m.tasks[id] == nil {
			m.add(id)
		}
	}
	for id, t := range m.tasks {
		m.stepLocked(t, lifecycle.Assigned{Role: roles[id], Epoch: m.epoch})
	}
	m.stateChanged.Raise()
}

func (m *taskManager) evicted() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.epoch = 0
	for _, t := range m.tasks {
		m.stepLocked(t, lifecycle.Evicted{})
	}
	m.released.Raise()
	m.stateChanged.Raise()
}

// What the group is told.

// caughtUpFor is how long a standby that was caught up still counts as such. Its
// lag jumps with each of the owner's commits.
const caughtUpFor = 3 * time.Second

// subscribe returns the tasks to report in a join, and notes which standbys the leader
// will then know to be ready.
func (m *taskManager) subscribe() group.OwnedTasks {
	m.mu.Lock()
	defer m.mu.Unlock()
	owned := group.OwnedTasks{Active: m.ownedLocked(), Lag: map[taskid.ID]int64{}, Position: map[taskid.ID]int64{}}
	for id, state := range m.unassigned {
		owned.Position[id] = state.position
	}
	for id, t := range m.tasks {
		if !t.state.Owned(m.epoch) && t.state.Role != lifecycle.RoleNone {
			owned.Standby = append(owned.Standby, id)
		}
		switch {
		case t.state.OnWorker():
			owned.Lag[id] = 0
		case t.restoreLag == unknownLag:
			owned.Position[id] = t.position
		case time.Since(t.caughtUpAt) < caughtUpFor:
			owned.Lag[id] = min(t.restoreLag, m.acceptableLag)
		default:
			owned.Lag[id] = t.restoreLag
		}
		lag, known := owned.Lag[id]
		t.announced = known && lag <= m.acceptableLag
	}
	slices.SortFunc(owned.Standby, taskid.ID.Compare)
	return owned
}

// owned lists the tasks that may still commit.
func (m *taskManager) owned() []taskid.ID {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.ownedLocked()
}

func (m *taskManager) ownedLocked() (owned []taskid.ID) {
	for id, t := range m.tasks {
		if t.state.Owned(m.epoch) {
			owned = append(owned, id)
		}
	}
	slices.SortFunc(owned, taskid.ID.Compare)
	return owned
}

// releaseWait is how long a released task waits for slower ones, so that one
// rebalance hands them all on.
const releaseWait = 300 * time.Millisecond

// announceRelease has the member join again without the tasks that have been released.
func (m *taskManager) announceRelease() {
	m.released.Raise()
	if m.stopping {
		return
	}
	if m.delayedRejoin != nil {
		m.delayedRejoin.Stop()
	}
	for _, t := range m.tasks {
		if t.state.Owned(m.epoch) && t.state.Role != Active {
			m.delayedRejoin = time.AfterFunc(releaseWait, m.hooks.rejoin)
			return
		}
	}
	m.hooks.rejoin()
}

// What supervisors and workers measure.

// noteRestoreLag starts a rebalance when a warm-up has caught up, so that its task can move.
func (m *taskManager) noteRestoreLag(id taskid.ID, lag int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.tasks[id]
	t.restoreLag = lag
	if lag > m.acceptableLag {
		return
	}
	t.caughtUpAt = time.Now()
	if t.state.Role == Warmup && !t.announced {
		t.announced = true
		m.hooks.rejoin()
	}
}

func (m *taskManager) noteInput(id taskid.ID, report worker.InputReport) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tasks[id].input = report
}

func (m *taskManager) noteUsage(id taskid.ID, usage recovery.Usage) {
	m.mu.Lock()
	t := m.tasks[id]
	moved := usage.Position != t.position
	t.position = usage.Position
	t.diskBytes = usage.DiskBytes
	m.mu.Unlock()
	if moved {
		m.dir.SavePosition(id, usage.Position)
	}
}

// noteWiped forgets how far a task's stores had come.
func (m *taskManager) noteWiped(id taskid.ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.tasks[id]
	t.position = 0
	t.restoreLag = unknownLag
}

// Looking in.

// Gate implements [queryserver.Tasks].
func (m *taskManager) Gate(id taskid.ID) *queryserver.Gate {
	m.mu.Lock()
	defer m.mu.Unlock()
	if t := m.tasks[id]; t != nil {
		return &t.gate
	}
	return nil
}

// isAssigned reports whether the instance has an assignment, and is not stopping.
func (m *taskManager) isAssigned() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.epoch != 0 && !m.stopping
}

// databases counts the tasks that have stores on disk.
func (m *taskManager) databases() (count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, t := range m.tasks {
		if onDisk(t.spec) {
			count++
		}
	}
	return count
}

// taskSnapshot is a copy of an entry of the table.
type taskSnapshot struct {
	spec                  topology.Task
	role                  Role
	onWorker              bool
	restoreLag, diskBytes int64
	input                 worker.InputReport
}

// snapshot returns the state that the tasks put the application in, and the tasks in no order.
func (m *taskManager) snapshot() (State, []taskSnapshot) {
	m.mu.Lock()
	defer m.mu.Unlock()
	tasks := make([]taskSnapshot, 0, len(m.tasks))
	for _, t := range m.tasks {
		tasks = append(tasks, taskSnapshot{
			spec: t.spec, role: t.state.Role, onWorker: t.state.OnWorker(),
			restoreLag: t.restoreLag, diskBytes: t.diskBytes, input: t.input,
		})
	}
	switch {
	case m.stopping:
		return Stopping, tasks
	case m.epoch == 0:
		return Starting, tasks
	case slices.ContainsFunc(tasks, func(t taskSnapshot) bool { return t.role == Active && !t.onWorker }):
		return Restoring, tasks
	}
	return Running, tasks
}

// Cleaning up and stopping.

// removeUnassigned deletes the state of tasks that left longer ago than delay.
func (m *taskManager) removeUnassigned(delay time.Duration) (err error) {
	m.mu.Lock() // Held while a directory is moved away, so that its task cannot come back to it.
	for id, state := range m.unassigned {
		// Without an assignment, any of them may be about to be wanted.
		if m.epoch != 0 && !m.stopping && time.Since(state.since) > delay {
			m.logger.Info("removing the state of a task that has left", zap.Stringer("task", id))
			err = errors.Join(err, m.dir.Discard(m.dir.Task(id)))
			delete(m.unassigned, id)
		}
	}
	m.mu.Unlock()
	return errors.Join(err, m.dir.EmptyTrash())
}

// revokeAll revokes every task for good, and waits until none is owned or ctx ends.
func (m *taskManager) revokeAll(ctx context.Context) {
	m.mu.Lock()
	m.stopping = true
	m.assignRoles(group.Assignment{})
	m.mu.Unlock()
	for len(m.owned()) > 0 {
		released := m.released.Wait(ctx)
		if !released {
			return
		}
	}
}

// wait returns, after revokeAll, once every task's stores are closed.
func (m *taskManager) wait() { m.supervisors.Wait() }
