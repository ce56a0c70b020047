package runtime

import (
	"context"
	"fmt"

	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
)

// resetCheck keeps tasks from running on what the instance learnt before a reset. One can
// begin only while the instance is out of the group, so once in a membership epoch is
// enough. It is safe for concurrent use.
type resetCheck struct {
	cluster *cluster.Cluster
	catalog *provision.Catalog
	// lock guards checked, and is a channel so that a wait for it can be given up.
	lock chan struct{}
	// checked is the last epoch known to have begun after any reset.
	checked group.MembershipEpoch
}

func newResetCheck(c *cluster.Cluster, catalog *provision.Catalog) *resetCheck {
	return &resetCheck{cluster: c, catalog: catalog, lock: make(chan struct{}, 1)}
}

func (r *resetCheck) check(ctx context.Context, epoch group.MembershipEpoch) error {
	select {
	case r.lock <- struct{}{}:
		defer func() { <-r.lock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if r.checked == epoch {
		return nil
	}
	current, err := r.catalog.Current(ctx, r.cluster)
	if err != nil {
		return err
	}
	if !current {
		return fmt.Errorf("%w: it has been reset", errRestart)
	}
	r.checked = epoch
	return nil
}
