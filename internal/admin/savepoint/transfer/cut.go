package transfer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
)

// cut is a moment at which the group's offsets and the ends of all internal topics belong together.
type cut struct {
	*snapshot
	ends offsets
	// answeredIn has the leader epoch of the broker that gave each end.
	answeredIn map[record.TopicPartition]cluster.Position
	at         time.Time
	// held is how long the application's input was held back.
	held time.Duration
}

// prove looks for a cut now, and brings the follower up to it. It relies on nothing that the instances say or do.
//
// It reads the last stable offsets, the group's stable offsets, the records, and then the high watermarks. If those equal
// the last stable offsets, no transaction was open in an internal topic all that while, and none was written. So:
//   - A transaction with records before the ends had been decided before the group's offsets were read. Those are
//     stable, so they include its own.
//   - A transaction with records after the ends had not yet sent its offsets, which follow its records.
//   - A commit that writes to no internal topic changes no state. It belongs to the cut or not, whole either way.
//   - No record lay past the ends while they were read, so compaction cannot have removed a row for a later one.
func prove(ctx context.Context, c *cluster.Cluster, surveyed *snapshot, f *follower, inputs []record.TopicPartition) (*cut, error) {
	at, partitions, skips := time.Now(), f.partitions(), f.skips
	stable, err := c.Offsets(ctx, cluster.StableEnd, partitions)
	if err != nil {
		return nil, err
	}
	copied := *surveyed
	found := &cut{snapshot: &copied, ends: stable, at: at}
	found.spans = map[record.TopicPartition]span{}
	found.committed, err = readOffsets(ctx, c, surveyed.app, inputs...)
	if err != nil {
		return nil, err
	}
	if err := f.readTo(ctx, stable, at, requestTimeout); err != nil {
		return nil, err
	}
	if f.skips != skips {
		return nil, moving{errors.New("records have been purged since the group's offsets were read")}
	}
	found.answeredIn, err = c.Positions(ctx, cluster.End, partitions)
	if err != nil {
		return nil, err
	}
	for tp, log := range f.logs {
		if found.answeredIn[tp].Offset != stable[tp] {
			return nil, moving{fmt.Errorf("%s is still being written, or has an open transaction", tp)}
		}
		if log.cursor.Position() > stable[tp] {
			return nil, errors.Join(f.drop(tp), passing{fmt.Errorf("%s ends before records that have been read from it", tp)})
		}
	}
	return found, nil
}

// moving says that there is no cut just now. The application may come to rest within the same hold.
type moving struct{ error }

// checkCommitted finds a store that is ahead of the offsets. That is an at-least-once commit
// which is under way, or the answer of a group coordinator that has been deposed.
func (x *cut) checkCommitted(clusterID string, f *follower) error {
	for tp, written := range x.changelogEnds(clusterID) {
		if written > 0 && f.logs[tp].last > written {
			return moving{fmt.Errorf("%s has records that the group's offsets do not count yet", tp)}
		}
	}
	return nil
}

// checkSameTopics compares the surveys from before and after the cut, since offsets are listed by the topics' names.
func (x *cut) checkSameTopics(before, after *snapshot) error {
	if !maps.Equal(before.changelogs, after.changelogs) || !maps.Equal(before.repartitions, after.repartitions) {
		return errors.New("a deploy has changed the application's internal topics")
	}
	for tp := range x.committed {
		if before.topics[tp.Topic] != after.topics[tp.Topic] {
			return fmt.Errorf("topic %q has been added, deleted or resized", tp.Topic)
		}
	}
	return nil
}

// checkLeaders refuses ends that a deposed leader may have given: those stand still whatever is being written.
func (x *cut) checkLeaders(ctx context.Context, c *cluster.Cluster) error {
	names := map[string]bool{}
	for tp := range x.ends {
		names[tp.Topic] = true
	}
	if len(names) == 0 {
		return nil
	}
	var changed error
	err := c.Retry(ctx, "look up leaders", func() error {
		topics, err := c.Metadata(ctx, slices.Collect(maps.Keys(names)))
		for _, t := range topics {
			for _, p := range t.Partitions {
				tp := record.TopicPartition{Topic: *t.Topic, Partition: p.Partition}
				if epoch := x.answeredIn[tp].Epoch; epoch.Known && epoch.Number < p.LeaderEpoch {
					changed = passing{fmt.Errorf("the leader of %s has changed", tp)}
				}
			}
		}
		return err
	})
	return errors.Join(err, changed)
}
