// Package relay moves the rows of outbox tables into their topics, exactly once. Only the runtime, and what reports on it, call it.
//
// Every instance runs a relay for each outbox, and the one that holds the database's lease does the work. A batch takes three steps:
//
//  1. The database records a claim: the rows' ids, under a new position.
//  2. One Kafka transaction writes the rows to the topic, and the position to a topic of its own.
//  3. The database deletes those rows, and keeps the position.
//
// No id or transaction number serves as a cursor. Whatever is in the table and is not claimed has yet to be sent,
// so a row that commits late is simply part of a later batch.
//
// After any failure a new session begins. It acquires the lease, takes the transactional id over, and only then reads
// Kafka's position, which says whether the claim was committed. A zombie claims after it has taken the transactional id and
// before it loses the lease, or not at all. So its successor's takeover settles its transaction before the position is read.
// The lease's length decides only how soon that happens.
package relay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/outbox"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
)

const (
	// standbyInterval is how often a relay asks for a lease that another has.
	standbyInterval = 250 * time.Millisecond
	// pauseAfterFailure is longer, so that an instance with a better connection gets the lease.
	pauseAfterFailure = 2 * standbyInterval
	// longestPoll bounds the wait between two reads of an outbox that has been emptied.
	longestPoll = 100 * time.Millisecond
	// statementTimeout bounds one call of the database.
	statementTimeout = 30 * time.Second
	warnEvery        = 30 * time.Second
)

// Config is what the relays of one instance have to work with.
type Config struct {
	Cluster *cluster.Cluster
	Fetcher *fetch.Fetcher
	// Template is a compacted topic of one partition, with the application's settings for its own topics.
	Template cluster.TopicSpec
	// Process names the holder of a lease.
	Process string

	LeaseLength, TransactionTimeout, CommitInterval time.Duration
	// StopGrace is how long a batch in progress may take once the relay is to stop. An open transaction would hold readers up.
	StopGrace time.Duration
	// Suspended reports whether the instance must leave the work to others for now.
	Suspended func() bool
}

// PositionSpec describes the topic that holds an outbox's position.
func PositionSpec(template cluster.TopicSpec, source *outbox.Source) cluster.TopicSpec {
	spec := template
	spec.Name = outbox.PositionTopic(source.Topic)
	// Each batch adds a record, and only whole segments are compacted.
	spec.Configs = map[string]string{"segment.bytes": "16777216"}
	maps.Copy(spec.Configs, template.Configs)
	return spec
}

// relay is one outbox in one instance.
type relay struct {
	Config
	source *outbox.Source
	status *tracker
	logger *zap.Logger
	size   batchSize
	// warnAt is when a failure is next logged.
	warnAt time.Time
}

// errNewSession ends a session that has not failed, so that the next follows at once.
var errNewSession = errors.New("the relay needs a new producer")

// run returns nil when ctx ends, and an error only if no retry can cure it.
func (r *relay) run(ctx context.Context) error {
	for {
		err := r.serve(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil || errors.Is(err, errNewSession):
			continue
		case fatal.Is(err):
			return r.place(err)
		case cluster.PermanentErrorHint(err) != "":
			return r.place(cluster.Permanent("write to Kafka", err))
		}
		r.noteFailure(err)
		wake.Sleep(ctx, pauseAfterFailure)
	}
}

func (r *relay) place(err error) error { return placeError(r.source, err) }

func placeError(source *outbox.Source, err error) error {
	return fmt.Errorf("outbox %s of topic %q: %w", source.Table, source.Topic, err)
}

func (r *relay) noteFailure(err error) {
	if errors.Is(err, outbox.ErrLeaseLost) {
		r.logger.Info("no longer relaying the outbox", zap.Error(err))
		return
	}
	r.status.update(func(s *Status) {
		s.Retries++
		s.Err = err
	})
	if now := time.Now(); now.After(r.warnAt) {
		r.warnAt = now.Add(warnEvery)
		r.logger.Warn("cannot relay the outbox, and will try again; its rows wait in the table", zap.Error(err))
	}
}

// serve checks the table, waits for the lease, and runs one session.
func (r *relay) serve(ctx context.Context) error {
	table, err := ask(ctx, r.source.Open)
	if err != nil {
		return err
	}
	lease, err := r.awaitLease(ctx, table)
	if err != nil {
		return err
	}
	r.logger.Info("relaying the outbox", zap.Int64("batch", lease.Progress().Cleared.Batch))
	r.status.update(func(s *Status) { s.Relaying = true })
	defer r.status.update(func(s *Status) { s.Relaying = false })

	working, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() {
		wake.Sleep(working, r.StopGrace)
		cancel(nil)
	})()
	renewing := make(chan struct{})
	go func() {
		defer close(renewing)
		cancel(r.keepRenewing(working, lease))
	}()
	s := &session{relay: r, table: table, lease: lease}
	err = s.run(working, ctx.Done())
	if err != nil && !fatal.Is(err) && working.Err() != nil {
		err = context.Cause(working)
	}
	cancel(nil)
	<-renewing
	if !errors.Is(err, errNewSession) {
		r.release(ctx, lease)
	}
	return err
}

func (r *relay) awaitLease(ctx context.Context, table outbox.Table) (outbox.Lease, error) {
	for {
		if !r.Suspended() {
			lease, err := ask(ctx, func(ctx context.Context) (outbox.Lease, error) { return table.Acquire(ctx, r.Process, r.LeaseLength) })
			if lease != nil || err != nil {
				return lease, err
			}
		}
		r.status.update(func(s *Status) { s.Err = nil })
		if !wake.Sleep(ctx, standbyInterval) {
			return nil, context.Cause(ctx)
		}
	}
}

// keepRenewing returns when ctx ends or a renewal fails.
func (r *relay) keepRenewing(ctx context.Context, lease outbox.Lease) error {
	for wake.Sleep(ctx, r.LeaseLength/3) {
		if err := tell(ctx, lease.Renew); err != nil {
			return err
		}
	}
	return nil
}

func (r *relay) release(ctx context.Context, lease outbox.Lease) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.StopGrace)
	defer cancel()
	if err := lease.Release(ctx); err != nil {
		r.logger.Debug("cannot release the outbox's lease, which will run out instead", zap.Error(err))
	}
}

// ask bounds a call of the database that has a result.
func ask[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	return call(ctx)
}

// tell bounds one that has none.
func tell(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	return call(ctx)
}
