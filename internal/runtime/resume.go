package runtime

import (
	"context"
	"maps"

	"github.com/millrace/millrace/internal/cluster"
	"github.com/millrace/millrace/internal/commit"
	"github.com/millrace/millrace/internal/flow"
	"github.com/millrace/millrace/internal/group"
)

// offer is the newest offsets that Kafka can hold for a task, while an era lasts.
type offer struct {
	offsets map[flow.TopicPartition]cluster.Committed
	// They were sent in this era, under this generation or an earlier one.
	era        group.Era
	generation int32
}

// sending notes offsets that are about to be committed.
func (o *offer) sending(offsets []commit.Offset) []commit.Offset {
	o.offsets = make(map[flow.TopicPartition]cluster.Committed, len(offsets))
	for _, offset := range offsets {
		o.offsets[flow.TopicPartition{Topic: offset.Topic.Name, Partition: offset.Partition}] = offset.Committed
	}
	return offsets
}

// sent notes that no commit of the task is under way any more.
func (o *offer) sent(member *group.Member, era group.Era) {
	o.era, o.generation = era, member.Generation()
}

// resumeOffsets returns the task's committed offsets. A coordinator that has been
// deposed, and does not know it, answers with old ones, and starting from those would
// double records. It cannot complete a round, though. So the answer counts if it comes
// from the member's coordinator, and that has completed a round since the last commit
// was sent, or has that very commit.
func (s *slot) resumeOffsets(ctx context.Context, era group.Era) (map[flow.TopicPartition]cluster.Committed, error) {
	member := s.in.member
	for after := int32(-1); ; after = s.offer.generation {
		lease, err := member.Lease(ctx, era, after)
		if err != nil {
			return nil, err
		}
		committed, err := member.Committed(ctx, inputPartitions(s.spec))
		if err != nil {
			return nil, err
		}
		if era != s.offer.era || lease.Generation > s.offer.generation || maps.Equal(committed, s.offer.offsets) {
			s.offer.offsets = committed
			return committed, nil
		}
		member.Doubt(lease)
	}
}
