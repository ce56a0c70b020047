package runtime

import (
	"context"
	"errors"
	"maps"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/kafka/txn"
)

// offer is the newest offsets that Kafka can hold for a task, while an era lasts.
type offer struct {
	offsets map[record.TopicPartition]cluster.Committed
	// They were sent in this era, under this generation or an earlier one.
	era        group.MembershipEpoch
	generation int32
}

// sending notes offsets that are about to be committed.
func (o *offer) sending(offsets []txn.Offset) []txn.Offset {
	o.offsets = make(map[record.TopicPartition]cluster.Committed, len(offsets))
	for _, offset := range offsets {
		o.offsets[record.TopicPartition{Topic: offset.Topic.Name, Partition: offset.Partition}] = offset.Committed
	}
	return offsets
}

// sent notes that no commit of the task is under way any more.
func (o *offer) sent(member *group.Member, era group.MembershipEpoch) {
	o.generation = member.Generation()
	o.era = era
}

// resumeOffsets returns the task's committed offsets. A coordinator that has been
// deposed, and does not know it, answers with old ones, and starting from those would
// double records. It cannot complete a round, though. So the answer counts if it comes
// from the member's coordinator, and that has completed a round since the last commit
// was sent, or has that very commit.
func (s *slot) resumeOffsets(ctx context.Context, era group.MembershipEpoch) (map[record.TopicPartition]cluster.Committed, error) {
	for after := int32(-1); ; after = s.offer.generation {
		committed, lease, err := s.stableOffsets(ctx, era, after)
		if err != nil {
			return nil, err
		}
		if era != s.offer.era || lease.Generation > s.offer.generation || maps.Equal(committed, s.offer.offsets) {
			s.offer.offsets = committed
			return committed, nil
		}
		s.in.member.RejoinIfCurrent(lease)
	}
}

// stableOffsets reads the task's offsets under a lease later than a generation. A deposed
// coordinator never hears that a transaction has ended, so a long wait starts a round.
func (s *slot) stableOffsets(
	ctx context.Context, era group.MembershipEpoch, after int32,
) (map[record.TopicPartition]cluster.Committed, group.Metadata, error) {
	for {
		lease, err := s.in.member.Metadata(ctx, era, after)
		if err != nil {
			return nil, lease, err
		}
		bounded, cancel := context.WithTimeout(ctx, s.in.config.TransactionTimeout)
		committed, err := s.in.member.Committed(bounded, inputPartitions(s.spec))
		expired := bounded.Err() != nil && ctx.Err() == nil
		cancel()
		if err == nil || !expired {
			return committed, lease, err
		}
		s.logger.Warn("the task's offsets are not yet stable; it asks again after a round of the group", zap.Error(err))
		after = lease.Generation
		s.in.member.RejoinIfCurrent(lease)
	}
}

var errOvertaken = errors.New("another instance has committed the task's input since its offsets were read")

// checkNotOvertaken tells data that is lost from the work of another owner, done while
// this instance was evicted and did not know.
func (s *slot) checkNotOvertaken(
	ctx context.Context, era group.MembershipEpoch, committed map[record.TopicPartition]cluster.Committed,
) error {
	latest, _, err := s.stableOffsets(ctx, era, -1)
	if err != nil {
		return err
	}
	for tp, offset := range committed {
		if latest[tp].At > offset.At {
			return errOvertaken
		}
	}
	return nil
}
