package fleet

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/base/wake"
)

const (
	pollInterval = 20 * time.Millisecond
	// WaitLimit is how long anything that must happen may take.
	WaitLimit = 90 * time.Second
)

// WithWaitLimit returns a context that ends after [WaitLimit].
func WithWaitLimit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, WaitLimit, fmt.Errorf("gave up after %v", WaitLimit))
}

// Within reports whether a condition comes to hold in time.
func Within(ctx context.Context, limit time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(limit); !holds(); wake.Sleep(ctx, pollInterval) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// Insist waits for a condition that must come to hold.
func Insist(ctx context.Context, what string, holds func() bool) error {
	if Within(ctx, WaitLimit, holds) {
		return nil
	}
	return fmt.Errorf("waited %v in vain for %s", WaitLimit, what)
}
