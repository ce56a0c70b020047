package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/admin/reset"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/streams"
)

// ErrRunning is wrapped by the error of a reset, a savepoint or a restore that was
// refused because the application's group has members.
var ErrRunning = operation.ErrRunning

// Position is a place in every input partition. The zero value is none.
type Position struct {
	at  *int64
	err error
}

// Start is the oldest record that each partition still has.
func Start() Position { return Position{at: new(cluster.Start)} }

// End is just after the last committed record, when the plan is made.
func End() Position { return Position{at: new(cluster.StableEnd)} }

// Time is the first record whose Kafka timestamp is t or later, or else the [End].
func Time(t time.Time) Position {
	if t.UnixMilli() < 0 {
		return Position{err: fmt.Errorf("the time %v is before 1970, where Kafka's timestamps begin: reset to the start", t)}
	}
	return Position{at: new(t.UnixMilli())}
}

// Offset is a place in one partition.
type Offset struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

// ResetOptions say where a reset puts the application in its input.
type ResetOptions struct {
	// To may be left out if Offsets name every input partition.
	To Position
	// Offsets are the next records to read, and override To.
	Offsets []Offset
	// Wait is how long to wait for the group to empty. An instance that was killed,
	// or has an InstanceID, stays a member until its session times out.
	Wait time.Duration
}

// ResetPlan is what a reset will do. Its fields are for showing: changing them has no effect.
type ResetPlan struct {
	Application string `json:"application"`
	// Unfinished names an interrupted operation that this reset will replace, if any.
	Unfinished string `json:"unfinished,omitempty"`
	// Delete lists the internal topics that exist, those of earlier topologies too.
	Delete []string `json:"delete"`
	// Create lists those that the topology needs.
	Create []string `json:"create"`
	Moves  []Move   `json:"moves"`

	app  *streams.App
	core *reset.Plan
}

// Move is what a reset or a restore does to the group's offset in one input partition.
type Move struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// From is -1 if the group has no offset.
	From int64 `json:"from"`
	To   int64 `json:"to"`
	// Start and End bound what the partition holds. After a reset the state knows
	// nothing of the records before To.
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

// PlanReset works out a reset of a stopped application, and changes nothing.
//
// A reset empties every store, timer, clock and repartition topic, and moves the
// group in its input. Output topics keep their records, so their readers see the
// results of replayed input again.
func PlanReset(ctx context.Context, app *streams.App, options ResetOptions) (*ResetPlan, error) {
	target, err := options.target()
	if err != nil {
		return nil, err
	}
	plan := &ResetPlan{app: app}
	err = connect(ctx, app, func(c *cluster.Cluster, config runtime.Config) (err error) {
		operation.AwaitStop(ctx, c, config.ID, options.Wait)
		ctx, cancel := context.WithTimeout(ctx, stallTimeout(config))
		defer cancel()
		plan.Application = config.ID
		plan.core, err = reset.NewPlan(ctx, c, config.Application, target)
		return err
	})
	if err != nil {
		return nil, err
	}
	plan.Unfinished = plan.core.Unfinished
	plan.Delete, plan.Create, plan.Moves = shownSteps(plan.core)
	return plan, nil
}

func shownSteps(core *reset.Plan) (deleted, created []string, moves []Move) {
	for _, topic := range core.Delete {
		deleted = append(deleted, topic.Name)
	}
	for _, spec := range core.Create {
		created = append(created, spec.Name)
	}
	for _, move := range core.Moves {
		moves = append(moves, Move(move))
	}
	return deleted, created, moves
}

func (o ResetOptions) target() (reset.Target, error) {
	target := reset.Target{At: o.To.at, Offsets: map[record.TopicPartition]int64{}}
	for _, offset := range o.Offsets {
		tp := record.TopicPartition{Topic: offset.Topic, Partition: offset.Partition}
		if _, twice := target.Offsets[tp]; twice {
			return target, fmt.Errorf("two offsets were given for %s: give one", tp)
		}
		target.Offsets[tp] = offset.Offset
	}
	return target, o.To.err
}

// Apply carries out the plan, which destroys the application's state for good. If
// it is interrupted, the application refuses to start until this plan or a new one
// has been applied. Each instance discards its local state at its next start.
func (p *ResetPlan) Apply(ctx context.Context) error {
	if p == nil || p.core == nil {
		return errors.New("the plan is empty: get one from PlanReset, and check its error")
	}
	return connect(ctx, p.app, func(c *cluster.Cluster, config runtime.Config) error {
		return reset.Apply(ctx, c, config.Application, p.core, stallTimeout(config))
	})
}
