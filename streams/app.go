package streams

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/internal/topology"
)

// App runs a topology against Kafka. Processes with the same application id form
// a group and share its tasks. Its methods are safe for concurrent use.
type App runtime.App

func (a *App) core() *runtime.App { return (*runtime.App)(a) }

// New checks the options and returns an application. It does not connect.
//
// The id names the consumer group, and starts the names of the internal topics
// and of the transactional ids. Keep it for as long as the state matters.
func New(id string, topo *Topology, options ...Option) (*App, error) {
	if err := (*topology.Handle)(topo).Check(); err != nil {
		return nil, err
	}
	config, err := configure(id, options)
	if err := errors.Join(topology.CheckName("application id", id),
		topology.CheckName("internal topic", topology.MetaTopic(id)), err); err != nil {
		return nil, err
	}
	config.Plan = topo.plan()
	config.ID = id
	return (*App)(runtime.New(config)), nil
}

// Run processes records until ctx ends, and then commits, leaves the group and
// returns nil. It waits out broker outages once it has started. It returns an
// error for what waiting cannot fix, such as a missing topic, bad credentials, a
// full disk or a [RecordError], and for a stop that overran [ShutdownTimeout].
// Either way it returns within that timeout. An App runs once. With
// [StopAtEnd] or the like, it returns nil when it has reached its bound, and an
// error that wraps the cause if ctx ends before that.
func (a *App) Run(ctx context.Context) error { return a.core().Run(ctx) }

// Pause stops this instance from taking records and running punctuation. It keeps
// its tasks, commits what it has done, and goes on restoring. It may be called
// before Run.
func (a *App) Pause() { a.core().SetPaused(true) }

// Resume undoes [App.Pause].
func (a *App) Resume() { a.core().SetPaused(false) }

// Ready returns nil when the instance is in the group and all its active tasks are
// running. It fails, with the partition and the cause, while one that the instance
// needs has given nothing for ten seconds, as in a broker outage. One that is known
// to have no new records does not count. Use it for a readiness probe.
func (a *App) Ready() error { return a.core().Ready() }

// Live returns an error when a restart might help: Run has failed, or a function
// has not returned for [StallTimeout]. Restores, rebalances and broker outages do
// not count. Use it for a liveness probe.
func (a *App) Live() error {
	status := a.core().Status()
	errs := []error{status.Err}
	for _, stall := range status.Stalls {
		errs = append(errs, fmt.Errorf("stalled: %s", stall))
	}
	return errors.Join(errs...)
}
