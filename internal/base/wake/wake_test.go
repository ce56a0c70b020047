package wake

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestSleepEndsWithItsTimeOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		began := time.Now()
		if lasted := Sleep(ctx, time.Minute); !lasted || time.Since(began) != time.Minute {
			t.Errorf("the first sleep returned %v after %v, want true after a minute", lasted, time.Since(began))
		}
		if lasted := Sleep(ctx, time.Minute); lasted || time.Since(began) != 90*time.Second {
			t.Errorf("the second sleep returned %v at %v, want false at the context's end", lasted, time.Since(began))
		}
		// Both of the channels are ready, and a select picks either.
		for range 100 {
			if Sleep(ctx, 0) {
				t.Fatal("a context that had ended is said to have lasted")
			}
		}
	})
}
