package chaos

import (
	"context"
	"fmt"
	"time"
)

const (
	pollInterval = 20 * time.Millisecond
	// waitLimit is how long anything that must happen may take.
	waitLimit = 90 * time.Second
	// concludeLimit also allows for the batch computation, parts of which are quadratic in the input.
	concludeLimit = 3 * waitLimit
)

func withWaitLimit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, waitLimit, fmt.Errorf("gave up after %v", waitLimit))
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// within reports whether a condition comes to hold in time.
func within(ctx context.Context, limit time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(limit); !holds(); sleep(ctx, pollInterval) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// insist waits for a condition that must come to hold.
func insist(ctx context.Context, what string, holds func() bool) error {
	if within(ctx, waitLimit, holds) {
		return nil
	}
	return fmt.Errorf("waited %v in vain for %s", waitLimit, what)
}
