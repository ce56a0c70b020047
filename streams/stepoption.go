package streams

import (
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/serde"
)

// StepOption is a setting of one step. [Builder.Build] refuses an option that has
// no effect on its step, or that is of the wrong type for it.
type StepOption operator.Option

func stepOptions(options []StepOption) []operator.Option {
	converted := make([]operator.Option, len(options))
	for i, option := range options {
		converted[i] = operator.Option(option)
	}
	return converted
}

// KeySerde encodes the keys in a step's store and internal topics. Keys are placed
// by their bytes, so a serde other than upstream's adds a repartition.
func KeySerde[K any](s serde.Serde[K]) StepOption { return StepOption(operator.KeySerde.Is(s)) }

// ValueSerde encodes the values that a step stores, or that a grouping or a
// repartition sends through its topic.
func ValueSerde[V any](s serde.Serde[V]) StepOption { return StepOption(operator.ValueSerde.Is(s)) }

// InMemory keeps a step's stores in memory, outside the memory budget, and not on
// disk. They are restored from the whole changelog at each start.
func InMemory() StepOption { return StepOption(operator.InMemory.Is(true)) }

// NoChangelog gives a step's stores no changelog topic. They start empty whenever
// their task moves, or its directory is behind the committed offsets.
func NoChangelog() StepOption { return StepOption(operator.NoChangelog.Is(true)) }

// EmitEveryUpdate makes a table forward each update. By default it forwards only
// each key's last update in a commit.
func EmitEveryUpdate() StepOption { return StepOption(operator.EmitEveryUpdate.Is(true)) }

// Partitions sets the size of a step's repartition topic. The default is the size
// of what it must be joined with, or else of its widest input.
func Partitions(count int) StepOption { return StepOption(operator.Partitions.Is(count)) }

// SpreadKeyless has [Stream.Repartition] spread the records that have no key over all
// partitions. By default they keep their writer's partition number, and so their order.
// For an output topic, use [Topic.WithKeylessSpread].
func SpreadKeyless() StepOption { return StepOption(operator.SpreadKeyless.Is(true)) }

// PartitionBy places the keys of [Stream.Repartition], as [Topic.WithPartitioner] does.
func PartitionBy[K any](partition func(key K, partitions int) int) StepOption {
	return StepOption(operator.PartitionBy.Is((*operator.Partitioner[K])(&partition)))
}

// StepReplicationFactor overrides [ReplicationFactor] for one step's internal topics.
func StepReplicationFactor(factor int) StepOption { return StepOption(operator.Replication.Is(factor)) }

// ChangelogConfig sets a Kafka topic config, such as "min.insync.replicas", when a
// step's changelogs are created.
func ChangelogConfig(name, value string) StepOption {
	return StepOption(operator.ChangelogConfig.Is(operator.TopicConfig{Name: name, Value: value}))
}

// RepartitionConfig sets a Kafka topic config when a step's repartition topics
// are created.
func RepartitionConfig(name, value string) StepOption {
	return StepOption(operator.RepartitionConfig.Is(operator.TopicConfig{Name: name, Value: value}))
}

// StartAtLatest makes a source with no committed offset skip what its topic
// already holds. The default is the earliest record. Partitions and matching topics
// that appear after the source's first start are read whole.
func StartAtLatest() StepOption { return StepOption(operator.StartAtLatest.Is(true)) }

// StartAt makes a source with no committed offset begin at each partition's first
// record whose Kafka timestamp is at or after the given time.
func StartAt(at time.Time) StepOption { return StepOption(operator.StartAt.Is(at)) }

// SkipLostInput lets a source carry on, with a warning and a count, when retention
// has deleted records that it had not read. If a broker loses records that it
// has read, as in an unclean leader election, it keeps their results and reads on
// from where the log was cut. By default the application stops in both cases.
func SkipLostInput() StepOption { return StepOption(operator.SkipLostInput.Is(true)) }

// MaxFuture diverts a source's records that are dated more than limit after the
// wall clock, before they can move event time. They are counted, and written to
// the dead-letter topic of [OnDecodeError] if it has one.
func MaxFuture(limit time.Duration) StepOption { return StepOption(operator.MaxFuture.Is(limit)) }

// VerifyPartitioning makes it a decode error for a source's record to be in another
// partition than its topic's partitioner gives. That finds producers with another
// hash, whose records would silently miss their joins.
func VerifyPartitioning() StepOption { return StepOption(operator.VerifyPartitioning.Is(true)) }
