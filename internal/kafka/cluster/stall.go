package cluster

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// WithProgressTimeout bounds work of any length by its progress. The context ends when a
// whole stallTimeout passes with no call of moved, which is cheap and safe from any goroutine.
func WithProgressTimeout(ctx context.Context, stallTimeout time.Duration) (_ context.Context, moved func(), stop context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	var alive atomic.Bool
	go func() {
		ticker := time.NewTicker(stallTimeout)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				if !alive.Swap(false) {
					cancel(fmt.Errorf("the brokers have not answered for %v", stallTimeout))
				}
			}
		}
	}()
	return ctx, func() { alive.Store(true) }, func() { cancel(nil) }
}
