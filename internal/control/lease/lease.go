// Package lease writes the orders and verdicts by which a command steers a running application.
//
// A command calls [Begin], gives its orders through the [Operation], and ends with a verdict. One
// operation at a time has an application. Each order has a lease, and the instances run [Watch],
// so a command that dies never leaves them stopped. Package meta has the records.
//
// The runtime and the admin tools call the package.
package lease

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// Log is one application's meta topic, as a command sees it. It is safe for concurrent use.
type Log struct {
	*meta.Follower
	cluster *cluster.Cluster
	app     string
}

// Open reads an application's meta topic. The reading stays as it is until Sync or Run is called.
func Open(ctx context.Context, c *cluster.Cluster, app string) (*Log, error) {
	name := topology.MetaTopic(app)
	topics, err := c.Topics(ctx, []string{name})
	if err != nil {
		return nil, err
	}
	if topics[name].Partitions == 0 {
		return nil, &NoApplicationError{App: app}
	}
	control, err := meta.ReadControl(ctx, c, topics[name])
	if err != nil {
		return nil, err
	}
	return &Log{Follower: meta.NewFollower(c, topics[name], control), cluster: c, app: app}, nil
}

// NoApplicationError says that an application has no meta topic.
type NoApplicationError struct{ App string }

func (e *NoApplicationError) Error() string {
	return fmt.Sprintf("application %q has no topic %q, so it has never run on this cluster: check the id and the brokers",
		e.App, topology.MetaTopic(e.App))
}

// Decide writes a verdict, and returns the one that counts, which may be an earlier one.
func (l *Log) Decide(ctx context.Context, verdict meta.Verdict) (*meta.Verdict, error) {
	first, err := l.firstVerdict(ctx, verdict)
	if err == nil && first.Outcome == meta.Fenced {
		err = meta.BarFirstRelease(ctx, l.cluster, topology.MetaTopic(l.app))
	}
	return first, err
}

func (l *Log) firstVerdict(ctx context.Context, verdict meta.Verdict) (*meta.Verdict, error) {
	if earlier := l.Control().VerdictOn(verdict.ID); earlier != nil {
		return earlier, nil
	}
	if err := meta.Append(ctx, l.cluster, topology.MetaTopic(l.app), meta.VerdictPrefix+verdict.ID, verdict); err != nil {
		return nil, err
	}
	control, err := l.Sync(ctx)
	if err != nil {
		return nil, err
	}
	if first := control.VerdictOn(verdict.ID); first != nil {
		return first, nil
	}
	return nil, fmt.Errorf("topic %q lacks the verdict that was just written to it: run the command again", topology.MetaTopic(l.app))
}

// BusyError says that another operation has the application.
type BusyError struct {
	App     string
	Purpose meta.Purpose
}

func (e *BusyError) Error() string {
	return fmt.Sprintf("application %q is in the middle of another command's %s: try again when that has ended", e.App, e.Purpose)
}

// Operation is a command's hold on an application. It renews the lease in the background until [Operation.Close].
type Operation struct {
	log          *Log
	stopRenewing func()

	mu    sync.Mutex
	order meta.Order
}

// Begin gives an operation's first order. It sets the order's Number and Round, and its ID if that is empty.
// It fails with a [BusyError] if another operation is under way, or comes first.
func Begin(ctx context.Context, log *Log, first meta.Order) (*Operation, error) {
	control, err := log.Sync(ctx)
	if err != nil {
		return nil, err
	}
	if err := log.checkFree(control, ""); err != nil {
		return nil, err
	}
	if first.ID == "" {
		first.ID = rand.Text()
	}
	first.Number = control.NextNumber()
	first.Round = 1
	if err := log.give(ctx, first); err != nil {
		return nil, err
	}
	control, err = log.Sync(ctx)
	if err != nil {
		return nil, err
	}
	if err := log.checkFree(control, first.ID); err != nil {
		return nil, err
	}
	if control.Order == nil {
		return nil, &BusyError{App: log.app, Purpose: "operation"} // Another came first, and has already ended.
	}
	o := &Operation{log: log, order: first}
	background, cancel := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() { log.deleteKeys(background, control.SpentKeys()) })
	renewer.Go(func() { o.renew(background, first.Lease()/renewalsPerLease) })
	o.stopRenewing = func() {
		cancel()
		renewer.Wait()
	}
	return o, nil
}

// checkFree fails if the application is fenced, or if the order in force is not that of the given operation.
func (l *Log) checkFree(control *meta.Control, id string) error {
	if order := control.Order; order != nil && order.ID != id {
		return &BusyError{App: l.app, Purpose: order.Purpose}
	}
	return control.CheckNotFenced()
}

func (l *Log) give(ctx context.Context, order meta.Order) error {
	return meta.Append(ctx, l.cluster, topology.MetaTopic(l.app), meta.OrderPrefix+order.ID, order)
}

// deleteKeys keeps the topic from growing with each operation. What it fails to delete, the next one does.
func (l *Log) deleteKeys(ctx context.Context, keys []string) {
	if len(keys) == 0 {
		return
	}
	tombstones := map[string]any{}
	for _, key := range keys {
		tombstones[key] = nil
	}
	if err := meta.Write(ctx, l.cluster, topology.MetaTopic(l.app), tombstones); err != nil && ctx.Err() == nil {
		l.cluster.Logger.Warn("cannot delete the orders of earlier operations", zap.Error(err))
	}
}

// renewalsPerLease lets two renewals in a row be lost.
const renewalsPerLease = 4

func (o *Operation) renew(ctx context.Context, interval time.Duration) {
	ticker := time.NewTicker(max(interval, time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := o.log.give(ctx, o.Order()); err != nil && ctx.Err() == nil {
			o.log.cluster.Logger.Warn("cannot renew the lease of an order", zap.Error(err))
		}
	}
}

// Order returns the latest order.
func (o *Operation) Order() meta.Order {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.order
}

// Next gives the next round's order, which has no effect if the operation has ended.
func (o *Operation) Next(ctx context.Context, step meta.Step, bound meta.Cut, clocks orders.Clocks) error {
	o.mu.Lock()
	o.order.Round++
	o.order.Step = step
	o.order.Bound = bound
	o.order.Clocks = clocks
	o.mu.Unlock()
	return o.log.give(ctx, o.Order())
}

// Release lets the application go on, and returns the verdict that counts. The reason is empty if the
// operation has reached its end. So a verdict with no reason shows that the orders held until this call.
func (o *Operation) Release(ctx context.Context, reason string) (*meta.Verdict, error) {
	order := o.Order()
	return o.log.Release(ctx, &order, reason)
}

// Close stops renewing the lease. It writes no verdict.
func (o *Operation) Close() { o.stopRenewing() }
