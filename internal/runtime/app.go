// Package runtime is the shell that runs tasks against Kafka. Only package streams and
// the optional parts beneath it may call it.
//
// An [App] runs one instance at a time, and starts another when its topics change. The
// instance's task manager keeps the table of the tasks that the group has assigned. What
// happens to each is decided by package lifecycle, and done by the task's supervisor: a
// goroutine that follows the changelogs as a standby, or recovers the stores (package
// recovery) and hands the task to a worker (package worker).
//
// There is one way to recover from anything: the task's uncommitted work is dropped, and
// it starts again from the offsets and changelogs that Kafka holds.
// docs/internals/architecture.md describes the goroutines, a task's states and a commit.
package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/engine/storequery"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/runtime/lifecycle"
	"github.com/millrace/millrace/internal/runtime/queryserver"
	"github.com/millrace/millrace/internal/runtime/ratelimit"
	"github.com/millrace/millrace/internal/runtime/recovery"
	"github.com/millrace/millrace/internal/runtime/relay"
	"github.com/millrace/millrace/internal/topology"
)

// App is an application in one process. It is safe for concurrent use.
//
// It embeds nothing: streams.App is defined as this struct, and would export the promoted methods.
type App struct {
	config  Config
	process process
	askPeer atomic.Pointer[queryserver.AskPeer]

	mu sync.Mutex
	// phase is Starting for as long as Run lasts. The instance then knows the state.
	phase    State
	instance *instance
	err      error
}

// process is what an application keeps from one instance to the next. Each part is safe for concurrent use.
type process struct {
	stats   *taskstats.Stats
	limits  *ratelimit.Limits
	metrics metrics
	kafka   reachability
	relays  *relay.Set
	paused  atomic.Bool
	shadow  shadowState
	bounded boundedRun
	address atomic.Pointer[string]
	// waiting says why a start waits for a topic.
	waiting atomic.Pointer[error]
	// stateChanged is raised when the application's state may have changed.
	stateChanged wake.Signal
	// onRestore calls the user's hook, one call at a time.
	onRestore func(RestoreProgress)
	// snapshots is nil if the application has none.
	snapshots *recovery.Snapshots
}

func (p *process) advertised() string {
	if address := p.address.Load(); address != nil {
		return *address
	}
	return ""
}

// New returns an application that has not started.
func New(config Config) *App {
	var restoring sync.Mutex
	onRestore := func(p RestoreProgress) {
		restoring.Lock()
		defer restoring.Unlock()
		callHook(config.Logger, "OnRestore", func() { config.OnRestore(p) })
	}
	app := &App{config: config, phase: Created, process: process{
		stats:        taskstats.New(config.Logger),
		limits:       ratelimit.New(config.InputRate, config.RestoreRate, config.Logger),
		relays:       relay.NewSet(config.Plan.Outboxes()),
		stateChanged: wake.New(),
		snapshots:    recovery.NewSnapshots(config.Snapshots, config.ID, config.MemoryBytes),
		onRestore:    onRestore,
	}}
	app.process.shadow.assume(&config)
	return app
}

func callHook(logger *zap.Logger, name string, hook func()) {
	err := task.Protect(func() error {
		hook()
		return nil
	})
	if err != nil {
		logger.Error("a hook failed", zap.String("hook", name), zap.Error(err))
	}
}

// Settings.

// Config returns the application's settings.
func (a *App) Config() Config { return a.config }

// Connect returns a connection to the application's cluster.
func (a *App) Connect(ctx context.Context) (*cluster.Cluster, error) { return a.config.connect(ctx) }

// SetPaused stops or resumes processing. Restores and standbys carry on.
func (a *App) SetPaused(paused bool) { a.process.paused.Store(paused) }

// SetInputRate changes the process's own limit on input.
func (a *App) SetInputRate(perSecond int) { a.process.limits.SetInputRate(perSecond) }

// SetRestoreRate changes the process's own limit on restores.
func (a *App) SetRestoreRate(perSecond int) { a.process.limits.SetRestoreRate(perSecond) }

// Trace has the application's tasks traced. It must come before Run.
func (a *App) Trace(tracing task.Tracing) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.phase != Created {
		return errors.New("the application has been run already: turn tracing on before Run")
	}
	a.config.Tracing = tracing
	return nil
}

// Advertise sets the URL that the instance gives the group.
func (a *App) Advertise(address string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.phase != Created {
		return errors.New("the application has started, and has told its group no address: make the handler before you call Run")
	}
	a.process.address.Store(&address)
	return nil
}

// Address returns the URL that the instance gives the group, or "".
func (a *App) Address() string { return a.process.advertised() }

// RouteBy gives the application its way to [App.Answer] on the other instances.
func (a *App) RouteBy(ask queryserver.AskPeer) { a.askPeer.Store(&ask) }

// Running.

// hookWait is how long Run waits for OnState to hear of the end.
const hookWait = time.Second

// Run runs the application until ctx ends or it fails. It may be called once.
func (a *App) Run(ctx context.Context) error {
	a.mu.Lock()
	fresh := a.phase == Created
	if fresh {
		a.phase = Starting
	}
	a.mu.Unlock()
	if !fresh {
		return errors.New("the application has been run already: make another with New")
	}
	reported := make(chan struct{})
	go a.reportStates(reported)
	err := a.runInstances(ctx)
	if err == nil {
		err = a.process.bounded.checkFinished(ctx, a.config.Until)
	}
	a.mu.Lock()
	a.phase = Stopped
	a.err = err
	a.instance = nil
	if err != nil {
		a.phase = Failed
	}
	a.mu.Unlock()
	a.process.stateChanged.Raise()
	select {
	case <-reported:
	case <-time.After(hookWait):
	}
	return err
}

func (a *App) runInstances(ctx context.Context) error {
	local, err := openLocalState(&a.config)
	if err != nil {
		return err
	}
	for first := true; ; first = false {
		in := newInstance(ctx, &a.config, &a.process, local, first)
		a.mu.Lock()
		a.instance = in
		a.mu.Unlock()
		err := in.run(ctx)
		if !in.hasClosed() {
			// A function that never returns still has its store open.
			go func() {
				<-in.closed
				_ = local.close()
			}()
			return err
		}
		if !errors.Is(err, errRestart) {
			return errors.Join(err, local.close())
		}
		a.config.Logger.Info("starting again", zap.Error(err))
	}
}

// reportStates tells the hook of each state that lasts long enough to be seen.
func (a *App) reportStates(done chan<- struct{}) {
	defer close(done)
	for last := Created; last != Stopped && last != Failed; {
		state := a.State()
		if state == last {
			<-a.process.stateChanged
			continue
		}
		last = state
		a.config.Logger.Info("state changed", zap.String("state", string(state)))
		callHook(a.config.Logger, "OnState", func() { a.config.OnState(state) })
	}
}

// Looking in.

func (a *App) current() (State, *instance, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.phase, a.instance, a.err
}

// State returns the application's state.
func (a *App) State() State {
	phase, in, _ := a.current()
	if in == nil {
		return phase
	}
	state, _ := in.snapshot()
	return state
}

// Ready returns nil when the state is Running and every partition can be read, and otherwise says what the application is doing.
func (a *App) Ready() error {
	state := a.State()
	if _, in, _ := a.current(); in != nil {
		if err := in.unreadable(); err != nil {
			return fmt.Errorf("the application is not ready: it is %s, and %w", state, err)
		}
	}
	if state == Running {
		return nil
	}
	if reason := a.process.waiting.Load(); reason != nil && *reason != nil {
		return fmt.Errorf("the application is not ready: it is %s, and waits for a topic: %w", state, *reason)
	}
	return fmt.Errorf("the application is not ready: it is %s", state)
}

// Status returns a snapshot of the application.
func (a *App) Status() Status {
	phase, in, err := a.current()
	p := &a.process
	status := Status{
		State: phase, Paused: p.paused.Load(), Err: err, Shadow: a.Shadow(), Bound: p.bounded.statusOf(a.config.Until),
		Counts: p.stats.Totals(), Steps: p.stats.Steps(len(a.config.Plan.Nodes)), Commits: p.metrics.commitsSoFar(),
		Snapshots: p.snapshots.Counts(),
	}
	status.Sinks = sinkStatuses(a.config.Plan, p.stats)
	status.Outboxes = p.relays.Status()
	if control := p.limits.Control(); control != nil {
		status.Savepoints = control.Savepoints.Summary()
	}
	status.Cutover = cutoverStatus(p.limits.Control(), err)
	if in == nil {
		return status
	}
	state, tasks := in.snapshot()
	status.State = state
	status.Stalls = in.watchdog.currentStalls()
	status.KafkaUnreachableSince = p.kafka.unreachableSince(time.Now())
	status.Unreadable = in.unreadable()
	for _, t := range tasks {
		if t.role == lifecycle.RoleNone {
			continue
		}
		status.Tasks = append(status.Tasks, TaskStatus{
			ID: t.spec.ID, Role: t.role, Running: t.role == Active && t.onWorker,
			InputLag: t.input.Lag(), RestoreLag: t.restoreLag, DiskBytes: t.diskBytes,
			HeldBy: slices.Clone(t.input.HeldBy), Clocks: t.input.Clocks,
			Progress: p.stats.Progress(t.spec.ID), Stores: p.metrics.storesOf(t), Snapshot: p.snapshots.Newest(t.spec.ID),
		})
	}
	slices.SortFunc(status.Tasks, func(a, b TaskStatus) int { return a.ID.Compare(b.ID) })
	addSinkLags(status.Sinks, status.Tasks)
	return status
}

// Progress returns how far the process has come in its input and its restores.
func (a *App) Progress() meta.ProgressReport { return a.process.limits.Progress() }

// HotKeys returns the tasks' hot keys, and has them sample for a while.
func (a *App) HotKeys() []taskstats.HotKey { return a.process.stats.HotKeys(time.Now()) }

// Queries.

// queryServer returns the instance's, once that has its topics and its global tables.
func (a *App) queryServer() (*queryserver.Server, error) {
	phase, in, _ := a.current()
	switch {
	case phase == Created:
		return nil, errors.New("the application has not been run")
	case phase != Starting:
		return nil, fmt.Errorf("the application has %s", phase)
	case in == nil || in.queries.Load() == nil:
		return nil, errors.New("the application is starting")
	}
	return in.queries.Load(), nil
}

// Plan implements [storequery.Shell].
func (a *App) Plan() *topology.Plan { return a.config.Plan }

// CurrentLayout implements [storequery.Shell].
func (a *App) CurrentLayout() (*topology.Layout, error) {
	server, err := a.queryServer()
	if err != nil {
		return nil, err
	}
	return server.Layout(), nil
}

// ReadStore implements [storequery.Shell].
func (a *App) ReadStore(ctx context.Context, store *storequery.Store, r *storequery.Request) (storequery.Result, error) {
	server, err := a.queryServer()
	if err != nil {
		return storequery.Result{}, r.Unavailable("%v", err)
	}
	var ask queryserver.AskPeer
	if set := a.askPeer.Load(); set != nil {
		ask = *set
	}
	return server.Read(ctx, store, r, ask)
}

// Holders implements [storequery.Shell].
func (a *App) Holders(ctx context.Context, store *storequery.Store, partition int32) (storequery.Holders, error) {
	server, err := a.queryServer()
	if err != nil {
		return storequery.Holders{}, &storequery.UnavailableError{Store: store.Name, Partition: partition, Reason: err.Error()}
	}
	return server.Locate(ctx, store, partition)
}

// Answer reads this instance's own copy, for a peer.
func (a *App) Answer(ctx context.Context, store *storequery.Store, r *storequery.Request) (storequery.Result, error) {
	if err := r.Check(); err != nil {
		return storequery.Result{}, err
	}
	server, err := a.queryServer()
	if err != nil {
		return storequery.Result{}, r.Unavailable("%v", err)
	}
	return server.ReadLocal(ctx, store, r)
}

// Peers is [queryserver.Server.Peers].
func (a *App) Peers(ctx context.Context) ([]Peer, error) {
	server, err := a.queryServer()
	if err != nil {
		return nil, err
	}
	return server.Peers(ctx)
}
