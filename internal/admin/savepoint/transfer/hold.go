package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/control/lease"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
)

const (
	// usualDrain is how long the input is held for repartition topics to empty, unless the caller asks for a drain.
	usualDrain = 300 * time.Millisecond
	// A caller who asks for a drain gets one that ends when the offsets have stood still for this long. Calls under way,
	// and results that a watermark is about to release, show in no topic.
	restWhenEmpty, restWhenWaiting = 250 * time.Millisecond, time.Second
	// firstHalt is how long a first try keeps the tasks from committing. Each of the next doubles it, up to longestHalt.
	firstHalt, longestHalt = 500 * time.Millisecond, 4 * time.Second
	// holdLease is how long the instances stay held after the command's death.
	holdLease = 2 * time.Second
	// pollInterval paces the looks at a group that is held.
	pollInterval = 5 * time.Millisecond
)

// cutter brings an application to rest for long enough to [prove] a cut. It has the tasks take no more input, lets
// them work off the repartition topics, and then has them halt. That makes a cut likely, and the proof makes it sure.
type cutter struct {
	cluster  *cluster.Cluster
	app      string
	follower *follower
	drain    time.Duration

	// inputs lists what the group's tasks read. It is empty if the group is.
	inputs []record.TopicPartition
	// awaited leaves out those that feed sinks, since no hold may wait for a database.
	awaited []record.TopicPartition
	// merged has the topics whose tasks also read another.
	merged map[string]bool
}

// describe looks at the group's members.
func (k *cutter) describe(ctx context.Context) error {
	described, err := group.Describe(ctx, k.cluster, k.app)
	switch {
	case err != nil:
		return err
	case described.Foreign != "":
		return fmt.Errorf("group %q has members under protocol %s, which are not Millrace: stop them", k.app, described.Foreign)
	}
	if err := lease.CheckMembers(k.app, described); err != nil {
		return err
	}
	if described.Unsettled() {
		return passing{fmt.Errorf("group %q is rebalancing, or has members that are not Millrace", k.app)}
	}
	read := map[string]int32{}
	k.merged = map[string]bool{}
	for _, member := range described.Members {
		for _, sub := range member.Profile.Subtopologies {
			for topic, partitions := range sub.Inputs {
				read[topic] = max(read[topic], partitions)
				if len(sub.Inputs) > 1 {
					k.merged[topic] = true
				}
			}
		}
	}
	k.inputs = nil
	for topic, partitions := range read {
		k.inputs = append(k.inputs, cluster.Partitions(cluster.Topic{Name: topic, Partitions: partitions})...)
	}
	return nil
}

// take returns a cut that the follower has reached. Try counts from 1.
func (k *cutter) take(ctx context.Context, surveyed *snapshot, try int) (*cut, error) {
	forSinks := map[string]bool{}
	for name, topic := range surveyed.repartitions {
		forSinks[topic.Name] = surveyed.feedsSink(name)
	}
	k.awaited = slices.DeleteFunc(slices.Clone(k.inputs), func(tp record.TopicPartition) bool { return forSinks[tp.Topic] })
	var log *lease.Log
	err := within(ctx, requestTimeout, func(ctx context.Context) (err error) {
		log, err = lease.Open(ctx, k.cluster, k.app)
		return err
	})
	if err != nil {
		return nil, err
	}
	// Or a schedule would go on saving an application that has been replaced, and delete the savepoints of its life.
	if err := log.Control().CheckNotFenced(); err != nil {
		return nil, err
	}
	if len(k.inputs) == 0 {
		return k.takeStopped(ctx, surveyed)
	}
	drain, halt := cmp.Or(k.drain, usualDrain), min(firstHalt<<min(try-1, 8), longestHalt)
	var found *cut
	// The lease is renewed only while this context lasts.
	err = within(ctx, requestTimeout+drain+halt, func(ctx context.Context) error {
		began := time.Now()
		op, err := lease.Begin(ctx, log, meta.Order{Purpose: meta.ForSavepoint, Step: meta.Hold, LeaseMillis: holdLease.Milliseconds()})
		if _, busy := errors.AsType[*lease.BusyError](err); busy {
			return passing{err}
		} else if err != nil {
			return err
		}
		found, err = k.whileHeld(ctx, op, surveyed, began.Add(drain), halt)
		k.release(ctx, op, err)
		if err == nil {
			found.held = time.Since(began)
		}
		return err
	})
	return found, err
}

func (k *cutter) takeStopped(ctx context.Context, surveyed *snapshot) (found *cut, err error) {
	err = within(ctx, requestTimeout, func(ctx context.Context) error {
		found, err = prove(ctx, k.cluster, surveyed, k.follower, nil)
		return err
	})
	if _, started := errors.AsType[moving](err); started {
		return nil, passing{err}
	}
	return found, err
}

func (k *cutter) whileHeld(
	ctx context.Context, op *lease.Operation, surveyed *snapshot, drainBy time.Time, halt time.Duration,
) (found *cut, err error) {
	err = within(ctx, time.Until(drainBy)+halt, func(ctx context.Context) error { return k.awaitDrain(ctx, op.Order(), drainBy) })
	// A drain that takes too long leaves records waiting, which a savepoint can hold.
	if _, undrained := errors.AsType[moving](err); undrained && k.drain > 0 {
		return nil, passing{fmt.Errorf("the application did not drain in %v (%w): allow a longer drain, or ask for none", k.drain, err)}
	} else if err != nil && !undrained {
		return nil, err
	}
	answerBy := time.Now().Add(halt / 2)
	err = within(ctx, halt, func(ctx context.Context) error {
		if err := op.Next(ctx, meta.Halt, nil, nil); err != nil {
			return err
		}
		found, err = k.awaitCut(ctx, op.Order(), surveyed, answerBy)
		return err
	})
	return found, err
}

// awaitDrain returns when every task holds its input, and has done what it can without more. It keeps the follower close
// behind. At the deadline it says what is still [moving], but ends no request, as that would cost the hold a new connection.
func (k *cutter) awaitDrain(ctx context.Context, order meta.Order, deadline time.Time) error {
	reading, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var last provision.Offsets
	var movedAt time.Time
	for {
		// With the offsets read first, whatever a task had sent by its commit lies before the ends.
		committed, err := k.cluster.Committed(ctx, k.app, k.awaited, false)
		if err != nil {
			return err
		}
		listedAfter := time.Now()
		ends, err := k.cluster.Offsets(ctx, cluster.End, k.follower.partitions())
		if err != nil {
			return err
		}
		err = k.follower.readTo(reading, ends, listedAfter, requestTimeout)
		if _, late := errors.AsType[unread](err); late {
			return moving{err}
		} else if err != nil {
			return err
		}
		if !maps.Equal(committed, last) {
			last, movedAt = committed, listedAfter
		}
		obstacle := k.checkDrained(committed, order, listedAfter.Sub(movedAt))
		if obstacle == nil {
			return nil
		}
		if !wake.Sleep(reading, pollInterval) {
			return moving{obstacle}
		}
	}
}

// checkDrained judges offsets that have stood still for some time. A record may wait for a later one on another
// input, which the hold keeps back, so a merged topic that is not empty counts as drained once nothing moves any more.
// Any other must be empty: if its task stands still, that is because it is slow, frozen or cut off.
func (k *cutter) checkDrained(committed provision.Offsets, order meta.Order, still time.Duration) error {
	rest := min(k.drain/2, restWhenEmpty)
	for tp, offset := range committed {
		if !acknowledges(offset, order) {
			return fmt.Errorf("the task of %s has not answered", tp)
		}
		if log := k.follower.logs[tp]; log == nil || log.last <= offset.At {
			continue
		}
		if !k.merged[tp.Topic] {
			return fmt.Errorf("records still wait in %s", tp)
		}
		rest = min(cmp.Or(k.drain/2, usualDrain), restWhenWaiting)
	}
	if still < rest {
		return errors.New("its tasks are still at work")
	}
	return nil
}

func acknowledges(offset cluster.Committed, order meta.Order) bool {
	return orders.ReadAck(offset.Metadata).Order == order.ForTasks().Token()
}

// awaitCut tries the proof, once the tasks have halted, until it passes.
func (k *cutter) awaitCut(ctx context.Context, order meta.Order, surveyed *snapshot, answerBy time.Time) (*cut, error) {
	var obstacle error
	for {
		found, err := k.tryCut(ctx, order, surveyed, time.Now().After(answerBy))
		if _, notYet := errors.AsType[moving](err); notYet {
			obstacle = err
		} else if err == nil || ctx.Err() == nil {
			return found, err
		}
		if !wake.Sleep(ctx, pollInterval) {
			return nil, passing{fmt.Errorf("the application did not come to rest in time: %w", cmp.Or(obstacle, err))}
		}
	}
}

func (k *cutter) tryCut(ctx context.Context, order meta.Order, surveyed *snapshot, oneIsEnough bool) (*cut, error) {
	// This look is cheap, where stable offsets would wait for the commits that are under way.
	committed, err := k.cluster.Committed(ctx, k.app, k.inputs, false)
	if err == nil {
		err = k.checkAnswers(committed, order, oneIsEnough)
	}
	if err != nil {
		return nil, err
	}
	found, err := prove(ctx, k.cluster, surveyed, k.follower, k.inputs)
	if err != nil {
		return nil, err
	}
	return found, cmp.Or(k.checkAnswers(found.committed, order, oneIsEnough), found.checkCommitted(k.cluster.ID, k.follower))
}

// checkAnswers wants every task to have acknowledged the halt, which rules out half of an at-least-once commit. But a task
// that is being restored must not prevent a savepoint, and one answer shows that the offsets are no older than the halt.
func (k *cutter) checkAnswers(committed provision.Offsets, order meta.Order, oneIsEnough bool) error {
	answered := func(tp record.TopicPartition) bool { return acknowledges(committed[tp], order) }
	if oneIsEnough && slices.ContainsFunc(k.inputs, answered) {
		return nil
	}
	for _, tp := range k.awaited {
		if !answered(tp) {
			return moving{fmt.Errorf("the task of %s has not halted: see whether it runs, with the status command", tp)}
		}
	}
	return nil
}

// release lets the application go on, even if the command is being stopped. If it fails, the lease runs out.
func (k *cutter) release(ctx context.Context, op *lease.Operation, failure error) {
	defer op.Close()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), holdLease)
	defer cancel()
	reason := ""
	if failure != nil {
		reason = "no cut was found"
	}
	if _, err := op.Release(ctx, reason); err != nil {
		k.cluster.Logger.Warn("cannot release the application, which goes on when the lease has run out", zap.Error(err))
	}
}
