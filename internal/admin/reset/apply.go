package reset

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// withdrawTimeout bounds the withdrawal of an attempt, which goes ahead even once the context has ended.
const withdrawTimeout = 10 * time.Second

// resetter carries out a plan.
type resetter struct {
	*operation.Attempt
	cluster *cluster.Cluster
	app     provision.Application
	// name is "reset" or "restore".
	name     string
	contents Contents
	plan     *Plan
}

// Apply carries out a plan. Each step may take up to stepTimeout.
func Apply(ctx context.Context, c *cluster.Cluster, app provision.Application, shown *Plan, stepTimeout time.Duration) error {
	return run(ctx, c, app, shown, stepTimeout, "reset", nil)
}

// run takes the steps in order. Fill, if it is not nil, bounds its own waits.
func run(
	ctx context.Context, c *cluster.Cluster, app provision.Application, shown *Plan, stepTimeout time.Duration, name string, fill Fill,
) error {
	bounded := func(step operation.Step) error {
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		return step(ctx)
	}
	a := &resetter{cluster: c, app: app, name: name}
	err := bounded(func(ctx context.Context) (err error) {
		a.plan, err = shown.refresh(ctx, c, app)
		return err
	})
	if err != nil {
		return err
	}
	a.Attempt = operation.NewAttempt(c, app, a.plan.catalog, name)
	if err := bounded(a.begin); err != nil {
		return errors.Join(err, a.withdraw(ctx))
	}
	steps := []operation.Step{a.voidLocalState, a.settleTransactions, a.moveOffsets, a.deleteTopics, a.createTopics}
	if fill != nil {
		steps = append(steps, func(context.Context) (err error) {
			a.contents, err = fill(ctx, a.plan.catalog, func() error { return bounded(a.CheckLatest) })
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
		if !p.catalog.Layout.IsInternal(topic.Name) && !slices.Contains(p.Delete, topic) {
			return nil, fmt.Errorf("the application has gained topic %q since the plan was made: plan again", topic.Name)
		}
	}
	return fresh, nil
}

func (a *resetter) begin(ctx context.Context) error {
	if err := a.Begin(ctx); err != nil {
		return err
	}
	return operation.CheckStopped(ctx, a.cluster, a.app.ID)
}

// withdraw lets the application start again, if no attempt has changed anything.
func (a *resetter) withdraw(ctx context.Context) error {
	if a.plan.Unfinished != "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawTimeout)
	defer cancel()
	record, err := a.plan.catalog.Record(ctx, a.cluster)
	if err == nil && record.Attempt == a.ID && record.Epoch == a.plan.epoch {
		err = a.End(ctx)
	}
	if err != nil {
		return fmt.Errorf("the application may not start until the %s is run again: %w", a.name, err)
	}
	return nil
}

// voidLocalState is the first change, so it also tells other attempts not to withdraw.
func (a *resetter) voidLocalState(ctx context.Context) error {
	return a.Write(ctx, map[string]any{meta.EpochKey: rand.Text()})
}

// settleTransactions makes sure that no dead instance's commit lands on the new offsets.
func (a *resetter) settleTransactions(ctx context.Context) error {
	operation.AbortTransactions(ctx, a.cluster, a.app.ID)
	_, err := a.cluster.Committed(ctx, a.app.ID, a.plan.catalog.AllInputs(), true)
	return err
}

// moveOffsets deletes the group, for its offsets hold clocks and positions in
// topics that are gone. The broker refuses both requests while an instance that
// has just started is a member, which lasts until it sees the operation in the meta topic.
func (a *resetter) moveOffsets(ctx context.Context) error {
	err := a.Retry(ctx, fmt.Sprintf("delete group %q", a.app.ID), func() error {
		_, err := a.cluster.Admin.DeleteGroup(ctx, a.app.ID)
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return a.commit(ctx, a.plan.offsets())
}

// offsets returns where the moves end.
func (p *Plan) offsets() provision.Offsets {
	offsets := provision.Offsets{}
	for _, move := range p.Moves {
		offsets[record.TopicPartition{Topic: move.Topic, Partition: move.Partition}] = cluster.Committed{At: move.To}
	}
	return offsets
}

func (a *resetter) commit(ctx context.Context, offsets provision.Offsets) error {
	return a.Retry(ctx, fmt.Sprintf("commit the offsets of group %q", a.app.ID), func() error {
		return a.cluster.CommitOffsets(ctx, a.app.ID, offsets)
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
	if _, err := a.plan.catalog.RecordShadow(ctx, a.cluster, a.app, a.plan.catalog.Control); err != nil {
		return err
	}
	// Recorded before they are filled, or an attempt that is given up would leave rows that nothing owns.
	return a.Write(ctx, a.plan.catalog.TopicNews(a.cluster, meta.Empty()))
}

// rewriteRecord leaves no deploy on record but that of the contents, so after a reset
// any topology may start. The epoch changes again, so that no instance can have seen
// it beside the old topics.
func (a *resetter) rewriteRecord(ctx context.Context) error {
	record, err := a.plan.catalog.Record(ctx, a.cluster)
	if err != nil {
		return err
	}
	writes := record.Forget()
	maps.Copy(writes, a.plan.catalog.TopicNews(a.cluster, meta.Empty()))
	// The new offsets, too, can expire before the application starts.
	maps.Copy(writes, a.plan.catalog.StartedNews(&meta.Meta{Epoch: a.ID}, a.plan.offsets()))
	maps.Copy(writes, a.contents.Record)
	writes[meta.EpochKey] = a.ID
	return a.Write(ctx, writes)
}
