package recovery

import (
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/control/redrive"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/txn"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
)

// CheckpointInterval paces checkpoints that say only that a store is still up to date.
const CheckpointInterval = time.Minute

// InputKey names an input in a checkpoint. It is stored.
func InputKey(tp record.TopicPartition) string { return fmt.Sprintf("%s/%d", tp.Topic, tp.Partition) }

// InputPartitions lists what a task reads.
func InputPartitions(spec topology.Task) []record.TopicPartition {
	partitions := make([]record.TopicPartition, len(spec.Inputs))
	for i, input := range spec.Inputs {
		partitions[i] = input.TopicPartition
	}
	return partitions
}

// changelogEntry names a store's changelog in offset metadata.
func (c *Config) changelogEntry(store *bytestore.Store) string {
	return offsetmeta.ChangelogEntry(c.Disk.ClusterID, store.Name, c.Catalog.Topics[store.Changelog].ID)
}

// inputPositions says, for a checkpoint, which input the stores with no changelog reflect.
func (c *Config) inputPositions(spec topology.Task, offsets []task.Offset) map[string]bytestore.Position {
	positions := map[string]bytestore.Position{}
	for i, input := range spec.Inputs {
		key := InputKey(input.TopicPartition)
		positions[key] = bytestore.Position{TopicID: c.Catalog.Topics[input.Topic].ID.String(), Offset: offsets[i].At}
		// A redriven dead letter changes the state, and not the offset.
		if redriven := redrive.ReadPosition(offsets[i].Metadata); redriven.At > 0 {
			positions[key+"/redrive"] = bytestore.Position{Offset: redriven.At}
		}
	}
	return positions
}

// offsetsToCommit returns a task's offsets in the form in which the group gets them.
func (c *Config) offsetsToCommit(spec topology.Task, offsets []task.Offset) []txn.Offset {
	converted := make([]txn.Offset, len(offsets))
	for i, input := range spec.Inputs {
		committed := cluster.Committed(offsets[i])
		if c.StampOffsets {
			committed = provision.Stamp(committed)
		}
		converted[i] = txn.Offset{Topic: c.Catalog.Topics[input.Topic], Partition: input.Partition, Committed: committed}
	}
	return converted
}
