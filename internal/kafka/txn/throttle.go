package txn

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/wake"
)

// throttle follows what brokers' quotas ask of one writer. A broker answers a request that passes a
// quota at once, and then reads nothing from that connection for a while (KIP-219). It is safe for concurrent use.
type throttle struct {
	logger *zap.Logger
	// report may be nil.
	report func(wait time.Duration)

	mu              sync.Mutex
	until, warnedAt time.Time
}

const (
	// longestThrottleWait bounds the wait before a commit. What is left of a longer throttle counts against its timeout.
	longestThrottleWait  = time.Minute
	throttleWarnInterval = 10 * time.Minute
)

// OnBrokerThrottle implements kgo.HookBrokerThrottle.
func (t *throttle) OnBrokerThrottle(broker kgo.BrokerMetadata, wait time.Duration, _ bool) {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	// Waits that overlap count once.
	added := min(wait, now.Add(wait).Sub(t.until))
	if added <= 0 {
		return
	}
	t.until = now.Add(wait)
	if t.report != nil {
		t.report(added)
	}
	if now.Sub(t.warnedAt) >= throttleWarnInterval {
		t.warnedAt = now
		t.logger.Warn("a broker is throttling commits, so they are made smaller: if lag grows, raise the quota of this client id or user",
			zap.Int32("broker", broker.NodeID), zap.Duration("wait", wait))
	}
}

func (t *throttle) end() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.until
}

// await returns when the throttle has ended. Called before a transaction begins, it keeps the wait out of that one's timeout.
func (t *throttle) await(ctx context.Context) error {
	wait := time.Until(t.end())
	if wait <= 0 {
		return nil
	}
	if !wake.Sleep(ctx, min(wait, longestThrottleWait)) {
		return ctx.Err()
	}
	return nil
}

// explain names the quota in the timeout of a write that was throttled after it began.
func (t *throttle) explain(err error, began time.Time) error {
	if !errors.Is(err, context.DeadlineExceeded) || !t.end().After(began) {
		return err
	}
	return fmt.Errorf("a broker throttled the commit until it timed out: %w: raise the quota of this client id or user, "+
		"or TransactionTimeout", err)
}
