package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace/millrace/internal/base/record"
)

// ErrOffsetsNotKept says that a commit was acknowledged, and the group has other offsets.
var ErrOffsetsNotKept = errors.New("the broker has not kept them")

// CommitOffsets sets the offsets of a group that has no members. It reads them back, because
// a coordinator that has just learnt of a topic's deletion drops those under its name.
//
// It commits once: only the caller knows whether another try could undo someone else's commit.
func (c *Cluster) CommitOffsets(ctx context.Context, group string, offsets map[record.TopicPartition]Committed) error {
	if len(offsets) == 0 {
		return nil
	}
	request := kadm.Offsets{}
	for tp, offset := range offsets {
		request.Add(kadm.Offset{
			Topic: tp.Topic, Partition: tp.Partition, At: offset.At, LeaderEpoch: offset.LeaderEpoch.Wire(), Metadata: offset.Metadata,
		})
	}
	responses, err := c.Admin.CommitOffsets(ctx, group, request)
	if err := errors.Join(err, responses.Error()); err != nil {
		return err
	}
	kept, err := c.Committed(ctx, group, slices.Collect(maps.Keys(offsets)), true)
	if err == nil && !maps.EqualFunc(kept, offsets, Committed.Same) {
		return ErrOffsetsNotKept
	}
	return err
}
