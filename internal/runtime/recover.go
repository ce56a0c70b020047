package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/provision"
	"github.com/millrace/millrace/internal/control/redrive"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/kafka/txn"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/topology"
)

// own runs the task until ctx ends, starting it again from Kafka whenever a run
// is dropped.
func (s *slot) own(ctx context.Context, era group.MembershipEpoch) error {
	var last outcome
	var backoff cluster.Backoff
	for ctx.Err() == nil {
		offsets, err := s.recover(ctx, era)
		if errors.Is(err, group.ErrEvicted) {
			<-ctx.Done()
			break
		} else if errors.Is(err, errOvertaken) {
			_ = backoff.Wait(ctx, s.logger, "start the task", err)
			continue
		} else if err != nil {
			return unlessEnded(ctx, err)
		}
		last = s.lend(ctx, era, offsets, last)
		if last.err != nil {
			return last.err
		}
		if last.committed {
			backoff = cluster.Backoff{}
		}
		if last.cause != nil && ctx.Err() == nil {
			_ = backoff.Wait(ctx, s.logger, "run the task", last.cause)
		}
	}
	return nil
}

// recover brings the state to the committed offsets, and returns them. The order
// matters: once the offsets are stable, no earlier owner can commit any more, so
// the changelogs' ends read after that include all that it did.
func (s *slot) recover(ctx context.Context, era group.MembershipEpoch) ([]task.Offset, error) {
	if err := s.in.checkNotReset(ctx, era); err != nil {
		return nil, err
	}
	inputs := inputPartitions(s.spec)
	committed, err := s.resumeOffsets(ctx, era)
	if err != nil {
		return nil, err
	}
	s.written = map[string]int64{}
	for _, offset := range committed {
		offsetmeta.MergeInto(offset.Metadata, s.written)
	}
	if err := s.restore(ctx, true); err != nil {
		return nil, err
	}
	if err := s.checkOffsetsExist(committed); err != nil {
		return nil, cmp.Or(s.checkNotOvertaken(ctx, era, committed), err)
	}
	if err := s.checkUnloggedStores(committed); err != nil {
		return nil, err
	}
	ranges, err := s.in.ranges(ctx, inputs)
	if err == nil && somePurged(committed, ranges) {
		err = s.checkNotOvertaken(ctx, era, committed)
	}
	if err != nil {
		return nil, err
	}
	offsets, moved := make([]task.Offset, len(inputs)), false
	for i, input := range s.spec.Inputs {
		saved := committed[input.TopicPartition]
		offsets[i].At, err = s.startOffset(ctx, input, saved.At, ranges[input.TopicPartition])
		if err != nil {
			return nil, err
		}
		offsets[i].Metadata = saved.Metadata
		moved = moved || offsets[i].At != saved.At
	}
	if !moved {
		return offsets, nil
	}
	// Committed at once, so that "latest" means the same after a crash, and so
	// that no changelog ever has records while the group has no offsets.
	defer s.offer.sent(s.in.member, era)
	if err := s.in.offsets.Commit(ctx, era, s.offer.sending(s.toCommit(offsets))); err != nil {
		return nil, explain("commit the first offsets", err)
	}
	s.state.Checkpoint.Inputs = s.inputProof(offsets)
	return offsets, nil
}

// somePurged reports whether any input now begins after its committed offset.
func somePurged(committed map[record.TopicPartition]cluster.Committed, ranges map[record.TopicPartition]logRange) bool {
	for tp, offset := range committed {
		if offset.At >= 0 && offset.At < ranges[tp].start {
			return true
		}
	}
	return false
}

// explain adds the remedy to an error that has one.
func explain(what string, err error) error {
	if permanent := cluster.Permanent(what, err); permanent != nil {
		return permanent
	}
	return fmt.Errorf("%s: %w", what, err)
}

func inputPartitions(spec topology.Task) []record.TopicPartition {
	partitions := make([]record.TopicPartition, len(spec.Inputs))
	for i, input := range spec.Inputs {
		partitions[i] = input.TopicPartition
	}
	return partitions
}

func (s *slot) toCommit(offsets []task.Offset) []txn.Offset {
	converted := make([]txn.Offset, len(offsets))
	for i, input := range s.spec.Inputs {
		converted[i] = txn.Offset{
			Topic:     s.in.catalog.Topics[input.Topic],
			Partition: input.Partition,
			Committed: cluster.Committed(offsets[i]),
		}
		if s.in.catalog.Stamps(s.in.cluster) {
			converted[i].Committed = provision.Stamp(converted[i].Committed)
		}
	}
	return converted
}

func (s *slot) checkOffsetsExist(committed map[record.TopicPartition]cluster.Committed) error {
	for _, offset := range committed {
		if offset.At >= 0 {
			return nil
		}
	}
	for _, store := range s.state.Stores() {
		if store.Changelog == "" {
			continue
		}
		for _, err := range store.Scan(bytestore.Span{}) {
			if err != nil {
				return err
			}
			return fmt.Errorf("changelog %q partition %d holds state, but group %q has no offset for %s, so its "+
				"records could be counted twice: the offsets have expired or been deleted; commit the right ones, or reset the application",
				store.Changelog, s.spec.ID.Partition, s.in.config.ID, s.spec.Inputs[0].TopicPartition)
		}
	}
	return nil
}

func inputKey(tp record.TopicPartition) string { return fmt.Sprintf("%s/%d", tp.Topic, tp.Partition) }

// inputProof records which input the stores with no changelog reflect.
func (s *slot) inputProof(offsets []task.Offset) map[string]bytestore.Position {
	proof := map[string]bytestore.Position{}
	for i, input := range s.spec.Inputs {
		proof[inputKey(input.TopicPartition)] = bytestore.Position{
			TopicID: s.in.catalog.Topics[input.Topic].ID.String(), Offset: offsets[i].At,
		}
		// A redriven letter changes the state, and not the offset.
		if mark := redrive.ReadPosition(offsets[i].Metadata); mark.At > 0 {
			proof[inputKey(input.TopicPartition)+"/redrive"] = bytestore.Position{Offset: mark.At}
		}
	}
	return proof
}

func (s *slot) checkUnloggedStores(committed map[record.TopicPartition]cluster.Committed) error {
	offsets, started := make([]task.Offset, len(s.spec.Inputs)), false
	for i, input := range s.spec.Inputs {
		offsets[i] = task.Offset(committed[input.TopicPartition])
		started = started || offsets[i].At > 0
	}
	proof := s.inputProof(offsets)
	for _, store := range s.state.Stores() {
		if store.Changelog != "" || maps.Equal(proof, s.state.Checkpoint.Inputs) {
			continue
		}
		if started {
			s.logger.Warn("a store with no changelog does not match the committed offsets, and starts empty",
				zap.String("store", store.Name))
		}
		if err := s.state.Clear(store); err != nil {
			return err
		}
	}
	s.state.Checkpoint.Inputs = proof
	return nil
}

// startOffset returns where to read an input, given its committed offset or -1.
func (s *slot) startOffset(ctx context.Context, input topology.Input, committed int64, held logRange) (int64, error) {
	source := input.Sources[0]
	start := source.Source.Start
	switch {
	case committed > held.end:
		return 0, fmt.Errorf("group %q is at offset %d of %s, which ends at %d: the topic has been truncated or replaced; "+
			"reset the application",
			s.in.config.ID, committed, input.TopicPartition, held.end)
	case committed >= held.start:
		return committed, nil
	case committed >= 0 && !start.SkipLost:
		return 0, fmt.Errorf("offsets %d-%d of %s were deleted before they were processed: "+
			"reset the application, or give the source SkipLostInput to carry on without them",
			committed, held.start-1, input.TopicPartition)
	case committed >= 0:
		s.logger.Warn("input was deleted before it was processed; carrying on without it",
			zap.Stringer("input", input.TopicPartition), zap.Int64("first", committed), zap.Int64("last", held.start-1))
		s.in.app.stats.Add(task.Drop{Step: source.Label(), Reason: "deleted before it was read", Count: held.start - committed})
		return held.start, nil
	case start.Latest && s.in.catalog.SawAtFirstStart(source.Source, input.TopicPartition):
		return s.in.offsetAt(ctx, input.TopicPartition, time.Time{})
	case !start.At.IsZero():
		return s.in.offsetAt(ctx, input.TopicPartition, start.At)
	}
	return held.start, nil
}

// offsetAt returns the first offset at or after a time. With none, or for the zero
// time, it returns the stable end, so that an open transaction is read whole.
func (in *instance) offsetAt(ctx context.Context, tp record.TopicPartition, at time.Time) (int64, error) {
	partitions := []record.TopicPartition{tp}
	offsets, err := in.cluster.Offsets(ctx, cluster.StableEnd, partitions)
	if err != nil || at.IsZero() {
		return offsets[tp], err
	}
	dated, err := in.cluster.Offsets(ctx, at.UnixMilli(), partitions)
	if dated[tp] >= 0 {
		offsets = dated
	}
	return offsets[tp], err
}
