package operation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/kafka/txn"
)

// ErrRunning refuses an operation while the group has members.
var ErrRunning = errors.New("the application is running")

// DescribeStopped describes an application's group, and returns [ErrRunning] if it has members.
func DescribeStopped(ctx context.Context, c *cluster.Cluster, app string) (group.Description, error) {
	described, err := group.Describe(ctx, c, app)
	switch {
	case err != nil:
		return described, err
	case described.Foreign != "":
		return described, fmt.Errorf("%w: group %q has members under protocol %s: "+
			"stop every instance, and wait until its session times out", ErrRunning, app, described.Foreign)
	case len(described.Members) == 0:
		return described, nil
	}
	first := described.Members[0]
	return described, fmt.Errorf("%w: group %q has %d member(s), such as %q on %q: stop every instance; "+
		"one that was killed, or has an InstanceID, stays a member until its session times out",
		ErrRunning, app, len(described.Members), first.Name, first.Host)
}

// CheckStopped returns [ErrRunning] while the group has members, whatever its type.
func CheckStopped(ctx context.Context, c *cluster.Cluster, app string) error {
	_, err := DescribeStopped(ctx, c, app)
	return err
}

const pollInterval = 200 * time.Millisecond

// AwaitStop returns when the group is empty or the timeout has passed.
func AwaitStop(ctx context.Context, c *cluster.Cluster, app string, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for ctx.Err() == nil {
		if err := CheckStopped(ctx, c, app); !errors.Is(err, ErrRunning) {
			return
		}
		wake.Sleep(ctx, pollInterval)
	}
}

// abortTimeout is short, as a transaction that is not aborted times out.
const abortTimeout = 10 * time.Second

// AbortTransactions ends those that the instances of a stopped application left open.
func AbortTransactions(ctx context.Context, c *cluster.Cluster, app string) {
	if err := txn.Fence(ctx, c, app, abortTimeout, func(string) bool { return true }); err != nil {
		c.Logger.Warn("cannot abort the application's open transactions; waiting for them to time out", zap.Error(err))
	}
}
