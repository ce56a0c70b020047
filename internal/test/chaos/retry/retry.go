// Package retry repeats a request through the faults of a run. It imports nothing of the library's, so that package audit may use it.
//
// Only the fault harnesses call it.
package retry

import (
	"context"
	"fmt"
	"time"
)

const interval = 200 * time.Millisecond

// Until repeats try until it passes. If ctx ends first, it returns the last real error.
func Until(ctx context.Context, try func() error) error {
	for last := error(nil); ; {
		err := try()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), last)
		}
	}
}
