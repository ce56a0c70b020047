// Package operation holds what resets, restores, takeovers and savepoints share: the
// check that the application is stopped, the entry in the meta topic that keeps it so,
// and a meter for long work. Only the admin tools and streams/admin call it.
package operation

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// ErrOvertaken stops an attempt once a later one has begun.
var ErrOvertaken = errors.New("another reset, restore or takeover has taken over: let that one finish")

// Attempt is one run of a reset, a restore or a takeover. From Begin to End, the
// application cannot start. Every step may be repeated. One goroutine owns it.
type Attempt struct {
	ID string

	cluster   *cluster.Cluster
	app       provision.Application
	catalog   *provision.Catalog
	operation string
}

// NewAttempt changes nothing. Operation is what the meta topic and errors call the
// work. The topics that the attempt creates are added to the catalog.
func NewAttempt(c *cluster.Cluster, app provision.Application, catalog *provision.Catalog, operation string) *Attempt {
	return &Attempt{ID: rand.Text(), cluster: c, app: app, catalog: catalog, operation: operation}
}

// Begin records the operation in the meta topic. Look at the group only after it: an
// instance does the two the other way round; see [provision.Catalog.Current].
func (a *Attempt) Begin(ctx context.Context) error {
	if _, err := a.catalog.EnsureMeta(ctx, a.cluster, a.app); err != nil {
		return err
	}
	return a.Write(ctx, map[string]any{meta.OperationKey: a.operation, meta.AttemptKey: a.ID})
}

// End lets the application start.
func (a *Attempt) End(ctx context.Context) error {
	return a.Write(ctx, map[string]any{meta.OperationKey: nil})
}

// Write sets keys of the meta topic.
func (a *Attempt) Write(ctx context.Context, values map[string]any) error {
	return meta.Write(ctx, a.cluster, topology.MetaTopic(a.app.ID), values)
}

// CheckLatest returns [ErrOvertaken] if a later attempt has begun.
func (a *Attempt) CheckLatest(ctx context.Context) error {
	record, err := a.catalog.Record(ctx, a.cluster)
	if err == nil && record.Attempt != a.ID {
		return ErrOvertaken
	}
	return err
}

// Retry repeats a request that would harm the work of a later attempt, until one has begun.
func (a *Attempt) Retry(ctx context.Context, what string, try func() error) error {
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

// Step is a part of the work.
type Step = func(context.Context) error

// Finish takes the steps in order while the attempt is the latest, and then ends it.
// Each goes through watch, which bounds its wait.
func (a *Attempt) Finish(watch func(Step) error, steps ...Step) error {
	for _, step := range append(steps, a.End) {
		err := watch(a.CheckLatest)
		if err == nil {
			err = watch(step)
		}
		if errors.Is(err, ErrOvertaken) {
			return err
		} else if err != nil {
			return fmt.Errorf("the %[1]s of application %[2]q is unfinished, and it will not start until the %[1]s is run again: %[3]w",
				a.operation, a.app.ID, err)
		}
	}
	return nil
}

var errStillListed = errors.New("the deleted topic is still listed")

// DeleteTopic goes by id, so that a late request cannot delete the topic's successor.
func (a *Attempt) DeleteTopic(ctx context.Context, topic cluster.Topic) error {
	var refusal error
	err := a.cluster.Retry(ctx, fmt.Sprintf("delete topic %q, which needs Delete", topic.Name), func() error {
		err := a.tryDelete(ctx, topic)
		if errors.Is(err, kerr.TopicDeletionDisabled) {
			refusal = fmt.Errorf("delete topic %q: %w: set the brokers' delete.topic.enable", topic.Name, err)
			err = nil
		}
		return err
	})
	err = errors.Join(err, refusal)
	if err == nil {
		a.cluster.Logger.Info("deleted an internal topic", zap.String("topic", topic.Name))
	}
	return err
}

func (a *Attempt) tryDelete(ctx context.Context, topic cluster.Topic) error {
	named := kmsg.DeleteTopicsRequestTopic{TopicID: topic.ID}
	if topic.ID == (cluster.TopicID{}) {
		named.Topic = &topic.Name
	}
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames = []string{topic.Name}
	request.Topics = []kmsg.DeleteTopicsRequestTopic{named}
	response, err := request.RequestWith(ctx, a.cluster.Client)
	if err != nil {
		return err
	}
	for _, t := range response.Topics {
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil && !errors.Is(err, kerr.UnknownTopicID) &&
			!errors.Is(err, kerr.UnknownTopicOrPartition) {
			return err
		}
	}
	found, err := a.cluster.Topics(ctx, []string{topic.Name})
	if now, exists := found[topic.Name]; err == nil && exists && now.ID == topic.ID {
		return errStillListed
	}
	return err
}

// CreateTopic makes a topic, which may succeed one of those that have been deleted.
func (a *Attempt) CreateTopic(ctx context.Context, spec cluster.TopicSpec, deleted ...cluster.Topic) error {
	for backoff := (cluster.Backoff{}); ; {
		topic, err := a.cluster.Create(ctx, spec)
		if err != nil {
			return err
		}
		a.catalog.Topics[spec.Name] = topic
		if topic.ID == (cluster.TopicID{}) || !slices.Contains(deleted, topic) {
			return nil
		}
		// A broker that lags has answered.
		if err := backoff.Wait(ctx, a.cluster.Logger, fmt.Sprintf("create topic %q", spec.Name), errStillListed); err != nil {
			return err
		}
	}
}
