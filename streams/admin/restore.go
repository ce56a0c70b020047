package admin

import (
	"context"
	"errors"
	"time"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/admin/savepoint/transfer"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/streams"
)

// RestoreOptions are the settings of a restore. The zero value is valid.
type RestoreOptions struct {
	// Bucket, if set, holds the savepoint; see [SavepointOptions]. Its files are downloaded once, by PlanRestore.
	Bucket *streams.Bucket
	// At, if set, says that dir holds many savepoints, as a schedule leaves them. The last that was made
	// at or before this time is restored.
	At time.Time
	// Offsets override the savepoint's. An input topic that has been made again, or is
	// on another cluster, needs one for each partition.
	Offsets []Offset
	// Wait is how long to wait for the group to empty; see [ResetOptions].
	Wait time.Duration
	// Progress is called on the caller's goroutine, by PlanRestore and by Apply.
	Progress func(SavepointProgress)
}

// RestorePlan is what a restore will do. Its fields are for showing: changing them has no effect.
type RestorePlan struct {
	// Application differs from the savepoint's if the restore starts a copy.
	Application string         `json:"application"`
	Savepoint   *SavepointInfo `json:"savepoint"`
	// Location names the savepoint for people.
	Location string `json:"location"`
	// Muted says that the application will be a shadow, as [streams.Shadow] makes it.
	Muted bool `json:"muted,omitzero"`
	// Unfinished names an interrupted operation that this restore will replace, if any.
	Unfinished string `json:"unfinished,omitempty"`
	// Delete lists the internal topics that exist, and Create those that the topology needs.
	Delete []string `json:"delete"`
	Create []string `json:"create"`
	Fills  []Fill   `json:"fills"`
	Moves  []Move   `json:"moves"`
	// Changes are the safe and the accepted differences between the savepoint and the topology.
	Changes []Change `json:"changes"`
	// Notes are for people, and may change.
	Notes []string `json:"notes"`

	app  *streams.App
	core *transfer.Plan
}

// Fill is what a restore writes to one internal topic.
type Fill struct {
	Topic   string `json:"topic"`
	Records int64  `json:"records"`
	// From and To are its numbers of partitions, in the savepoint and afterwards.
	From int `json:"from"`
	To   int `json:"to"`
}

// PlanRestore verifies a savepoint and works out its restore into a stopped
// application. It changes nothing.
//
// Under the savepoint's own id a restore rewinds the application, and under another it
// starts a copy, which [streams.Shadow] mutes. The topology of app is the one to run next. It may have new stores,
// while a store that is gone or changed must be named in [streams.AcceptChanges]. If it
// needs another number of partitions, keys are rerouted, or the error says which cannot be.
//
// Output topics keep their records, so their readers see the results of all input
// after the savepoint again.
func PlanRestore(ctx context.Context, app *streams.App, dir string, options RestoreOptions) (*RestorePlan, error) {
	target, err := ResetOptions{Offsets: options.Offsets}.target()
	if err != nil {
		return nil, err
	}
	from, err := locate(options.Bucket, dir)
	if err != nil {
		return nil, err
	}
	plan := &RestorePlan{app: app}
	err = connect(ctx, app, func(c *cluster.Cluster, config runtime.Config) (err error) {
		operation.AwaitStop(ctx, c, config.ID, options.Wait)
		plan.Application = config.ID
		plan.core, err = transfer.NewPlan(ctx, c, transfer.Request{
			Limits: transferLimits(config, options.Progress), App: config.Application, From: from, At: options.At, Offsets: target.Offsets,
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	plan.Savepoint = savepointInfo(plan.core.Saved)
	plan.Location = plan.core.Saved.Location.String()
	plan.Muted = plan.core.Muted()
	plan.Unfinished = plan.core.Unfinished
	plan.Notes = plan.core.Notes
	plan.Delete, plan.Create, plan.Moves = shownSteps(plan.core.Plan)
	for _, load := range plan.core.Loads {
		plan.Fills = append(plan.Fills, Fill{Topic: load.Topic, Records: load.Count, From: int(load.Partitions), To: int(load.To)})
	}
	for _, change := range plan.core.Changes {
		plan.Changes = append(plan.Changes, Change{Name: change.Name, Verdict: Verdict(change.Verdict), Detail: change.Detail})
	}
	return plan, nil
}

// Apply carries out the plan, which destroys the application's present state for good.
// If it is interrupted, the application refuses to start until a restore or a reset has
// finished. Each instance discards its local state at its next start.
func (p *RestorePlan) Apply(ctx context.Context) error {
	if p == nil || p.core == nil {
		return errors.New("the plan is empty: get one from PlanRestore, and check its error")
	}
	return connect(ctx, p.app, func(c *cluster.Cluster, _ runtime.Config) error { return transfer.Apply(ctx, c, p.core) })
}
