package reset

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/txn"
)

// tidyTimeout bounds work that is worth a try, and that nothing depends on.
const tidyTimeout = 10 * time.Second

// resetter carries out a plan.
type resetter struct {
	*Attempt
	contents Contents
	plan     *Plan
}

// Apply carries out a plan. Each step may take up to patience.
func Apply(ctx context.Context, c *cluster.Cluster, app provision.Application, shown *Plan, patience time.Duration) error {
	return run(ctx, c, app, shown, patience, "reset", nil)
}

// run takes the steps in order. Fill, if it is not nil, bounds its own waits.
func run(
	ctx context.Context, c *cluster.Cluster, app provision.Application, shown *Plan, patience time.Duration, operation string, fill Fill,
) error {
	bounded := func(step Step) error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return step(ctx)
	}
	a := &resetter{}
	err := bounded(func(ctx context.Context) (err error) {
		a.plan, err = shown.refresh(ctx, c, app)
		return err
	})
	if err != nil {
		return err
	}
	a.Attempt = NewAttempt(c, app, a.plan.catalog, operation)
	if err := bounded(a.begin); err != nil {
		return errors.Join(err, a.withdraw(ctx))
	}
	steps := []Step{a.voidLocalState, a.settleTransactions, a.moveOffsets, a.deleteTopics, a.createTopics}
	if fill != nil {
		steps = append(steps, func(context.Context) (err error) {
			a.contents, err = fill(ctx, a.catalog, func() error { return bounded(a.CheckLatest) })
			return err
		}, a.commitContents)
	}
	return a.Finish(bounded, append(steps, a.rewriteRecord)...)
}

// refresh plans again, since time has passed, and refuses to do more than was shown.
func (p *Plan) refresh(ctx context.Context, c *cluster.Cluster, app provision.Application) (*Plan, error) {
	target := Target{Offsets: map[record.TopicPartition]int64{}}
	for _, move := range p.Moves {
		target.Offsets[record.TopicPartition{Topic: move.Topic, Partition: move.Partition}] = move.To
	}
	fresh, err := NewPlan(ctx, c, app, target)
	if err != nil {
		return nil, fmt.Errorf("the plan cannot be carried out now, and nothing has changed: %w", err)
	}
	for _, topic := range fresh.Delete {
		if !isInternal(p.catalog.Layout, topic.Name) && !slices.Contains(p.Delete, topic) {
			return nil, fmt.Errorf("the application has gained topic %q since the plan was made: plan again", topic.Name)
		}
	}
	return fresh, nil
}

func (a *resetter) begin(ctx context.Context) error {
	if err := a.Begin(ctx); err != nil {
		return err
	}
	return CheckStopped(ctx, a.cluster, a.app.ID)
}

// withdraw lets the application start again, if no attempt has changed anything.
func (a *resetter) withdraw(ctx context.Context) error {
	if a.plan.Unfinished != "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	record, err := a.catalog.Record(ctx, a.cluster)
	if err == nil && record.Attempt == a.ID && record.Epoch == a.plan.epoch {
		err = a.End(ctx)
	}
	if err != nil {
		return fmt.Errorf("the application may not start until the %s is run again: %w", a.operation, err)
	}
	return nil
}

// voidLocalState is the first change, so it also tells other attempts not to withdraw.
func (a *resetter) voidLocalState(ctx context.Context) error {
	return a.Write(ctx, map[string]any{meta.EpochKey: rand.Text()})
}

// retry repeats a request that would harm the work of a later attempt.
func (a *resetter) retry(ctx context.Context, what string, try func() error) error {
	var stop error
	err := a.cluster.Retry(ctx, what, func() error {
		stop = a.CheckLatest(ctx)
		if stop != nil {
			return nil
		}
		return try()
	})
	return errors.Join(err, stop)
}

// AbortTransactions ends those that the instances of a stopped application left open.
func AbortTransactions(ctx context.Context, c *cluster.Cluster, app string) {
	if err := txn.Fence(ctx, c, app, tidyTimeout, func(string) bool { return true }); err != nil {
		c.Logger.Warn("cannot abort the application's open transactions; waiting for them to time out", zap.Error(err))
	}
}

// settleTransactions makes sure that no dead instance's commit lands on the new offsets.
func (a *resetter) settleTransactions(ctx context.Context) error {
	AbortTransactions(ctx, a.cluster, a.app.ID)
	var partitions []record.TopicPartition
	for _, g := range a.catalog.Layout.Subtopologies {
		if !g.Global {
			partitions = append(partitions, a.catalog.InputPartitions(g)...)
		}
	}
	_, err := a.cluster.Committed(ctx, a.app.ID, partitions, true)
	return err
}

// moveOffsets deletes the group, for its offsets hold clocks and positions in
// topics that are gone. The broker refuses both requests while an instance that
// has just started is a member, which lasts until it sees the mark.
func (a *resetter) moveOffsets(ctx context.Context) error {
	offsets := kadm.Offsets{}
	for _, move := range a.plan.Moves {
		offsets.AddOffset(move.Topic, move.Partition, move.To, -1)
	}
	err := a.retry(ctx, fmt.Sprintf("delete group %q", a.app.ID), func() error {
		_, err := a.cluster.Admin.DeleteGroup(ctx, a.app.ID)
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return err
	})
	if err != nil || len(offsets) == 0 {
		return err
	}
	return a.retry(ctx, fmt.Sprintf("commit the offsets of group %q", a.app.ID), func() error {
		responses, err := a.cluster.Admin.CommitOffsets(ctx, a.app.ID, offsets)
		return errors.Join(err, responses.Error())
	})
}

func (a *resetter) deleteTopics(ctx context.Context) error {
	for _, topic := range a.plan.Delete {
		if err := a.DeleteTopic(ctx, topic); err != nil {
			return err
		}
	}
	return nil
}

// createTopics is not left to the application, whose own user may lack the right.
func (a *resetter) createTopics(ctx context.Context) error {
	for _, spec := range a.plan.Create {
		if err := a.CreateTopic(ctx, spec, a.plan.Delete...); err != nil {
			return err
		}
	}
	// Recorded before they are filled, or an attempt that is given up would leave rows that nothing owns.
	return a.Write(ctx, a.catalog.TopicNews(a.cluster, meta.Empty()))
}

// rewriteRecord leaves no deploy on record but that of the contents, so after a reset
// any topology may start. The epoch changes again, so that no instance can have seen
// it beside the old topics.
func (a *resetter) rewriteRecord(ctx context.Context) error {
	record, err := a.catalog.Record(ctx, a.cluster)
	if err != nil {
		return err
	}
	writes := record.Forget()
	maps.Copy(writes, a.catalog.TopicNews(a.cluster, meta.Empty()))
	maps.Copy(writes, a.contents.Record)
	writes[meta.EpochKey] = a.ID
	return a.Write(ctx, writes)
}
