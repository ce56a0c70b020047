package takeover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// attempt is one run of a takeover. No step harms what a later plan reads.
type attempt struct {
	*session
	*Plan
	*operation.Attempt
}

// Apply plans again, since time has passed, and carries that out unless it destroys more than was shown.
func Apply(ctx context.Context, c *cluster.Cluster, app provision.Application, shown *Plan, stallTimeout time.Duration) error {
	plan, err := NewPlan(ctx, c, app, shown.options, stallTimeout)
	if err != nil || plan.Done {
		return err
	}
	if err := plan.Refusal(); err != nil {
		return err
	}
	for _, topic := range plan.Replace {
		if !slices.Contains(shown.Replace, topic) && !slices.ContainsFunc(shown.Stores, func(s Store) bool {
			return s.Changelog == topic && s.From != topic
		}) {
			return fmt.Errorf("topic %q would now be deleted, which the plan did not show: plan again", topic)
		}
	}
	ctx, s, done := open(ctx, c, app, stallTimeout)
	defer done()
	a := &attempt{session: s, Plan: plan, Attempt: operation.NewAttempt(c, app, plan.catalog, operationName)}
	if err := a.begin(ctx); err != nil {
		return err
	}
	watch := func(step operation.Step) error {
		defer a.moved()
		return step(ctx)
	}
	return a.Finish(watch, a.declare, a.configure, a.makeTopics, a.copyStores, a.checkUnmoved, a.commitOffsets, a.writeRecord)
}

// begin gives way to an operation that has begun since the plan, which may have changed what that read.
func (a *attempt) begin(ctx context.Context) error {
	if _, err := a.catalog.EnsureMeta(ctx, a.cluster, a.app); err != nil {
		return err
	}
	if now, err := a.catalog.Record(ctx, a.cluster); err != nil {
		return err
	} else if now.Attempt != a.record.Attempt || now.Operation != a.record.Operation {
		return operation.ErrOvertaken
	}
	if err := a.Begin(ctx); err != nil {
		return err
	}
	err := a.checkUnmoved(ctx)
	if err != nil && !a.Unfinished && a.CheckLatest(ctx) == nil {
		err = errors.Join(err, a.End(ctx))
	}
	return err
}

// checkUnmoved makes sure that Java, which does not read the meta topic, has not run since the plan.
func (a *attempt) checkUnmoved(ctx context.Context) error {
	if err := operation.CheckStopped(ctx, a.cluster, a.app.ID); err != nil {
		return err
	}
	now, err := a.groupOffsets(ctx, a.topics)
	if err == nil && !maps.Equal(now, a.found) {
		return fmt.Errorf("the offsets of group %q have moved since the plan was made: keep every instance stopped", a.app.ID)
	}
	return err
}

// declare notes the copies before they exist, so that half of one never passes for
// Java's own changelog. The new epoch voids any local state.
func (a *attempt) declare(ctx context.Context) error {
	return a.Write(ctx, map[string]any{
		meta.TakeoverKey: meta.Takeover{Copied: a.copied, Epoch: a.ID, Cluster: a.cluster.ID},
		meta.EpochKey:    a.ID,
	})
}

func (a *attempt) configure(ctx context.Context) error {
	for topic, changes := range a.Configure {
		required := maps.Clone(changes)
		limits := map[string]string{}
		for _, name := range cluster.TimestampLimitConfigs() {
			if value, changed := changes[name]; changed {
				limits[name] = value
				delete(required, name)
			}
		}
		err := a.cluster.SetConfigs(ctx, topic, required)
		if err == nil {
			a.cluster.SetTimestampLimits(ctx, topic, limits)
		}
		a.moved()
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *attempt) makeTopics(ctx context.Context) error {
	for _, spec := range a.app.DataSpecs(a.catalog.Layout) {
		old := a.catalog.Topics[spec.Name]
		if old.Partitions > 0 && !slices.Contains(a.Replace, spec.Name) {
			continue
		}
		err := a.CheckLatest(ctx)
		if err == nil && old.Partitions > 0 {
			err = a.DeleteTopic(ctx, old)
		}
		if err == nil {
			err = a.CreateTopic(ctx, spec, old)
		}
		a.moved()
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *attempt) copyStores(ctx context.Context) error {
	for _, store := range a.Stores {
		if store.From == "" || store.From == store.Changelog {
			continue
		}
		if err := a.copyChangelog(ctx, a.topics[store.From], store.Changelog); err != nil {
			return fmt.Errorf("copy %q to %q: %w", store.From, store.Changelog, err)
		}
	}
	return nil
}

const copyBuffer = 16 << 20

func (a *attempt) copyChangelog(ctx context.Context, from cluster.Topic, to string) error {
	configs, err := a.cluster.Configs(ctx, []string{to})
	if err != nil {
		return err
	}
	producer, err := a.cluster.NewBulkProducer(ctx, to, cluster.BulkOptions{
		Configs: configs[to], BufferBytes: copyBuffer, Answered: a.moved,
	})
	if err != nil {
		return err
	}
	defer producer.Close()
	for partition := range from.Partitions {
		var count int64
		_, err := a.scan(ctx, from, partition, func(r *record.Raw) error {
			count++
			return producer.Produce(partition, &record.Raw{Key: r.Key, Value: r.Value, Time: r.Time})
		})
		if err != nil {
			return cmp.Or(producer.Err(), err)
		}
		if err := producer.Flush(); err != nil {
			return err
		}
		if err := a.checkCopy(ctx, record.TopicPartition{Topic: to, Partition: partition}, count); err != nil {
			return err
		}
		a.cluster.Logger.Info("copied a changelog's partition", zap.String("topic", to),
			zap.Int32("partition", partition), zap.Int64("records", count))
	}
	return nil
}

// checkCopy finds the records of an earlier attempt that has not noticed this one.
func (a *attempt) checkCopy(ctx context.Context, tp record.TopicPartition, count int64) error {
	if err := a.CheckLatest(ctx); err != nil {
		return err
	}
	ends, err := a.cluster.Offsets(ctx, cluster.End, []record.TopicPartition{tp})
	if err == nil && ends[tp] != count {
		return fmt.Errorf("%s has %d records, and %d were copied: run one takeover at a time", tp, ends[tp], count)
	}
	return err
}

func (a *attempt) commitOffsets(ctx context.Context) error {
	var moved error
	err := a.cluster.Retry(ctx, fmt.Sprintf("commit the offsets of group %q", a.app.ID), func() error {
		err := a.cluster.CommitOffsets(ctx, a.app.ID, a.offsets)
		// The group has members, whose commits a retry could undo.
		if errors.Is(err, kerr.UnknownMemberID) {
			moved = fmt.Errorf("an instance has joined group %q: keep every instance stopped", a.app.ID)
			err = nil
		}
		return err
	})
	return errors.Join(err, moved)
}

// writeRecord makes the topology the deployed one, so that Run refuses one that would misread the rows.
func (a *attempt) writeRecord(ctx context.Context) error {
	deploy, err := a.catalog.FirstDeploy(ctx, a.cluster)
	if err != nil {
		return err
	}
	writes := a.record.Forget()
	maps.Copy(writes, a.catalog.TopicNews(a.cluster, meta.Empty()))
	maps.Copy(writes, a.catalog.StartedNews(&meta.Meta{Epoch: a.ID}, a.offsets))
	maps.Copy(writes, deploy)
	return a.Write(ctx, writes)
}
