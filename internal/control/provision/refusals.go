package provision

import (
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/topology"
)

// A start makes these checks for every task, and a task makes them again whenever it is recovered.

// Patience is how long an answer may come from a broker that has been deposed and does not know it.
func Patience(sessionTimeout time.Duration) time.Duration { return 3 * sessionTimeout }

const lostOffsetsRemedy = "the offsets have expired or been deleted; commit the right ones, or reset the application"

// offsetsLost refuses partitions that have had offsets and have none now. It is nil for no partitions.
func (c *Catalog) offsetsLost(lost []record.TopicPartition) error {
	if len(lost) == 0 {
		return nil
	}
	place := lost[0].String()
	if len(lost) > 1 {
		place += fmt.Sprintf(" and %d more partitions", len(lost)-1)
	}
	return fmt.Errorf("the application has run, but group %q has no offset for %s, so records could be skipped or counted twice: %s",
		c.Layout.App, place, lostOffsetsRemedy)
}

// StateWithoutOffsets refuses a task that has rows in a changelog, and no offset in any input.
func (c *Catalog) StateWithoutOffsets(changelog, input record.TopicPartition) error {
	if !c.exists(input.Topic) {
		return fmt.Errorf("changelog %q partition %d holds state, but its task would read only new topics, such as %q: "+
			"restore a savepoint, or reset the application; to keep the rows where they are, create that topic and commit offset 0 in it",
			changelog.Topic, changelog.Partition, input.Topic)
	}
	return fmt.Errorf("changelog %q partition %d holds state, but group %q has no offset for %s, so its records could be counted twice: %s",
		changelog.Topic, changelog.Partition, c.Layout.App, input, lostOffsetsRemedy)
}

// CheckInRange refuses a committed offset from which an input cannot be read on. With none, it is -1.
func (c *Catalog) CheckInRange(input topology.Input, committed, start, end int64) error {
	switch {
	case committed > end:
		return fmt.Errorf("group %q is at offset %d of %s, which ends at %d: the topic has been truncated or replaced; "+
			"reset the application", c.Layout.App, committed, input.TopicPartition, end)
	case committed >= 0 && committed < start && input.Repartition() != nil && input.Repartition().ForSink:
		return fmt.Errorf("offsets %d-%d of %s were deleted before its sink was known to have them: "+
			"reset the application, or commit offset %d for the group and let the sink's position decide",
			committed, start-1, input.TopicPartition, start)
	case committed >= 0 && committed < start && !input.Sources[0].Source.Start.SkipLost:
		return fmt.Errorf("offsets %d-%d of %s were deleted before they were processed: "+
			"reset the application, or give the source SkipLostInput to carry on without them", committed, start-1, input.TopicPartition)
	}
	return nil
}

// Positions returns how far a group has read.
func Positions(committed Offsets) map[record.TopicPartition]cluster.Position {
	read := make(map[record.TopicPartition]cluster.Position, len(committed))
	for tp, offset := range committed {
		read[tp] = offset.Position()
	}
	return read
}

// CheckTruncated refuses an input that has lost processed records from an offset on, unless its source allows that.
func CheckTruncated(input topology.Input, committed, truncatedAt int64) error {
	source := input.Sources[0].Source
	if source.Start.SkipLost {
		return nil
	}
	remedy := fmt.Sprintf("give the source SkipLostInput to keep their results and read on from offset %d, or reset the application",
		truncatedAt)
	if source.Repartition != nil {
		remedy = "restore a savepoint, or reset the application"
	}
	return fmt.Errorf("offsets %d-%d of %s were processed and then lost, as in an unclean leader election, "+
		"and later records at those offsets would be skipped: %s", truncatedAt, committed-1, input.TopicPartition, remedy)
}

// ErrShortChangelog may come from a deposed leader, which soon finds out, or mean a loss.
var ErrShortChangelog = errors.New("the changelog lacks records that were committed")

// CheckChangelogEnd refuses a changelog that ends before the offset which the last commit reached in it.
func CheckChangelogEnd(changelog record.TopicPartition, end, committed int64) error {
	if end >= committed {
		return nil
	}
	if committed >= offsetmeta.LostEnd {
		return LostChangelog(changelog)
	}
	return fmt.Errorf("%w: %s ends at offset %d, and the group's last commit reached %d: "+
		"bring back the broker that has them, or reset the application", ErrShortChangelog, changelog, end, committed)
}

// LostChangelog is the refusal of a changelog that is known to have been truncated below a commit.
func LostChangelog(changelog record.TopicPartition) error {
	return fmt.Errorf("changelog %s has been truncated, as in an unclean leader election, and lacks records that were committed: "+
		"restore a savepoint, or reset the application", changelog)
}
