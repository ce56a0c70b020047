package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
)

func TestUntilPassesOrGivesTheLastRealError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refused := errors.New("refused")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		tries := 0
		failTwiceThen := func(last func() error) error {
			tries = 0
			return Until(ctx, func() error {
				tries++
				if tries <= 2 {
					return refused
				}
				return last()
			})
		}
		if err := failTwiceThen(func() error { return nil }); err != nil || tries != 3 {
			t.Errorf("got %v after %d tries", err, tries)
		}
		err := failTwiceThen(func() error {
			cancel()
			return ctx.Err()
		})
		if !errors.Is(err, refused) || !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want both the refusal and the cancellation", err)
		}
	})
}
