package cluster

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// WithProgressTimeout bounds work of any length by its progress. The context ends when a whole
// spell of patience passes with no call of moved, which is cheap.
func WithProgressTimeout(ctx context.Context, patience time.Duration) (_ context.Context, moved func(), stop context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	var alive atomic.Bool
	go func() {
		spell := time.NewTicker(patience)
		defer spell.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-spell.C:
				if !alive.Swap(false) {
					cancel(fmt.Errorf("the brokers have not answered for %v", patience))
				}
			}
		}
	}()
	return ctx, func() { alive.Store(true) }, func() { cancel(nil) }
}
