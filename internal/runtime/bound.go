package runtime

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
)

// Until says where a bounded run stops. A partition for which it has neither an offset nor a record stops at its end.
type Until struct {
	// Time, unless it is zero, stops each partition before its first record of that time or later.
	Time    time.Time
	Offsets orders.Bound
}

func (u *Until) String() string {
	if !u.Time.IsZero() {
		return u.Time.UTC().Format(time.RFC3339Nano)
	}
	var offsets []string
	for tp, offset := range u.Offsets {
		offsets = append(offsets, fmt.Sprintf("%s:%d=%d", tp.Topic, tp.Partition, offset))
	}
	if len(offsets) == 0 {
		return "end"
	}
	slices.Sort(offsets)
	return strings.Join(offsets, ",")
}

// BoundStatus is how far a bounded run has come, in all instances together. It never changes.
type BoundStatus struct {
	Until string
	// Bound is nil until the instance has found it.
	Bound orders.Bound
	orders.Report
}

// boundedRun is what a process keeps of its bounded run from one instance to the next.
type boundedRun struct {
	// status is nil until the bound has been found. Any goroutine may read it.
	status atomic.Pointer[BoundStatus]
	// found holds the offsets at which the process found that it must stop. Only the goroutine that called Run uses it.
	found map[cluster.TopicID][]int64
}

// statusOf returns nil for a run with no bound.
func (b *boundedRun) statusOf(until *Until) *BoundStatus {
	if status := b.status.Load(); status != nil || until == nil {
		return status
	}
	return &BoundStatus{Until: until.String(), Report: orders.Report{WaitsFor: "the instance has yet to find its bound"}}
}

func (b *boundedRun) drained() bool {
	status := b.status.Load()
	return status != nil && status.Drained
}

// checkFinished keeps a bounded run that ctx has ended early from looking complete.
func (b *boundedRun) checkFinished(ctx context.Context, until *Until) error {
	status := b.statusOf(until)
	if status == nil || status.Drained {
		return nil
	}
	return fmt.Errorf("the run was stopped before its bound, while %s: %w; nothing is lost, so run it again to go on",
		status.WaitsFor, context.Cause(ctx))
}

// resolve returns the bound of each of the users' input topics. What an earlier instance has found stands, or the end would recede.
func (b *boundedRun) resolve(
	ctx context.Context, c *cluster.Cluster, catalog *provision.Catalog, until *Until,
) (map[string][]int64, error) {
	inputs := slices.DeleteFunc(catalog.AllInputs(), func(tp record.TopicPartition) bool { return catalog.Layout.IsInternal(tp.Topic) })
	for tp := range until.Offsets {
		if !slices.Contains(inputs, tp) {
			return nil, fmt.Errorf("the run is to stop at an offset of %s, which is no input, or only that of a global table: "+
				"correct the topic or the partition", tp)
		}
	}
	offsets, err := findOffsets(ctx, c, until.Time, inputs)
	if err != nil {
		return nil, fmt.Errorf("find where the run stops: %w", err)
	}
	// What the run itself writes to a topic that it reads must be drained too.
	feedback := catalog.Layout.FeedbackTopics()
	for _, tp := range inputs {
		if slices.Contains(feedback, tp.Topic) {
			offsets[tp] = orders.NoBound
		}
	}
	maps.Copy(offsets, until.Offsets)
	bound := map[string][]int64{}
	found := map[cluster.TopicID][]int64{}
	for _, tp := range inputs {
		id := catalog.Topics[tp.Topic].ID
		if earlier := b.found[id]; int(tp.Partition) < len(earlier) {
			offsets[tp] = earlier[tp.Partition]
		}
		bound[tp.Topic] = append(bound[tp.Topic], offsets[tp])
		if id != (cluster.TopicID{}) { // Brokers before Kafka 2.8 give none.
			found[id] = bound[tp.Topic]
		}
	}
	b.found = found
	return bound, nil
}

// findOffsets returns each partition's first offset at or after a time, or else its end. That is the high watermark:
// a transaction that has just been committed may not yet have its marker, and an open one hides the records behind it.
func findOffsets(ctx context.Context, c *cluster.Cluster, at time.Time, inputs []record.TopicPartition) (orders.Bound, error) {
	ends, err := c.Offsets(ctx, cluster.End, inputs)
	if err != nil || at.IsZero() {
		return ends, err
	}
	firsts, err := c.Offsets(ctx, at.UnixMilli(), inputs)
	for tp, first := range firsts {
		if first >= 0 {
			ends[tp] = first
		}
	}
	return ends, err
}

// longestIdleWait is the longest InputIdleAfter that a bounded run waits out.
const longestIdleWait = 5 * time.Second

// boundKeeper holds one instance to the bound that the group's members have in common, and ends it there.
// Once the instance has joined, only its poller uses it.
//
// Instances that start at different moments find different ends. Each tells the group its own, and all go by
// the latest of those that the current members have. So they agree, and nothing needs to be stored.
type boundKeeper struct {
	config *Config
	run    *boundedRun
	board  *orders.Board
	own    *group.BoundedRun
	// finish ends the instance without an error.
	finish func()

	order *orders.Order
	// strangerSince is when the group was first seen to have a member with another bound, or none.
	strangerSince time.Time
}

// resolveBound finds where a bounded run stops, before any task has started.
func (in *instance) resolveBound(r *resources) error {
	config := in.config
	if config.Until == nil {
		return nil
	}
	if err := in.flushOutboxes(r); err != nil {
		return err
	}
	offsets, err := in.process.bounded.resolve(in.life.alive, r.cluster, r.catalog, config.Until)
	if err != nil {
		return err
	}
	in.bound = &boundKeeper{
		config: config, run: &in.process.bounded, board: r.orders, finish: func() { in.life.end(nil) },
		own: &group.BoundedRun{ID: rand.Text(), Until: config.Until.String(), Close: config.CloseAtStop, Offsets: offsets},
	}
	in.bound.adopt([]*group.BoundedRun{in.bound.own})
	unjoined := orders.Report{WaitsFor: "the instance has yet to join the group"}
	in.process.bounded.status.Store(&BoundStatus{Until: config.Until.String(), Bound: in.bound.order.Bound, Report: unjoined})
	return nil
}

// profile returns what the instance tells the group. The keeper may be nil.
func (k *boundKeeper) profile() *group.BoundedRun {
	if k == nil {
		return nil
	}
	return k.own
}

// adopt posts the order that follows from the bounds of some members.
func (k *boundKeeper) adopt(runs []*group.BoundedRun) {
	order := &orders.Order{Mode: orders.Drain, Bound: orders.Bound{}, Close: k.own.Close}
	order.AwaitIdle = !order.Close && k.config.Waits.IdleAfter <= longestIdleWait
	var ids []string
	for _, run := range runs {
		ids = append(ids, run.ID)
		for topic, offsets := range run.Offsets {
			for partition, offset := range offsets {
				tp := record.TopicPartition{Topic: topic, Partition: int32(partition)}
				order.Bound[tp] = max(order.Bound[tp], offset)
			}
		}
	}
	slices.Sort(ids)
	order.ID = strings.Join(slices.Compact(ids), " ")
	if k.order == nil || k.order.ID != order.ID {
		k.order = order
		k.board.SetOwn(order)
	}
}

// agree takes in the group's members. It fails once one that will not stop with the others has outlasted a dead one's session.
func (k *boundKeeper) agree(members []group.Described) error {
	runs := []*group.BoundedRun{k.own}
	stranger := ""
	for _, m := range members {
		if run := m.Profile.BoundedRun; run != nil && run.Until == k.own.Until && run.Close == k.own.Close {
			runs = append(runs, run)
		} else {
			stranger = m.Name
		}
	}
	k.adopt(runs)
	switch {
	case stranger == "":
		k.strangerSince = time.Time{}
	case k.strangerSince.IsZero():
		k.strangerSince = time.Now()
		k.config.Logger.Warn("another member of the group has another bound, or none; this run fails unless it leaves",
			zap.String("member", stranger))
	case time.Since(k.strangerSince) > 2*k.config.SessionTimeout:
		return fmt.Errorf("this instance is to stop at %s, and member %q of group %q has another bound, or none: "+
			"stop that instance, or give all of them the same options", k.own.Until, stranger, k.config.ID)
	}
	return nil
}

// hasStranger reports whether the group must be looked at again, even with no rebalance. The keeper may be nil.
func (k *boundKeeper) hasStranger() bool { return k != nil && !k.strangerSince.IsZero() }

// observe takes a poll's report on the order in force, which may be a command's.
func (k *boundKeeper) observe(order *orders.Order, report orders.Report) {
	// Once it is drained, other instances leave, and the group changes.
	if order.ID != k.order.ID || k.run.drained() {
		return
	}
	k.run.status.Store(&BoundStatus{Until: k.own.Until, Bound: order.Bound, Report: report})
	if report.Drained {
		k.config.Logger.Info("the run has reached its bound, and is drained")
		k.finish()
	}
}
