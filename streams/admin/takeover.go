package admin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/admin/takeover"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/streams"
)

// TakeoverOptions fit a topology to the Kafka Streams application that it replaces.
type TakeoverOptions struct {
	// Stores gives Java's name for each store that had another, such as
	// "counts": "KSTREAM-AGGREGATE-STATE-STORE-0000000001".
	Stores map[string]string
	// Waive names the obstacles to go on in spite of.
	Waive []string
	// Wait is how long to wait for the group to empty. By default a Java instance that
	// has stopped stays a member until its session times out.
	Wait time.Duration
}

// TakeoverPlan is what a takeover will do. Its fields are for showing: changing them has no effect.
type TakeoverPlan struct {
	Application string `json:"application"`
	// Done says that the application has been taken over already, so Apply does nothing.
	Done bool `json:"done"`
	// Unfinished says that an earlier takeover was interrupted.
	Unfinished bool            `json:"unfinished"`
	Stores     []TakeoverStore `json:"stores"`
	// Replace lists the changelogs that are deleted and made again.
	Replace []string `json:"replace"`
	// Configure holds, by topic, the settings that change.
	Configure map[string]map[string]string `json:"configure"`
	// Left lists internal topics under the application's id that it will neither use nor touch.
	Left      []string   `json:"left"`
	Obstacles []Obstacle `json:"obstacles"`

	app  *streams.App
	core *takeover.Plan
}

// TakeoverStore is what becomes of one store.
type TakeoverStore struct {
	Name      string `json:"name"`
	Changelog string `json:"changelog"`
	// From is Java's changelog, which is copied unless it is Changelog too. It is empty
	// for a store that starts with no rows.
	From string `json:"from"`
	// Finals says that Java's record of the final results that it has emitted was found.
	Finals bool `json:"finals"`
}

// Obstacle is something that cannot be taken over.
type Obstacle struct {
	// Name is what [TakeoverOptions] waives, such as "rows:orders-store".
	Name string `json:"name"`
	// Detail is for people, and ends with the remedy.
	Detail string `json:"detail"`
	// IfWaived says what comes of waiving it, and is empty if it cannot be.
	IfWaived string `json:"ifWaived"`
	Waived   bool   `json:"waived"`
}

// PlanTakeover works out how the application can continue from a stopped Kafka Streams
// application with the same id, and changes nothing. It reads window and session
// changelogs whole. Its error wraps [ErrRunning] while the group has members.
func PlanTakeover(ctx context.Context, app *streams.App, options TakeoverOptions) (*TakeoverPlan, error) {
	plan := &TakeoverPlan{app: app}
	err := connect(ctx, app, func(c *cluster.Cluster, config runtime.Config) (err error) {
		operation.AwaitStop(ctx, c, config.ID, options.Wait)
		plan.Application = config.ID
		plan.core, err = takeover.NewPlan(ctx, c, config.Application,
			takeover.Options{Stores: maps.Clone(options.Stores), Waive: slices.Clone(options.Waive)}, stallTimeout(config))
		return err
	})
	if err != nil {
		return nil, err
	}
	core := plan.core
	plan.Done = core.Done
	plan.Unfinished = core.Unfinished
	plan.Replace = slices.Clone(core.Replace)
	plan.Configure = core.Configure
	plan.Left = core.Left
	for _, store := range core.Stores {
		plan.Stores = append(plan.Stores, TakeoverStore(store))
	}
	for _, obstacle := range core.Obstacles {
		plan.Obstacles = append(plan.Obstacles, Obstacle(obstacle))
	}
	return plan, nil
}

// Refusal returns an error that names each obstacle that is not waived, or nil if Apply may go on.
func (p *TakeoverPlan) Refusal() error {
	if p == nil || p.core == nil {
		return errors.New("the plan is empty: get one from PlanTakeover, and check its error")
	}
	return p.core.Refusal()
}

// Apply carries out the plan. If it is interrupted, the application refuses to start
// until a takeover has been applied again.
func (p *TakeoverPlan) Apply(ctx context.Context) error {
	if err := p.Refusal(); err != nil {
		return err
	}
	return connect(ctx, p.app, func(c *cluster.Cluster, config runtime.Config) error {
		return takeover.Apply(ctx, c, config.Application, p.core, stallTimeout(config))
	})
}
