package task

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/topology"
)

// Drop counts the records that one step let go for one reason.
type Drop struct {
	Step, Reason string
	// DeadLettered says that they went to a dead-letter topic.
	DeadLettered bool
	Count        int64
}

// deadLettered ends the reason of such records, until they are added up.
const deadLettered = ", dead-lettered"

// Pending counts the results that one step holds until time moves on.
type Pending struct {
	Step  string
	Count int64
}

// Totals is a snapshot of [Stats].
type Totals struct {
	Processed int64
	Dropped   []Drop
	Pending   []Pending
}

type counter struct {
	step, reason string // a gauge has no reason
	cell         *Int64State
	// cause is the error of the first record in the count, if that failed.
	cause error
}

// Stats gathers the committed counts of an application's tasks. It is safe for
// concurrent use.
type Stats struct {
	logger    *zap.Logger
	mu        sync.Mutex
	processed int64
	dropped   map[[2]string]int64
	// steps is by the nodes' indexes.
	steps map[int]StepCounts
	tasks map[taskid.ID]*taskStats
	// sampleUntil is the wall time up to which somebody wants the hot keys.
	sampleUntil atomic.Int64
}

// taskStats lasts while a task is active in this process.
type taskStats struct {
	Progress
	pending map[string]int64
	hotKeys []HotKey
	hotAt   int64
}

// task is called with the lock held.
func (s *Stats) task(id taskid.ID) *taskStats {
	if s.tasks[id] == nil {
		s.tasks[id] = &taskStats{Progress: Progress{StreamTime: record.NoTime}}
	}
	return s.tasks[id]
}

// NewStats returns empty stats, which log the first drop of each kind.
func NewStats(logger *zap.Logger) *Stats {
	return &Stats{logger: logger, dropped: map[[2]string]int64{}, steps: map[int]StepCounts{}, tasks: map[taskid.ID]*taskStats{}}
}

// Dropped returns the counter of records that the step lets go for a reason.
// Reasons are fixed text, never a record's content.
func (s *Step) Dropped(reason string) *Int64State {
	label := s.Node.Label()
	for _, c := range s.task.counters {
		if c.step == label && c.reason == reason {
			return c.cell
		}
	}
	cell := s.LocalInt64(0)
	s.task.counters = append(s.task.counters, counter{step: label, reason: reason, cell: cell})
	return cell
}

// dropFailed counts a record that failed.
func (s *Step) dropFailed(reason string, cause error) {
	cell, counters := s.Dropped(reason), s.task.counters
	if c := &counters[slices.IndexFunc(counters, func(c counter) bool { return c.cell == cell })]; cell.Get() == 0 {
		c.cause = cause
	}
	cell.Add(1)
}

// ReportPending publishes a cell as the number of results that the step holds.
func (s *Step) ReportPending(cell *Int64State) {
	s.task.counters = append(s.task.counters, counter{step: s.Node.Label(), cell: cell})
}

// tally is what one commit adds to the stats.
type tally struct {
	Progress
	dropped []Drop
	causes  []error // of those drops
	pending map[string]int64
	nodes   []*topology.Node
	steps   []StepCounts // of those nodes
}

func (t *Task) takeTally() tally {
	counts := tally{
		Progress: Progress{Processed: t.processed, StreamTime: t.streamTime},
		pending:  map[string]int64{}, nodes: t.config.Spec.Subtopology.Nodes, steps: t.takeStepCounts(),
	}
	t.processed = 0
	for _, c := range t.counters {
		if c.reason == "" {
			counts.pending[c.step] += c.cell.value
		} else if c.cell.value > 0 {
			counts.dropped = append(counts.dropped, Drop{Step: c.step, Reason: c.reason, Count: c.cell.value})
			counts.causes = append(counts.causes, c.cause)
			c.cell.value = 0
		}
	}
	return counts
}

func (s *Stats) publish(id taskid.ID, counts tally) {
	for i, drop := range counts.dropped {
		s.add(drop, counts.causes[i])
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.task(id)
	s.processed += counts.Processed
	t.Processed += counts.Processed
	t.StreamTime = counts.StreamTime
	t.pending = counts.pending
	for i, node := range counts.nodes {
		total := s.steps[node.Index]
		s.steps[node.Index] = StepCounts{
			Received:  total.Received + counts.steps[i].Received,
			Forwarded: total.Forwarded + counts.steps[i].Forwarded,
		}
	}
}

// Add counts dropped records.
func (s *Stats) Add(drop Drop) { s.add(drop, nil) }

func (s *Stats) add(drop Drop, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := [2]string{drop.Step, drop.Reason}
	if s.dropped[key] == 0 {
		s.logger.Warn("dropping records; more of this kind are only counted", zap.String("step", drop.Step),
			zap.String("reason", drop.Reason), zap.Error(cause))
	}
	s.dropped[key] += drop.Count
}

// Forget removes the numbers of a task that has left.
func (s *Stats) Forget(id taskid.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.tasks, id)
}

// Totals returns the counts so far, sorted by step.
func (s *Stats) Totals() Totals {
	s.mu.Lock()
	defer s.mu.Unlock()
	totals := Totals{Processed: s.processed}
	for key, count := range s.dropped {
		totals.Dropped = append(totals.Dropped, Drop{Step: key[0], Reason: key[1], Count: count})
	}
	slices.SortFunc(totals.Dropped, func(a, b Drop) int { return cmp.Or(cmp.Compare(a.Step, b.Step), cmp.Compare(a.Reason, b.Reason)) })
	for i := range totals.Dropped {
		drop := &totals.Dropped[i]
		drop.Reason, drop.DeadLettered = strings.CutSuffix(drop.Reason, deadLettered)
	}
	pending := map[string]int64{}
	for _, t := range s.tasks {
		for step, count := range t.pending {
			pending[step] += count
		}
	}
	for _, step := range slices.Sorted(maps.Keys(pending)) {
		totals.Pending = append(totals.Pending, Pending{Step: step, Count: pending[step]})
	}
	return totals
}
