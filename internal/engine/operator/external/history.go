package external

import (
	"fmt"

	"github.com/millrace/millrace/internal/topology"
)

// history is what a sink holds of one application's topics, by topic id. A topic of which it has no record is absent.
type history map[string]*fedTopic

// fedTopic is how far one topic has been written to a sink.
type fedTopic struct {
	generation int64
	offsets    map[int32]int64
}

func newHistory(positions map[Partition]Position) (history, error) {
	h := history{}
	for partition, position := range positions {
		if position.Offset == 0 {
			continue
		}
		c, err := decodeCheckpoint(position)
		if err != nil {
			return nil, err
		}
		if h[partition.TopicID] == nil {
			h[partition.TopicID] = &fedTopic{offsets: map[int32]int64{}}
		}
		topic := h[partition.TopicID]
		topic.generation = max(topic.generation, c.Generation)
		topic.offsets[partition.Partition] = position.Offset
	}
	return h, nil
}

// lastGeneration is zero for an empty history.
func (h history) lastGeneration() (last int64) {
	for _, topic := range h {
		last = max(last, topic.generation)
	}
	return last
}

// compare returns a partition in which the sink is short of an origin, or else -1; and whether it is past the origin anywhere.
func (h history) compare(origin *topology.SinkOrigin) (shortIn int32, past bool) {
	topic := h[origin.TopicID]
	if topic == nil {
		topic = &fedTopic{}
	}
	past = topic.generation < h.lastGeneration()
	shortIn = -1
	for i, offset := range origin.Offsets {
		past = past || topic.offsets[int32(i)] > offset
		if shortIn < 0 && topic.offsets[int32(i)] < offset {
			shortIn = int32(i)
		}
	}
	return shortIn, past
}

// succession is all that decides whether a topic that has not yet fed a sink may begin to.
type succession struct {
	partition Partition
	// origin is nil after a first start or a reset.
	origin *topology.SinkOrigin
	// own is the history of the partition's application, and earlier that of the origin's, which may be the same.
	own, earlier history
}

// check refuses a topic whose records would repeat some that the sink has, or would follow a gap.
// A sink with no history is a new one, or one whose positions the user has deleted on purpose.
func (s succession) check(allowed settings) error {
	continuesOwn := s.origin != nil && s.origin.Application == s.partition.Application
	if len(s.own) > 0 && !continuesOwn && !allowed.acceptRepeats {
		return s.repeats(s.partition.Application, "from an earlier internal topic, as after a reset")
	}
	if s.origin == nil || len(s.earlier) == 0 {
		return nil
	}
	shortIn, past := s.earlier.compare(s.origin)
	if shortIn >= 0 && !allowed.skipLost {
		return fmt.Errorf("sink %q lacks records that application %q wrote to it before this one's topic began, "+
			"as after a restore from a backup: partition %d of topic id %s had reached offset %d; "+
			"restore a later backup, or give the step SkipLostInput to carry on without them",
			s.partition.Name, s.origin.Application, shortIn, s.origin.TopicID, s.origin.Offsets[shortIn])
	}
	if past && !s.origin.Shadowed && !allowed.acceptRepeats {
		return s.repeats(s.origin.Application, "that came after the restored savepoint")
	}
	return nil
}

func (s succession) repeats(application, which string) error {
	return fmt.Errorf("sink %q holds records of application %q %s, and would get them again: remove those rows and then "+
		"the sink's positions for that application, or give the step AcceptRepeats if a repeat does no harm",
		s.partition.Name, application, which)
}
