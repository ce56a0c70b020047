package lease

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// LeaseExpired is the reason in the verdict on an operation whose command has stopped renewing its lease.
const LeaseExpired = "its lease ran out"

// Release ends an operation unless it has ended, and returns the verdict that counts in this log.
// A shadow cannot decide for itself: its verdict is a copy of the one in the old application's log.
func (l *Log) Release(ctx context.Context, order *meta.Order, reason string) (*meta.Verdict, error) {
	release := meta.Verdict{ID: order.ID, Purpose: order.Purpose, Outcome: meta.Released, Reason: reason}
	if order.To != l.app {
		return l.Decide(ctx, release)
	}
	old, err := Open(ctx, l.cluster, order.From)
	if err != nil {
		return nil, err
	}
	decided, err := old.Decide(ctx, release)
	if err != nil {
		return nil, err
	}
	return l.Adopt(ctx, decided)
}

// Adopt copies the verdict on a cut-over from the old application's log to the shadow's.
func (l *Log) Adopt(ctx context.Context, decided *meta.Verdict) (*meta.Verdict, error) {
	verdict := *decided
	if verdict.Outcome == meta.Fenced {
		verdict.Outcome = meta.Promoted
		verdict.At = time.Now().UnixMilli()
	}
	return l.Decide(ctx, verdict)
}

// Watch releases each operation whose lease runs out, until ctx ends. A lease counts from when
// this process reads the order, so no two clocks are compared. Someone must run the follower.
func Watch(ctx context.Context, c *cluster.Cluster, app string, follower *meta.Follower) {
	log := &Log{Follower: follower, cluster: c, app: app}
	changed := wake.New()
	follower.OnChange(func(*meta.Control) { changed.Raise() })
	var watched *meta.Order
	var expired <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
			if order := log.Control().Order; order != watched {
				watched = order
				expired = nil
				if order != nil {
					expired = time.After(order.Lease())
				}
			}
		case <-expired:
			if err := log.expire(ctx, watched); err != nil && ctx.Err() == nil {
				c.Logger.Error("cannot end an operation whose lease has run out, so tasks still obey its order", zap.Error(err))
			}
			expired = time.After(watched.Lease())
		}
	}
}

// expire first makes sure that no renewal is on its way, as after a pause of this process.
func (l *Log) expire(ctx context.Context, order *meta.Order) error {
	control, err := l.Sync(ctx)
	if err != nil || control.Order != order {
		return err
	}
	l.cluster.Logger.Warn("a command has not renewed the lease of its order, so the operation ends",
		zap.String("operation", string(order.Purpose)), zap.Duration("lease", order.Lease()))
	_, err = l.Release(ctx, order, LeaseExpired)
	return err
}
