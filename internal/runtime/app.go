// Package runtime is the shell that runs tasks against Kafka.
//
// An [App] runs one instance at a time, and starts another when its topics change.
// The instance keeps a slot for each task that the group gives it. A slot's
// goroutine owns the task's state: it restores it, follows its changelogs as a
// standby, or lends it to a worker as a run. Workers process runs and commit them.
//
// There is one way to recover from anything: the run is dropped, and the slot
// starts a new one from the offsets and changelogs that Kafka holds.
package runtime

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/storage/statedir"
)

// App is an application in one process.
type App struct {
	config  Config
	stats   *task.Stats
	paused  atomic.Bool
	changed wake.Signal // the state may have
	pace    pace
	watch   watch
	queries queries

	mu       sync.Mutex
	phase    State
	instance *instance
	err      error

	// restoring keeps calls of OnRestore apart.
	restoring sync.Mutex
}

// New returns an application that has not started.
func New(config Config) *App {
	return &App{config: config, stats: task.NewStats(config.Logger), changed: wake.New(), phase: Created}
}

// Config returns the application's settings.
func (a *App) Config() Config { return a.config }

// Connect returns a connection to the application's cluster.
func (a *App) Connect(ctx context.Context) (*cluster.Cluster, error) {
	return cluster.Connect(ctx, a.config.Client, a.config.StartTimeout, a.config.Logger)
}

// SetPaused stops or resumes processing. Restores and standbys carry on.
func (a *App) SetPaused(paused bool) { a.paused.Store(paused) }

// errRestart ends an instance so that the next can look at the topics afresh.
var errRestart = errors.New("the application's topics have changed")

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
	err := a.run(ctx)
	a.mu.Lock()
	a.phase = Stopped
	a.err = err
	a.instance = nil
	if err != nil {
		a.phase = Failed
	}
	a.mu.Unlock()
	a.changed.Raise()
	select {
	case <-reported:
	case <-time.After(hookWait):
	}
	return err
}

// hookWait is how long Run waits for OnState to hear of the end.
const hookWait = time.Second

func (a *App) run(ctx context.Context) error {
	dir, err := statedir.Open(a.config.StateDir, a.config.ID)
	if err != nil {
		return err
	}
	for {
		in := newInstance(a, dir)
		a.mu.Lock()
		a.instance = in
		a.mu.Unlock()
		err := in.run(ctx)
		select {
		case <-in.closed:
		default:
			// A function that never returns still has its store open.
			go func() {
				<-in.closed
				_ = dir.Close()
			}()
			return err
		}
		if !errors.Is(err, errRestart) {
			return errors.Join(err, dir.Close())
		}
		a.config.Logger.Info("starting again", zap.Error(err))
	}
}

// reportStates tells the hook of each state that lasts long enough to be seen.
func (a *App) reportStates(done chan<- struct{}) {
	defer close(done)
	for last := Created; last != Stopped && last != Failed; {
		if state := a.State(); state != last {
			last = state
			a.config.Logger.Info("state changed", zap.String("state", string(state)))
			a.callHook("OnState", func() { a.config.OnState(state) })
			continue
		}
		<-a.changed
	}
}

func (a *App) callHook(name string, hook func()) {
	if err := task.Protect(func() error { hook(); return nil }); err != nil {
		a.config.Logger.Error("a hook failed", zap.String("hook", name), zap.Error(err))
	}
}
