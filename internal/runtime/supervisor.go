package runtime

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/runtime/lifecycle"
	"github.com/millrace/millrace/internal/runtime/queryserver"
	"github.com/millrace/millrace/internal/runtime/recovery"
	"github.com/millrace/millrace/internal/runtime/worker"
	"github.com/millrace/millrace/internal/topology"
)

// taskServices is what all of an instance's supervisors use. Each part is safe for concurrent use.
type taskServices struct {
	manager  *taskManager
	recovery *recovery.Config
	workers  *worker.Pool
	resets   *resetCheck
	purger   *purger
	metrics  *metrics
	// taskConfig is the part of a task's configuration that all have in common.
	taskConfig task.Config
	onRestore  func(RestoreProgress)
	logger     *zap.Logger
}

// taskSupervisor is the goroutine of one task, from its assignment until its stores are
// closed. It decides nothing: it does the work that the lifecycle asks for, and reports
// how that ended. It has the stores, except while it waits for a worker to run the task.
type taskSupervisor struct {
	services *taskServices
	spec     topology.Task
	gate     *queryserver.Gate
	logger   *zap.Logger
	reporter taskReporter

	stores  *recovery.Stores
	backoff cluster.Backoff
	// active is the task that the last recovery built, until it has been run.
	active *worker.ActiveTask
}

// supervise returns when the task's lifecycle has ended.
func (services *taskServices) supervise(spec topology.Task, gate *queryserver.Gate) {
	s := &taskSupervisor{
		services: services, spec: spec, gate: gate, logger: services.logger.With(zap.Stringer("task", spec.ID)),
		reporter: taskReporter{services: services, spec: spec},
	}
	s.stores = recovery.NewStores(services.recovery, spec, gate, s.reporter, s.logger)
	defer s.stores.Close() // They are closed already, unless the lifecycle has met an impossible event.
	var event lifecycle.Event = lifecycle.Idle{}
	for event != nil {
		event = s.do(services.manager.step(spec.ID, event))
	}
}

// do returns the event that ends a piece of work, or nil if there is no more.
func (s *taskSupervisor) do(ctx context.Context, state lifecycle.State, actions lifecycle.Actions) lifecycle.Event {
	switch actions.Do {
	case lifecycle.Follow:
		return s.follow(ctx)
	case lifecycle.Recover:
		s.backOff(ctx, actions)
		if ctx.Err() != nil {
			return lifecycle.Idle{}
		}
		return s.recover(ctx, state)
	case lifecycle.Run:
		stopUploads := s.stores.UploadSnapshots()
		unfinished := s.active.Run(ctx)
		stopUploads()
		s.active = nil
		s.stores.CommitsEnded(state.WorkEpoch)
		return lifecycle.TaskClosed{UnfinishedReplay: unfinished, Now: time.Now()}
	case lifecycle.AwaitInterrupt:
		<-ctx.Done()
		return lifecycle.Idle{}
	case lifecycle.Wipe:
		s.logger.Warn("the task's files are damaged; rebuilding from the changelog", zap.Error(state.Err()))
		s.stores.Close()
		s.services.manager.noteWiped(s.spec.ID)
		return lifecycle.Wiped{Err: s.stores.Delete()}
	case lifecycle.CloseStores:
		s.stores.Close()
		return lifecycle.StoresClosed{}
	default:
		return nil
	}
}

func (s *taskSupervisor) follow(ctx context.Context) lifecycle.Event {
	err := s.stores.Open()
	if err == nil {
		err = s.stores.Follow(ctx)
	}
	return lifecycle.RestoreFailed{Err: err, Now: time.Now()}
}

func (s *taskSupervisor) backOff(ctx context.Context, actions lifecycle.Actions) {
	if actions.ResetBackoff {
		s.backoff = cluster.Backoff{}
	}
	if actions.BackOff == nil {
		return
	}
	what := "run the task"
	if errors.Is(actions.BackOff, recovery.ErrOvertaken) {
		what = "start the task"
	}
	_ = s.backoff.Wait(ctx, s.logger, what, actions.BackOff) // It fails only when ctx ends.
}

// recover brings the stores to the committed offsets, and builds the task over them.
func (s *taskSupervisor) recover(ctx context.Context, state lifecycle.State) lifecycle.Event {
	offsets, err := s.recoverStores(ctx, state)
	if errors.Is(err, recovery.ErrOvertaken) {
		return lifecycle.Overtaken{Err: err}
	} else if err != nil {
		return lifecycle.RestoreFailed{Err: err, Now: time.Now()}
	}
	config := s.services.taskConfig
	config.Spec = s.spec
	config.State = s.stores.State()
	config.Offsets = offsets
	config.Replay = state.Replay
	config.TornCommit = s.stores.AheadOfCommit()
	job := worker.Job{Task: config, Epoch: state.WorkEpoch, Owner: s.reporter, Stores: s.stores, Gate: s.gate, Logger: s.logger}
	s.active, err = s.services.workers.Start(ctx, job)
	if err != nil {
		return lifecycle.StartFailed{Err: err, Now: time.Now()}
	}
	return lifecycle.Recovered{}
}

func (s *taskSupervisor) recoverStores(ctx context.Context, state lifecycle.State) ([]task.Offset, error) {
	if err := s.stores.Open(); err != nil {
		return nil, err
	}
	if err := s.services.resets.check(ctx, state.WorkEpoch); err != nil {
		return nil, err
	}
	return s.stores.Recover(ctx, state.WorkEpoch)
}

// taskReporter passes on what recovery and a worker say of one task. It is the task's
// [recovery.Observer] and its [worker.Owner], and any goroutine may use it.
type taskReporter struct {
	services *taskServices
	spec     topology.Task
}

func (r taskReporter) State() lifecycle.State { return r.services.manager.stateOf(r.spec.ID) }

func (r taskReporter) Report(event lifecycle.Event) (lifecycle.State, lifecycle.Actions) {
	_, state, actions := r.services.manager.step(r.spec.ID, event)
	return state, actions
}

func (r taskReporter) NoteCommitted(offsets []task.Offset) {
	r.services.purger.noteCommitted(r.spec, offsets)
}

func (r taskReporter) NoteInput(report worker.InputReport) {
	r.services.manager.noteInput(r.spec.ID, report)
}

func (r taskReporter) NoteLag(lag int64) { r.services.manager.noteRestoreLag(r.spec.ID, lag) }

func (r taskReporter) NoteRestore(progress recovery.Progress) {
	r.services.metrics.noteRestore(progress)
	r.services.onRestore(progress)
}

func (r taskReporter) NoteUsage(usage recovery.Usage) {
	r.services.metrics.noteSizes(r.spec.ID, usage.Sizes)
	r.services.manager.noteUsage(r.spec.ID, usage)
}
