package recovery

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
)

// Judge foresees what a recovery would make of a task's files, by the rules that the recovery then applies.
type Judge struct {
	Logs                  Logs
	ClusterID, ResetEpoch string
	AtLeastOnce           bool
}

// Standing is what a task's files on disk are worth now.
type Standing struct {
	// Tail is the number of changelog offsets that are left to apply.
	Tail int64
	// Rebuilt names the stores whose whole changelogs that includes, and Reason says why for the first.
	Rebuilt []string
	Reason  string
	// Truncated says that a changelog has lost records which the files reflect.
	Truncated bool
}

// restorable lists the stores that a snapshot can spare a rebuild.
func restorable(spec topology.Task) (stores []bytestore.Spec) {
	for _, store := range spec.Stores {
		if !store.InMemory && store.Changelog != "" {
			stores = append(stores, store)
		}
	}
	return stores
}

// Assess judges the files that a summary describes. It changes nothing.
func (j Judge) Assess(ctx context.Context, spec topology.Task, summary bytestore.Summary) (Standing, error) {
	stores := restorable(spec)
	partitions := make([]record.TopicPartition, len(stores))
	positions := map[record.TopicPartition]bytestore.Position{}
	for i, store := range stores {
		partitions[i] = record.TopicPartition{Topic: store.Changelog, Partition: spec.ID.Partition}
		positions[partitions[i]] = summary.Position(store)
	}
	now := time.Now().UnixMilli()
	ranges, err := j.Logs.Ranges(ctx, partitions)
	if err == nil {
		err = FindTruncations(ctx, j.Logs, positions, ranges)
	}
	if err != nil {
		return Standing{}, err
	}
	var standing Standing
	for i, store := range stores {
		held, position := ranges[partitions[i]], positions[partitions[i]]
		standing.Truncated = standing.Truncated || held.Truncated
		if held.endsAt(position, j.AtLeastOnce) {
			position.Offset = held.End
		}
		reason := cmp.Or(foreignReason(summary.Checkpoint, j.ClusterID, j.ResetEpoch), held.StaleReason(position, now))
		if reason == "" && position.Offset > 0 {
			standing.Tail += held.End - position.Offset
		} else if held.End > held.Start {
			standing.Tail += held.End - held.Start
			standing.Rebuilt = append(standing.Rebuilt, store.Name)
			standing.Reason = cmp.Or(standing.Reason, fmt.Sprintf("store %q: %s", store.Name, cmp.Or(reason, "it has none of its rows")))
		}
	}
	return standing, nil
}
