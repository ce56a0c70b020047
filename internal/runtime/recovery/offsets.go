package recovery

import (
	"context"
	"errors"
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/kafka/txn"
)

// committedOffsets has an entry for each of a task's inputs. One that has no offset is at -1.
type committedOffsets = map[record.TopicPartition]cluster.Committed

// offsetReader reads one task's committed offsets, and tells an outdated answer from the
// true one. It belongs to the goroutine that has the [Stores].
type offsetReader struct {
	group  Group
	inputs []record.TopicPartition
	// timeout is the longest that a transaction can keep the offsets unstable.
	timeout time.Duration
	logger  *zap.Logger

	// lastSent is the newest offsets that Kafka can hold for the task while sentEpoch lasts.
	// They were sent under sentGeneration or an earlier one.
	lastSent       committedOffsets
	sentEpoch      group.MembershipEpoch
	sentGeneration int32
}

// noteSent takes offsets that the coordinator may hold, whatever it has answered.
func (o *offsetReader) noteSent(offsets []txn.Offset) {
	o.lastSent = make(committedOffsets, len(offsets))
	for _, offset := range offsets {
		o.lastSent[record.TopicPartition{Topic: offset.Topic.Name, Partition: offset.Partition}] = offset.Committed
	}
}

// commitsEnded notes that no commit of the task is in flight any more.
func (o *offsetReader) commitsEnded(epoch group.MembershipEpoch) {
	o.sentGeneration = o.group.Generation()
	o.sentEpoch = epoch
}

// read returns the task's committed offsets. A coordinator that has been deposed, and
// does not know it, answers with old ones, and starting from those would double records.
// It cannot complete a rebalance, though. So the answer counts if it comes from the
// member's coordinator, and that has completed a rebalance since the last commit was
// sent, or has that very commit.
func (o *offsetReader) read(ctx context.Context, epoch group.MembershipEpoch) (committedOffsets, error) {
	after := int32(-1)
	for {
		committed, metadata, err := o.readStable(ctx, epoch, after)
		if err != nil {
			return nil, err
		}
		if epoch != o.sentEpoch || metadata.Generation > o.sentGeneration || maps.EqualFunc(committed, o.lastSent, cluster.Committed.Same) {
			o.lastSent = committed
			return committed, nil
		}
		o.group.RejoinIfCurrent(metadata)
		after = o.sentGeneration
	}
}

// readStable reads the task's offsets in a generation later than after. A deposed
// coordinator never hears that a transaction has ended, so a long wait starts a rebalance.
func (o *offsetReader) readStable(ctx context.Context, epoch group.MembershipEpoch, after int32) (committedOffsets, group.Metadata, error) {
	for {
		metadata, err := o.group.Metadata(ctx, epoch, after)
		if err != nil {
			return nil, metadata, err
		}
		bounded, cancel := context.WithTimeout(ctx, o.timeout)
		committed, err := o.group.Committed(bounded, o.inputs)
		expired := bounded.Err() != nil && ctx.Err() == nil
		cancel()
		if err == nil || !expired {
			return committed, metadata, err
		}
		o.logger.Warn("the task's offsets are not yet stable; it asks again after a rebalance; "+
			"if this lasts, look for a hanging transaction in __consumer_offsets with kafka-transactions.sh find-hanging", zap.Error(err))
		after = metadata.Generation
		o.group.RejoinIfCurrent(metadata)
	}
}

// ErrOvertaken says that a recovery must start again.
var ErrOvertaken = errors.New("another instance has committed the task's input since its offsets were read")

// checkNotOvertaken tells data that is lost from the work of another owner, done while
// this instance was evicted and did not know.
func (o *offsetReader) checkNotOvertaken(ctx context.Context, epoch group.MembershipEpoch, committed committedOffsets) error {
	latest, _, err := o.readStable(ctx, epoch, -1)
	if err != nil {
		return err
	}
	for tp, offset := range committed {
		if latest[tp].At > offset.At {
			return ErrOvertaken
		}
	}
	return nil
}
