package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/redrive"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/streams"
)

// ErrRedriving is wrapped by the error of a plan that was refused because an earlier
// redrive has not ended.
var ErrRedriving = redrive.ErrUnfinished

// RedriveOptions widen a redrive.
type RedriveOptions struct {
	// Vouch names letters to feed even if they were written before a reset, a restore or
	// a takeover, or by hand. A record that has been replayed since would then count twice.
	Vouch []LetterSpan
}

// LetterSpan is the offsets of a dead-letter partition from First to Last.
type LetterSpan struct {
	Topic       string
	Partition   int32
	First, Last int64
}

// RedrivePlan is what a redrive will do. Its fields are for showing: changing them has no effect.
type RedrivePlan struct {
	Application string `json:"application"`
	// Letters is the number to feed back, and ByTopic the same by the topic that they were read from.
	Letters int64            `json:"letters"`
	ByTopic map[string]int64 `json:"byTopic"`
	// Skipped counts, by reason, the letters that this redrive passes for good. The reasons are for people.
	Skipped map[string]int64 `json:"skipped"`

	app  *streams.App
	core *redrive.Plan
}

// Redrive is the progress of an application's latest redrive.
type Redrive struct {
	// Fed counts those of the Letters whose processing has been committed.
	Letters int64 `json:"letters"`
	Fed     int64 `json:"fed"`
	// Done is true when no more will be fed. Fed falls short if the redrive was
	// cancelled, or retention deleted letters first.
	Done bool `json:"done"`
}

// PlanRedrive reads the dead letters that no earlier redrive has passed, and changes nothing.
//
// A redrive makes the task that failed on each record process it again, exactly once
// and in no order with its new input. Nothing is written to the input topics.
func PlanRedrive(ctx context.Context, app *streams.App, options RedriveOptions) (*RedrivePlan, error) {
	vouched := map[record.TopicPartition]meta.OffsetSpan{}
	for _, span := range options.Vouch {
		tp := record.TopicPartition{Topic: span.Topic, Partition: span.Partition}
		if _, twice := vouched[tp]; twice {
			return nil, fmt.Errorf("two spans were given for %s: give one", tp)
		}
		vouched[tp] = meta.OffsetSpan{From: span.First, To: span.Last + 1}
	}
	plan := &RedrivePlan{app: app, ByTopic: map[string]int64{}}
	err := connect(ctx, app, func(c *cluster.Cluster, config runtime.Config) error {
		bounded, cancel := context.WithTimeout(ctx, stallTimeout(config))
		defer cancel()
		service, err := redrive.Open(bounded, c, config.Application)
		plan.Application = config.ID
		if err == nil {
			plan.core, err = service.Plan(ctx, vouched, stallTimeout(config))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	plan.Skipped = plan.core.Skipped
	for _, input := range plan.core.Request.Inputs {
		plan.Letters += input.Letters
		plan.ByTopic[input.Topic] += input.Letters
	}
	return plan, nil
}

// Apply starts the redrive, and does not wait for it: [Status] shows its progress.
// Instances take it up at once, or when they
// start. With no letters to feed it does nothing.
func (p *RedrivePlan) Apply(ctx context.Context) error {
	if p == nil || p.core == nil {
		return errors.New("the plan is empty: get one from PlanRedrive, and check its error")
	} else if len(p.core.Request.Inputs) == 0 {
		return nil
	}
	return inspect(ctx, p.app, func(ctx context.Context, c *cluster.Cluster, config runtime.Config) error {
		return redrive.Post(ctx, c, config.Application, p.core)
	})
}

// CancelRedrive ends the redrive that is under way, once the instances notice. No later
// one feeds the letters that it had left.
func CancelRedrive(ctx context.Context, app *streams.App) error {
	return inspect(ctx, app, func(ctx context.Context, c *cluster.Cluster, config runtime.Config) error {
		service, err := redrive.Open(ctx, c, config.Application)
		if err != nil {
			return err
		}
		return service.Cancel(ctx)
	})
}
