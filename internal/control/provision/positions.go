package provision

import (
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/kafka/fetch"
	"github.com/millrace/millrace/internal/kafka/group"
	"github.com/millrace/millrace/internal/topology"
)

// checkPositions refuses the start if any task of the application, on whichever instance, could not
// go on from its committed offsets. If each task checked only itself, the others would run meanwhile.
func (in *inspection) checkPositions(ctx context.Context) error {
	if err := in.checkUntracked(ctx); err != nil {
		return err
	}
	in.forgetDroppedStarts()
	suspects := in.catalog.tasks()
	committed := maps.Clone(in.committed)
	for _, tp := range inputsOf(suspects...) {
		if _, asked := committed[tp]; !asked { // Its topic is yet to be made.
			committed[tp] = cluster.Committed{At: -1}
		}
	}
	var backoff cluster.Backoff
	for began := time.Now(); ; {
		p, err := in.lookAt(ctx, suspects, committed)
		if err != nil {
			return err
		}
		refused, refusal := p.judge(ctx, suspects)
		if len(refused) == 0 {
			return refusal
		}
		suspects, err = in.unmoved(ctx, refused, committed)
		if err != nil || len(suspects) == 0 {
			return err
		}
		described, err := group.Describe(ctx, in.cluster, in.app.ID)
		if err != nil {
			return err
		}
		// Only a running application can have got ahead of a deposed coordinator.
		doubtful := len(described.Members) > 0 || errors.Is(refusal, ErrShortChangelog)
		if len(suspects) == len(refused) && (!doubtful || time.Since(began) > Patience(in.app.SessionTimeout)) {
			return refusal
		}
		if err := backoff.Wait(ctx, in.cluster.Logger, "find where the tasks go on", refusal); err != nil {
			return err
		}
	}
}

// tasks lists those that the group assigns.
func (c *Catalog) tasks() (all []topology.Task) {
	for _, g := range c.Layout.Subtopologies {
		for partition := range c.Layout.TaskCount(g) {
			if !g.Global {
				all = append(all, c.Layout.Task(g, partition))
			}
		}
	}
	return all
}

func inputsOf(tasks ...topology.Task) (partitions []record.TopicPartition) {
	for _, task := range tasks {
		for _, input := range task.Inputs {
			partitions = append(partitions, input.TopicPartition)
		}
	}
	return partitions
}

// unmoved returns the tasks whose stable offsets are those that they were judged by. Another
// instance has run the others since, and its own checks have passed.
func (in *inspection) unmoved(ctx context.Context, tasks []topology.Task, judged Offsets) ([]topology.Task, error) {
	// Not every broker answers for a topic that does not exist.
	existing := slices.DeleteFunc(inputsOf(tasks...), func(tp record.TopicPartition) bool { return !in.catalog.exists(tp.Topic) })
	now, err := in.cluster.Committed(ctx, in.app.ID, existing, true)
	moved := func(tp record.TopicPartition) bool { return in.catalog.exists(tp.Topic) && now[tp].At != judged[tp].At }
	return slices.DeleteFunc(slices.Clone(tasks), func(task topology.Task) bool { return slices.ContainsFunc(inputsOf(task), moved) }), err
}

// positions is the ranges of some tasks' partitions, listed after their offsets were read.
type positions struct {
	*inspection
	offsets      Offsets
	starts, ends map[record.TopicPartition]int64
	// truncations holds the first lost offset of each input that has lost processed records.
	truncations map[record.TopicPartition]int64
}

func (in *inspection) lookAt(ctx context.Context, tasks []topology.Task, committed Offsets) (p *positions, err error) {
	var partitions []record.TopicPartition
	read := Offsets{}
	for _, task := range tasks {
		// An input that has no offset has no range to be in.
		for _, tp := range inputsOf(task) {
			if committed[tp].At >= 0 && in.catalog.exists(tp.Topic) {
				partitions = append(partitions, tp)
				read[tp] = committed[tp]
			}
		}
		for _, store := range task.Stores {
			if in.catalog.exists(store.Changelog) {
				partitions = append(partitions, record.TopicPartition{Topic: store.Changelog, Partition: task.ID.Partition})
			}
		}
	}
	p = &positions{inspection: in, offsets: committed}
	// A partition without a leader must hold up only its own task, which then checks itself.
	bounded, cancel := context.WithTimeout(ctx, cluster.OptionalTimeout)
	defer cancel()
	p.starts, _ = in.cluster.Offsets(bounded, cluster.Start, partitions)
	p.ends, _ = in.cluster.Offsets(bounded, cluster.End, partitions)
	p.truncations, _ = in.cluster.Truncations(bounded, Positions(read))
	return p, ctx.Err()
}

// rangeOf returns a partition's start and end, if both were listed.
func (p *positions) rangeOf(tp record.TopicPartition) (start, end int64, known bool) {
	start, hasStart := p.starts[tp]
	end, hasEnd := p.ends[tp]
	return start, end, hasStart && hasEnd
}

// judge returns the tasks that cannot go on, with the reasons of the first few. An error with no tasks is the brokers'.
func (p *positions) judge(ctx context.Context, tasks []topology.Task) (refused []topology.Task, _ error) {
	const mostReasons = 5
	var reasons []error
	var lost []record.TopicPartition
	for _, task := range tasks {
		missing := slices.DeleteFunc(inputsOf(task), func(tp record.TopicPartition) bool { return p.offsets[tp].At >= 0 })
		reason := p.checkRanges(task)
		// One reason is enough, and each of these costs a read.
		if len(missing) == len(task.Inputs) && len(reasons) == 0 {
			changelog, err := p.findState(ctx, task)
			if err != nil {
				return nil, err
			} else if changelog.Topic != "" {
				reason = p.catalog.StateWithoutOffsets(changelog, missing[0])
			}
		}
		missing = slices.DeleteFunc(missing, func(tp record.TopicPartition) bool { return !p.catalog.hasStarted(p.record, tp) })
		lost = append(lost, missing...)
		if reason != nil && len(reasons) < mostReasons {
			reasons = append(reasons, reason)
		}
		if reason != nil || len(missing) > 0 {
			refused = append(refused, task)
		}
	}
	return refused, errors.Join(append(reasons, p.catalog.offsetsLost(lost))...)
}

func (p *positions) checkRanges(task topology.Task) error {
	var errs []error
	var reached offsetmeta.Numbers
	for _, input := range task.Inputs {
		committed := p.offsets[input.TopicPartition]
		reached.Merge(committed.Metadata)
		if at, truncated := p.truncations[input.TopicPartition]; truncated {
			errs = append(errs, CheckTruncated(input, committed.At, at))
		} else if start, end, known := p.rangeOf(input.TopicPartition); known {
			errs = append(errs, p.catalog.CheckInRange(input, committed.At, start, end))
		}
	}
	for _, store := range task.Stores {
		changelog := record.TopicPartition{Topic: store.Changelog, Partition: task.ID.Partition}
		if _, end, known := p.rangeOf(changelog); known {
			entry := offsetmeta.ChangelogEntry(p.cluster.ID, store.Name, p.catalog.Topics[store.Changelog].ID)
			errs = append(errs, CheckChangelogEnd(changelog, end, reached.Value(entry)))
		}
	}
	return errors.Join(errs...)
}

// findState returns a partition of one of the task's changelogs that holds a row, or the zero one.
func (p *positions) findState(ctx context.Context, task topology.Task) (record.TopicPartition, error) {
	// The last records nearly always tell, and a changelog may be far too long to read for a refusal.
	const tail = 1000
	for _, store := range task.Stores {
		changelog := record.TopicPartition{Topic: store.Changelog, Partition: task.ID.Partition}
		start, end, known := p.rangeOf(changelog)
		if !known || start == end {
			continue
		}
		for _, from := range slices.Compact([]int64{max(start, end-tail), start}) {
			if found, err := p.leavesRows(ctx, changelog, from, end); found || err != nil {
				return changelog, err
			}
		}
	}
	return record.TopicPartition{}, nil
}

// leavesRows reports whether the last part of a changelog writes a row and does not delete it.
// Of very many rows it follows only some, so it can miss one, and never sees one too many.
func (p *positions) leavesRows(ctx context.Context, changelog record.TopicPartition, from, end int64) (bool, error) {
	const mostRows = 100_000
	rows := map[uint64]bool{}
	seed := maphash.MakeSeed()
	fetcher := fetch.New(p.cluster, unreadBudget)
	defer fetcher.Close()
	err := fetcher.Read(ctx, p.catalog.Topics[changelog.Topic], changelog.Partition, from, end, func(r *record.Raw) error {
		if key := maphash.Bytes(seed, r.Key); r.Value == nil {
			delete(rows, key)
		} else if len(rows) < mostRows {
			rows[key] = true
		}
		return nil
	})
	return len(rows) > 0, err
}

// checkUntracked judges an application that only releases before [meta.Started] have run. If this
// very layout is on record and the group has no offset at all, it either lost them or never got to
// commit one. Records in the topics that it writes decide.
func (in *inspection) checkUntracked(ctx context.Context) error {
	c := in.catalog
	hasOffsets := func(offsets Offsets) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(offsets)), func(offset cluster.Committed) bool { return offset.At >= 0 })
	}
	if in.record.Tracked || in.record.Layouts[c.fingerprint()] == 0 || hasOffsets(in.committed) || len(in.committed) == 0 {
		return nil
	}
	_, written := c.Layout.UserTopics()
	for _, topic := range c.Layout.Internal {
		written = append(written, topic.Name)
	}
	var partitions []record.TopicPartition
	for _, name := range written {
		partitions = append(partitions, cluster.Partitions(c.Topics[name])...)
	}
	empty, err := isEmpty(ctx, in.cluster, partitions)
	if err != nil {
		return err
	}
	// An instance may be making its first start at this moment.
	described, err := group.Describe(ctx, in.cluster, in.app.ID)
	if err != nil || len(described.Members) > 0 {
		return err
	}
	now, err := in.cluster.Committed(ctx, in.app.ID, c.AllInputs(), true)
	if err != nil || hasOffsets(now) {
		return err
	}
	if empty {
		in.cluster.Logger.Warn("the application has been started before, and its group has no offsets: " +
			"it begins as on a first start, since the topics that it is known to write are empty")
		return nil
	}
	return c.offsetsLost(c.AllInputs())
}
