// Package taskstats adds up what an application's tasks have committed: records processed
// and dropped, results held, and hot keys. Tasks publish to it, and the shells read it.
package taskstats

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
)

// Drop counts the records that one step let go for one reason.
type Drop struct {
	Step, Reason string
	// DeadLettered says that they went to a dead-letter topic.
	DeadLettered bool
	Count        int64
}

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
	// Muted counts by output what a shadow has not sent, and WrittenOut by table what a cut-over has had it send.
	Muted, WrittenOut map[string]int64
}

// StepCounts is how many records have passed one step.
type StepCounts struct{ Received, Forwarded int64 }

// Progress is what one task has committed.
type Progress struct {
	Processed int64
	// StreamTime is record.NoTime before the first record.
	StreamTime int64
}

// Tally is what one commit of one task adds.
type Tally struct {
	Progress
	Dropped []CausedDrop
	// Pending is by step, and replaces the task's last.
	Pending map[string]int64
	// Steps is by the index of each step's node in the plan.
	Steps map[int]StepCounts
	// These add to those of [Totals].
	Muted, WrittenOut map[string]int64
}

// CausedDrop is a drop with the error of its first record, if that failed.
type CausedDrop struct {
	Drop
	Cause error
}

// Stats gathers the committed counts of an application's tasks. Any goroutine may use it.
// Work that is not committed is never counted, so a replay counts nothing twice.
type Stats struct {
	logger *zap.Logger
	// sampleUntil is the wall time up to which somebody wants the hot keys.
	sampleUntil atomic.Int64

	mu        sync.Mutex
	processed int64
	// dropped is keyed by drops whose Count is zero.
	dropped map[Drop]int64
	steps   map[int]StepCounts
	tasks   map[taskid.ID]*activeTask
	// These are nil until something is counted.
	muted, writtenOut map[string]int64
	sinks             map[string]SinkCounts
}

// activeTask lasts while a task is active in this process.
type activeTask struct {
	Progress
	pending map[string]int64
	hotKeys []HotKey
	hotAt   int64
}

// New returns empty stats, which log the first drop of each kind.
func New(logger *zap.Logger) *Stats {
	return &Stats{
		logger: logger, dropped: map[Drop]int64{}, steps: map[int]StepCounts{}, tasks: map[taskid.ID]*activeTask{},
		sinks: map[string]SinkCounts{},
	}
}

// Logger returns the logger of the application's tasks.
func (s *Stats) Logger() *zap.Logger { return s.logger }

// task is called with the lock held.
func (s *Stats) task(id taskid.ID) *activeTask {
	if s.tasks[id] == nil {
		s.tasks[id] = &activeTask{Progress: Progress{StreamTime: record.NoTime}}
	}
	return s.tasks[id]
}

// Publish adds the counts of a commit that has succeeded.
func (s *Stats) Publish(id taskid.ID, tally Tally) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, drop := range tally.Dropped {
		s.add(drop)
	}
	s.processed += tally.Processed
	s.muted = addCounts(s.muted, tally.Muted)
	s.writtenOut = addCounts(s.writtenOut, tally.WrittenOut)
	t := s.task(id)
	t.Processed += tally.Processed
	t.StreamTime = tally.StreamTime
	t.pending = tally.Pending
	for node, counts := range tally.Steps {
		total := s.steps[node]
		total.Received += counts.Received
		total.Forwarded += counts.Forwarded
		s.steps[node] = total
	}
}

func addCounts(total, more map[string]int64) map[string]int64 {
	if total == nil {
		return maps.Clone(more)
	}
	for name, count := range more {
		total[name] += count
	}
	return total
}

// Add counts records that a shell has dropped before any task saw them.
func (s *Stats) Add(drop Drop) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.add(CausedDrop{Drop: drop})
}

func (s *Stats) add(drop CausedDrop) {
	kind := drop.Drop
	kind.Count = 0
	if s.dropped[kind] == 0 {
		s.logger.Warn("dropping records; more of this kind are only counted",
			zap.String("step", drop.Step), zap.String("reason", describe(kind)), zap.Error(drop.Cause))
	}
	s.dropped[kind] += drop.Count
}

// describe gives a drop's reason, and where its records went.
func describe(drop Drop) string {
	if drop.DeadLettered {
		return drop.Reason + ", dead-lettered"
	}
	return drop.Reason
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
	totals := Totals{Processed: s.processed, Muted: maps.Clone(s.muted), WrittenOut: maps.Clone(s.writtenOut)}
	for drop, count := range s.dropped {
		drop.Count = count
		totals.Dropped = append(totals.Dropped, drop)
	}
	slices.SortFunc(totals.Dropped, func(a, b Drop) int {
		return cmp.Or(cmp.Compare(a.Step, b.Step), cmp.Compare(describe(a), describe(b)))
	})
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

// Steps returns the counts so far of a plan with so many nodes.
func (s *Stats) Steps(nodes int) []StepCounts {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := make([]StepCounts, nodes)
	for i := range counts {
		counts[i] = s.steps[i]
	}
	return counts
}

// Progress returns what a task has committed since it became active here.
func (s *Stats) Progress(id taskid.ID) Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tasks[id]; t != nil {
		return t.Progress
	}
	return Progress{StreamTime: record.NoTime}
}
