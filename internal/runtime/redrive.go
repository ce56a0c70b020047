package runtime

import (
	"context"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/control/redrive"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/topology"
)

// redrives is an instance's [worker.Redrives]. It is safe for concurrent use.
type redrives struct {
	cluster *cluster.Cluster
	fetcher *fetch.Fetcher
	app     string
	// signature marks the dead letters that the application has written since its last reset.
	signature string
}

func newRedrives(c *cluster.Cluster, fetcher *fetch.Fetcher, catalog *provision.Catalog) *redrives {
	app := catalog.Layout.App
	signature := redrive.Signature(app, catalog.Topics[topology.MetaTopic(app)].ID, catalog.Epoch)
	return &redrives{cluster: c, fetcher: fetcher, app: app, signature: signature}
}

func (r *redrives) Current(control *meta.Control) *meta.RedriveRequest {
	if control.Redrive == nil || control.RedriveClosed || control.Redrive.Signature != r.signature {
		return nil
	}
	return control.Redrive
}

func (r *redrives) Follow(
	ctx context.Context, request *meta.RedriveRequest, input meta.RedriveInput, from redrive.Position, deliver func(redrive.Delivery) error,
) error {
	return redrive.Follow(ctx, r.cluster, r.fetcher, request, input, from, deliver)
}

// closeIfDone ends a redrive that is done, so that offsets which lose their
// metadata later cannot start it again.
func (r *redrives) closeIfDone(ctx context.Context, control *meta.Control) error {
	request := r.Current(control)
	if request == nil {
		return nil
	}
	progress, err := redrive.Measure(ctx, r.cluster, r.app, request)
	if err != nil || !progress.Done {
		return err
	}
	r.cluster.Logger.Info("a redrive has ended", zap.Int64("letters", progress.Letters), zap.Int64("fed", progress.Fed))
	return redrive.Close(ctx, r.cluster, r.app, request.ID)
}
