package reset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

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
func Restore(ctx context.Context, c *cluster.Cluster, app provision.Application, shown *Plan, patience time.Duration, fill Fill) error {
	return run(ctx, c, app, shown, patience, "restore", fill)
}

var errOffsetsGone = errors.New("the broker has not kept them")

// commitContents reads its offsets back, because a coordinator that has just learnt
// of a topic's deletion drops those under its name.
func (a *resetter) commitContents(ctx context.Context) error {
	offsets := kadm.Offsets{}
	for tp, offset := range a.contents.Offsets {
		offsets.Add(kadm.Offset{Topic: tp.Topic, Partition: tp.Partition, At: offset.At, LeaderEpoch: -1, Metadata: offset.Metadata})
	}
	if len(offsets) == 0 {
		return nil
	}
	return a.retry(ctx, fmt.Sprintf("commit the offsets of group %q", a.app.ID), func() error {
		responses, err := a.cluster.Admin.CommitOffsets(ctx, a.app.ID, offsets)
		if err := errors.Join(err, responses.Error()); err != nil {
			return err
		}
		kept, err := a.cluster.Committed(ctx, a.app.ID, slices.Collect(maps.Keys(a.contents.Offsets)), true)
		if err == nil && !maps.Equal(kept, a.contents.Offsets) {
			return errOffsetsGone
		}
		return err
	})
}
