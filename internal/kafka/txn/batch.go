package txn

import (
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/group"
)

// Batch is what some tasks have done since their last commit.
type Batch struct {
	Epoch group.MembershipEpoch
	Tasks []TaskBatch
}

// topics returns those that the batch has records for.
func (b Batch) topics() (topics []string) {
	for _, task := range b.Tasks {
		for _, topic := range task.Records.topics {
			if !slices.Contains(topics, topic) {
				topics = append(topics, topic)
			}
		}
	}
	return topics
}

// partitions yields the partition of each record.
func (b Batch) partitions(yield func(record.TopicPartition) bool) {
	for _, task := range b.Tasks {
		for _, r := range task.Records.all {
			if !yield(record.TopicPartition{Topic: task.Records.topicOf(r), Partition: r.partition()}) {
				return
			}
		}
	}
}

// TaskBatch is one task's share of a batch.
type TaskBatch struct {
	Records *Records
	// Offsets has an entry for each input. The ends of Changelogs are added to the
	// metadata of the first, so that a restore can tell whether it has read them all.
	Offsets    []Offset
	Changelogs []Changelog
	// Suspect lists topics whose records go one at a time, to find the one that
	// the broker refuses.
	Suspect []string
}

// Changelog is one of a task's changelog partitions.
type Changelog struct {
	Topic string
	// Entry is its name in offset metadata.
	Entry string
	// End is the offset after its last record before this batch.
	End int64
}

// TaskResult is what became of one task's share of a batch. It is empty if the commit
// failed before all the records were written.
type TaskResult struct {
	// ChangelogEnds holds the new end of each changelog topic that got records.
	ChangelogEnds map[string]int64
	// Sent is the offsets as they went to the coordinator, which may hold them
	// even if the commit failed.
	Sent []Offset
	// Truncated says that a changelog has lost records. The commit is right all the same, as the task's
	// state has them, but nothing could restore that state. Sent marks that for good, and the task must stop.
	Truncated error
}

// offsetsToSend fills in the results of a batch whose records are all written, and
// returns the offsets of all its tasks.
func (b Batch) offsetsToSend(results []TaskResult) (all []Offset) {
	for i, task := range b.Tasks {
		results[i] = task.result()
		all = append(all, results[i].Sent...)
	}
	return all
}

func (t TaskBatch) result() TaskResult {
	result := TaskResult{ChangelogEnds: map[string]int64{}, Sent: slices.Clone(t.Offsets)}
	entries := map[string]int64{}
	for _, changelog := range t.Changelogs {
		entries[changelog.Entry] = changelog.End
		landed := t.Records.landing(changelog.Topic)
		if !landed.written {
			continue
		}
		entries[changelog.Entry] = landed.end
		result.ChangelogEnds[changelog.Topic] = landed.end
		if at, truncated := landed.truncation(changelog.End); truncated {
			entries[changelog.Entry] = offsetmeta.LostEnd
			tp := record.TopicPartition{Topic: changelog.Topic, Partition: t.Offsets[0].Partition}
			result.Truncated = fmt.Errorf("changelog %s has been truncated or replaced: a record got offset %d, which an earlier one had. "+
				"The state could not be restored from it: restore a savepoint, or reset the application", tp, at)
		}
	}
	result.Sent[0].Metadata = offsetmeta.Add(result.Sent[0].Metadata, entries)
	return result
}

// RejectedError says that the broker will never take some record.
type RejectedError struct {
	// Task and Index place the record in the batch. If its topic was not a
	// suspect, it may only have shared a request with the real cause.
	Task, Index int
	Topic       string
	Err         error
}

func (e *RejectedError) Error() string {
	return fmt.Sprintf("topic %q refused a record: %v", e.Topic, e.Err)
}

func (e *RejectedError) Unwrap() error { return e.Err }
