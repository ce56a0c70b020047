package external

import (
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/topology"
)

// history is what a sink holds of one application.
type history struct {
	// topics is by id. A topic of which the sink has no record is absent.
	topics map[string]*fedTopic
	// opened has every partition that has had a writer, with or without records.
	opened []Partition
	// successors are the applications that have carried on from this one, after a restore or a cut-over.
	successors []string
}

// fedTopic is how far one topic has been written to a sink.
type fedTopic struct {
	generation int64
	offsets    map[int32]int64
}

func newHistory(positions map[Partition]Position) (history, error) {
	h := history{topics: map[string]*fedTopic{}}
	for partition, position := range positions {
		c, err := decodeCheckpoint(position)
		if err != nil {
			return history{}, err
		}
		if c.Successor != "" {
			h.successors = append(h.successors, c.Successor)
			continue
		}
		h.opened = append(h.opened, partition)
		if position.Offset == 0 {
			continue
		}
		if h.topics[partition.TopicID] == nil {
			h.topics[partition.TopicID] = &fedTopic{offsets: map[int32]int64{}}
		}
		topic := h.topics[partition.TopicID]
		topic.generation = max(topic.generation, c.Generation)
		topic.offsets[partition.Partition] = position.Offset
	}
	slices.Sort(h.successors)
	h.successors = slices.Compact(h.successors)
	return h, nil
}

// lastGeneration is zero for an empty history.
func (h history) lastGeneration() (last int64) {
	for _, topic := range h.topics {
		last = max(last, topic.generation)
	}
	return last
}

// lastWriters returns the partitions, of all topics but one, that no later generation is known to have fenced.
func (h history) lastWriters(exceptTopicID string) []Partition {
	last := h.lastGeneration()
	return slices.DeleteFunc(slices.Clone(h.opened), func(p Partition) bool {
		topic := h.topics[p.TopicID]
		return p.TopicID == exceptTopicID || topic != nil && topic.generation < last
	})
}

// compare returns a partition in which the sink is short of an origin, or else -1; and whether it is past the origin anywhere.
func (h history) compare(origin *topology.SinkOrigin) (shortIn int32, past bool) {
	topic := h.topics[origin.TopicID]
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
	// rival is another application that has fed the sink from the origin on, if there is one.
	rival string
}

func (s succession) changesApplication() bool {
	return s.origin != nil && s.origin.Application != s.partition.Application
}

// check refuses a topic whose records would repeat some that the sink has, or would follow a gap.
// A sink with no history is a new one, or one whose positions the user has deleted on purpose.
func (s succession) check(allowed settings) error {
	continuesOwn := s.origin != nil && s.origin.Application == s.partition.Application
	if len(s.own.topics) > 0 && !continuesOwn && !allowed.acceptRepeats {
		return s.repeats(s.partition.Application, "from an earlier internal topic, as after a reset", resetRemedy)
	}
	if s.rival != "" && !allowed.acceptRepeats {
		return s.repeats(s.rival, fmt.Sprintf("that came after the restored savepoint of %q", s.origin.Application), restoreRemedy)
	}
	if s.origin == nil || len(s.earlier.topics) == 0 {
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
		return s.repeats(s.origin.Application, "that came after the restored savepoint", restoreRemedy)
	}
	return nil
}

const resetRemedy = "remove the rows that will come again, and then the sink's positions for that application"

// An application that has lost its positions writes its whole topic again, and a restore writes nothing from before its savepoint.
const restoreRemedy = "if that application is to go on, give this step another name and a table of its own; otherwise undo " +
	"just what the sink has taken since the savepoint, and then delete the sink's positions for that application"

func (s succession) repeats(application, which, remedy string) error {
	return fmt.Errorf("sink %q holds records of application %q %s, and would get them again: %s; "+
		"or give the step AcceptRepeats if a repeat does no harm", s.partition.Name, application, which, remedy)
}
