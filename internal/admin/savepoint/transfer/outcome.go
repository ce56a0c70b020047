package transfer

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// noteOutcome writes how a live savepoint ended to the meta topic, from which every instance reports it.
func noteOutcome(ctx context.Context, c *cluster.Cluster, request Live, saved *savepoint.Savepoint, failure error) {
	err := within(ctx, requestTimeout, func(ctx context.Context) error {
		name := topology.MetaTopic(request.App)
		found, err := c.Topics(ctx, []string{name})
		if err != nil || found[name].Partitions == 0 {
			return err
		}
		if failure != nil {
			return meta.NoteSavepointFailure(ctx, c, found[name], time.Now(), failure.Error())
		}
		return meta.NoteSavepoint(ctx, c, found[name], meta.SavedState{
			At: saved.Created.UnixMilli(), Location: saved.Location.String(), Bytes: saved.Bytes(), HeldMillis: saved.HeldMillis,
		})
	})
	if err != nil {
		c.Logger.Warn("cannot note the outcome of a savepoint, so status and metrics will lack it", zap.Error(err))
	}
}
