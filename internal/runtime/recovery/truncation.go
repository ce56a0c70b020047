package recovery

import (
	"context"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
)

// A log can lose its last records and grow again, and then no offset shows the loss. A reader finds it by
// the leader epoch that it keeps with its position. A changelog's writer is told no epoch, and finds it
// when a record lands before the end of the last commit.

func readPosition(p bytestore.Position) cluster.Position {
	return cluster.Position{Offset: p.Offset, Epoch: p.LeaderEpoch}
}

// FindTruncations marks the ranges of the partitions that have lost records which stores reflect.
func FindTruncations(
	ctx context.Context, logs Logs, positions map[record.TopicPartition]bytestore.Position, ranges map[record.TopicPartition]Range,
) error {
	read := map[record.TopicPartition]cluster.Position{}
	for tp, position := range positions {
		if position.TopicID == ranges[tp].Topic.ID.String() {
			read[tp] = readPosition(position)
		}
	}
	truncations, err := logs.Truncations(ctx, read)
	for tp, at := range truncations {
		held := ranges[tp]
		held.Truncated = true
		held.TruncatedAt = at
		ranges[tp] = held
	}
	return err
}

// checkChangelog refuses a changelog that lacks records before the end which the last commit reached.
func checkChangelog(changelog record.TopicPartition, held Range, committed int64) error {
	if held.Truncated && held.TruncatedAt < committed {
		return provision.LostChangelog(changelog)
	}
	return provision.CheckChangelogEnd(changelog, held.End, committed)
}

// checkSentEnds refuses a changelog that the task's last commit found truncated, even if that commit has failed.
func (s *Stores) checkSentEnds() error {
	var sent offsetmeta.Numbers
	for _, offset := range s.offsets.lastSent {
		sent.Merge(offset.Metadata)
	}
	for _, store := range s.State().Stores() {
		if store.Changelog != "" && sent.Value(s.config.changelogEntry(store)) >= offsetmeta.LostEnd {
			return provision.LostChangelog(record.TopicPartition{Topic: store.Changelog, Partition: s.spec.ID.Partition})
		}
	}
	return nil
}

// rewindIfTruncated returns an input's committed offset or, if its source allows that, where the input was truncated.
func (s *Stores) rewindIfTruncated(input topology.Input, committed int64, truncations map[record.TopicPartition]int64) (int64, error) {
	at, truncated := truncations[input.TopicPartition]
	if !truncated {
		return committed, nil
	}
	if err := provision.CheckTruncated(input, committed, at); err != nil {
		return 0, err
	}
	s.logger.Warn("input was lost after it was processed; keeping its results, and reading what has taken its offsets",
		zap.Stringer("input", input.TopicPartition), zap.Int64("first", at), zap.Int64("last", committed-1))
	s.config.Stats.Add(taskstats.Drop{Step: input.Sources[0].Label(), Reason: "truncated after it was read", Count: committed - at})
	return at, nil
}
