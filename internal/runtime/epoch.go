package runtime

import (
	"context"
	"fmt"

	"github.com/millrace/millrace/internal/kafka/group"
)

// checkNotReset keeps tasks from running on what the instance learnt before a
// reset. One can begin only while the instance is out of the group, so once in an
// era is enough.
func (in *instance) checkNotReset(ctx context.Context, era group.MembershipEpoch) error {
	select {
	case in.checkingEra <- struct{}{}:
		defer func() { <-in.checkingEra }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if in.checkedEra == era {
		return nil
	}
	current, err := in.catalog.Current(ctx, in.cluster)
	if err != nil {
		return err
	}
	if !current {
		return fmt.Errorf("%w: it has been reset", errRestart)
	}
	in.checkedEra = era
	return nil
}
