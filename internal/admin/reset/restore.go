package reset

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// Contents is what belongs with the records that a [Fill] has written.
type Contents struct {
	Offsets map[record.TopicPartition]cluster.Committed
	// Record holds writes to the meta topic.
	Record map[string]any
}

// Fill writes to the catalog's internal topics, which are new and empty. It must
// stop once checkLatest fails, which says that a later attempt has the topics.
type Fill func(ctx context.Context, catalog *provision.Catalog, checkLatest func() error) (Contents, error)

// Restore is [Apply] with the topics filled before the application may start again.
func Restore(ctx context.Context, c *cluster.Cluster, app provision.Application, shown *Plan, stepTimeout time.Duration, fill Fill) error {
	return run(ctx, c, app, shown, stepTimeout, "restore", fill)
}

func (a *resetter) commitContents(ctx context.Context) error {
	return a.commit(ctx, a.contents.Offsets)
}
