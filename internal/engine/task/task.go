// Package task runs one sub-topology on one partition, with no Kafka in sight. Operators
// see a task through [Step], and the two shells through [Task].
//
// A shell (the Kafka runtime or the test driver) feeds a task records and clock
// ticks, and takes its output. To commit, the shell calls Flush, Drain and Seal,
// commits the records with the offsets, and calls ApplyCommit. The task may carry
// on between the last two. To abort, the shell closes the task and makes a new
// one over the same state.
package task

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
)

// Config is what a task needs from its shell.
type Config struct {
	// Context ends when the task is revoked.
	Context context.Context
	Layout  *topology.Layout
	Spec    topology.Task
	// State holds exactly the committed state that belongs to Offsets.
	State *bytestore.State
	// Offsets has an entry for each input.
	Offsets []Offset
	// Topic describes a topic that the task writes.
	Topic func(name string) (*Destination, error)
	// Global returns the store of a global table.
	Global func(*topology.Store) *bytestore.Store
	Now    func() time.Time
	// Wake asks the shell, from any goroutine, to call Tick soon.
	Wake  func()
	Stats *taskstats.Stats
	// Tracing is nil unless records are traced.
	Tracing Tracing
	// Overflow, if set, takes all output but changelog records, which wait for Drain.
	Overflow Overflow
	// Replay is what an earlier incarnation of the task asked for, if anything.
	Replay *Replay
	// AtLeastOnce says that changelog records can outlive the commit that made them.
	AtLeastOnce bool
	// TornCommit says that some have, so that State is ahead of Offsets. See [Step.Repair].
	TornCommit bool
	// Watermarks is where the shell publishes its polls. Nil is an exchange where none ever comes.
	Watermarks *watermark.Exchange
	// Waits bounds how long inputs hold time back. An IdleAfter of zero is one second.
	Waits watermark.Config
	// Signature, if set, is the value of each dead letter's SignatureHeader.
	Signature []byte
	// Muted says that the application is a shadow. WriteOut, if set, is what its cut-over has asked of the task.
	Muted    bool
	WriteOut *WriteOut
	// SinkTopics is needed only by a task that feeds a sink outside Kafka.
	SinkTopics SinkTopics
}

// Offset is an input's position, with the task's clocks as metadata.
type Offset struct {
	At       int64
	Metadata string
	// LeaderEpoch is the shell's. A task neither reads nor sets it.
	LeaderEpoch record.LeaderEpoch
}

// Task is a running sub-topology. One goroutine at a time may use it, except where a method
// says otherwise. Its state, numbers and input positions always describe the same records.
type Task struct {
	config Config
	ctx    context.Context
	cancel context.CancelFunc
	// wall is the wall clock, as read at the start of the shell's current call.
	wall, startedAt int64

	inputs []*input
	steps  []*Step // inputs first
	hooks  hookSet
	// shared holds what several steps use, such as a store's typed view.
	shared map[any]any

	scope   typedstore.Scope
	caches  cacheSet
	numbers *numberSet
	output  outputBuffer
	undo    undoLog
	// batchBytes is the growth after which the task returns to its shell.
	batchBytes int

	processor processor
	failures  failureHandler
	commit    commitState

	time   eventTime
	orders orderState

	muted    atomic.Bool
	writeOut writeOutState

	counters counters
	hotKeys  taskstats.KeySampler
	// tracer is nil unless records are traced.
	tracer   *recordTracer
	activity activity
}

// commitState is a task's part in the commit that is on its way, and in the next.
type commitState struct {
	// The sealed work is the front of the state's log.
	sealedWrites, sealedBytes int
	sealedCounts              taskstats.Tally
	// storedInput stands in for the growth, since the seal, of values that are not yet encoded.
	storedInput int
	deleteTimes safeDeleteTimes
	// timedOut says that an idle timeout has fired since the seal.
	timedOut bool
}

// New starts a task's steps.
func New(config Config) (*Task, error) {
	config.Waits.IdleAfter = cmp.Or(config.Waits.IdleAfter, time.Second)
	config.Watermarks = cmp.Or(config.Watermarks, watermark.NewExchange())
	t := &Task{config: config, shared: map[any]any{}, numbers: newNumberSet(), caches: make(cacheSet, len(config.Spec.Stores))}
	t.ctx, t.cancel = context.WithCancel(context.WithValue(t.startMuted(config.Context), applicationKey{}, config.Layout.App))
	t.readWallClock()
	t.startedAt = t.wall
	t.scope.WriteThrough = config.Replay != nil
	t.batchBytes = largestBatch
	t.output = outputBuffer{state: config.State, partition: config.Spec.ID.Partition, overflow: config.Overflow}
	t.undo = undoLog{scope: &t.scope, state: config.State, output: &t.output, numbers: t.numbers}
	t.processor = processor{task: t, streamTime: record.NoTime}
	t.failures = failureHandler{task: t, replay: config.Replay, retries: retries{failedAt: t.wall}}
	t.counters = counters{numbers: t.numbers}
	t.hotKeys = taskstats.KeySampler{
		Stats:  config.Stats,
		Task:   config.Spec.ID,
		Topic:  func(input int) string { return t.inputs[input].Topic },
		Decode: func(input int, key []byte) any { return t.inputs[input].decodeKey(key) },
	}
	// Every instance reads a global table, from its start, so its spans would be noise.
	if config.Tracing != nil && !config.Spec.Subtopology.Global {
		t.tracer = &recordTracer{Tracer: config.Tracing(config.Spec), ctx: t.ctx}
	}
	if err := t.start(); err != nil {
		t.Close()
		return nil, fmt.Errorf("start task %s: %w", config.Spec.ID, err)
	}
	return t, nil
}

func (t *Task) start() error {
	for i, spec := range t.config.Spec.Inputs {
		offset := t.config.Offsets[i]
		in := &input{
			Input: spec, index: i, position: offset.At, fetched: offset.At, end: unknownEnd, activeAt: t.wall,
			bound: orders.NoBound, floor: record.NoTime, maxWait: t.config.Waits.MaxWait.Milliseconds(), wall: &t.wall,
		}
		in.time = t.numbers.loaded.Merge(offset.Metadata)
		t.processor.streamTime = max(t.processor.streamTime, in.time)
		t.inputs = append(t.inputs, in)
	}
	if err := t.output.openChangelogs(t.config.Topic); err != nil {
		return err
	}
	for i, node := range t.config.Spec.Subtopology.Nodes {
		t.steps = append(t.steps, &Step{Node: node, task: t, index: int32(i)})
	}
	t.time.open(t)
	t.orders.open(t)
	// Downstream first, so that each step finds its receivers ready.
	for _, step := range slices.Backward(t.steps) {
		step.MarkActive()
		if err := Protect(func() error { return step.Node.Operator.(Operator)(step) }); err != nil {
			return fmt.Errorf("step %s: %w", step.Node.Label(), err)
		}
	}
	t.caches = slices.DeleteFunc(t.caches, func(c typedstore.Cache) bool { return c == nil })
	t.processor.warmer.open(t.caches)
	t.hooks.collect(t.steps)
	if err := t.time.connect(); err != nil {
		return err
	}
	t.writeOut.open(t)
	t.keepMutedLetters()
	// What the task starts from is committed.
	t.commit.deleteTimes.seal()
	t.commit.deleteTimes.commit()
	return t.numbers.checkMetadataSize(t.config.Spec.Subtopology)
}

// Close cancels the task's calls and drops everything that is not committed.
func (t *Task) Close() {
	t.cancel()
	for _, step := range t.steps {
		for _, hook := range step.hooks.onClose {
			hook()
		}
	}
	t.config.State.Discard()
}

// Feeding and running.

// Enqueue adds records to an input, which is an index into the spec's inputs.
func (t *Task) Enqueue(index int, batch Batch) {
	t.hotKeys.Add(index, batch.Records)
	t.enqueue(t.inputs[index], batch)
}

// End is where a partition ended at some wall time.
type End struct {
	// Stable is the last stable offset. HighWatermark is past it while a transaction is open.
	Stable, HighWatermark int64
	At                    int64
}

// ObserveEnd tells the task where an input ends. While that is unknown, at -1, the task treats the input as lagging.
func (t *Task) ObserveEnd(index int, end End) {
	in := t.inputs[index]
	in.end = min(end.Stable, in.limit())
	in.endAtBound()
	if end.Stable == unknownEnd {
		return
	}
	in.realEnd = max(in.realEnd, end.HighWatermark)
	in.highWatermark = min(in.realEnd, in.limit())
	t.noteArrival(in, in.end)
	open := in.highWatermark > max(in.fetched, in.end)
	if open && in.arrivals != nil && in.writers == nil {
		in.unstable.Advance(in.fetched)
		in.unstable.Push(in.highWatermark, &watermark.Progress{CaughtUp: t.config.Watermarks.Stamp()})
	}
	// In an internal topic, the poll tells whether the writer of an open transaction has anything to send.
	empty := !in.lagging() && (!open || in.writers != nil)
	if empty && (!t.orders.wallStopped() || t.orders.order.AwaitIdle) {
		in.emptyAt = end.At
	}
}

func (t *Task) noteArrival(in *input, end int64) {
	if in.arrivals != nil && in.arrivals.IsNew(end) {
		in.arrivals.Note(end, watermark.Arrival{Stamp: t.config.Watermarks.Stamp(), Wall: t.config.Now().UnixMilli()})
	}
}

// Process handles up to limit records. It stops early once interrupt is set, an input must be
// waited for, or the records have taken a batch's worth of memory. It returns how many it
// handled. See [Failure] for what an error means.
func (t *Task) Process(limit int, interrupt *atomic.Bool) (int, error) {
	t.readWallClock()
	t.time.readSnapshot()
	if t.WritingOut() {
		return 0, nil
	}
	return t.processor.run(limit, interrupt)
}

// Tick runs the work that depends on the wall clock or on finished calls.
func (t *Task) Tick() error {
	t.readWallClock()
	t.hotKeys.Tick(t.wall)
	if t.waiting() {
		return nil
	}
	t.time.readSnapshot()
	if t.WritingOut() {
		return t.failures.background(tickWork, t.writeOut.batch)
	}
	if len(t.hooks.onTick) > 0 {
		if err := t.failures.background(tickWork, t.hooks.tick); err != nil || t.waiting() {
			return err
		}
	}
	return t.processor.settle()
}

// FollowWatermarks runs the work that the latest poll has made due. Tick does that too.
func (t *Task) FollowWatermarks() error {
	t.readWallClock()
	t.time.readSnapshot()
	if t.waiting() {
		return nil
	}
	return t.processor.settle()
}

func (t *Task) readWallClock() { t.wall = t.config.Now().UnixMilli() }

// waiting reports whether failed work has yet to be tried again.
func (t *Task) waiting() bool { return t.failures.retries.waiting(t.wall) }

func (t *Task) stepOf(n *topology.Node) *Step {
	return t.steps[slices.Index(t.config.Spec.Subtopology.Nodes, n)]
}

func (t *Task) activeStep() *Step { return t.steps[t.activity.step] }

// Committing.

// Flush empties the caches into the output, from upstream to downstream.
func (t *Task) Flush() error {
	t.readWallClock()
	for again := true; again; again = !t.caches.clean() {
		for _, cache := range t.caches {
			if err := Protect(cache.Flush); err != nil {
				return t.failures.flushFailed(err)
			}
		}
		if !t.waiting() {
			if err := t.processor.settle(); err != nil {
				return err
			}
		}
	}
	for _, sink := range t.time.sinks {
		if err := sink.report(); err != nil {
			return err
		}
	}
	t.orders.answer()
	return t.config.State.Err()
}

// Changed reports whether the task has anything to commit.
func (t *Task) Changed() bool {
	consumed := slices.ContainsFunc(t.inputs, func(in *input) bool { return in.consumed })
	written := len(t.config.State.Log()) > t.commit.sealedWrites || !t.caches.clean()
	return consumed || written || t.numbers.changed || t.output.produced || t.orders.answerDue()
}

// Drain passes on the outputs and changelog records made since the last call.
// The *Output and its bytes are valid only during a call of send.
func (t *Task) Drain(send func(*Output)) { t.output.drain(send) }

// Seal ends the work of one commit, after Flush and Drain. It returns the
// position of each input.
func (t *Task) Seal() []Offset {
	t.commit.sealedWrites = len(t.config.State.Log())
	t.commit.sealedBytes = t.config.State.LogBytes()
	t.commit.sealedCounts = t.counters.take(t.processor.streamTime)
	t.commit.storedInput = 0
	t.commit.timedOut = false
	t.commit.deleteTimes.seal()
	t.output.produced = false
	t.numbers.changed = false
	numbers := t.numbers.entries(t.config.Spec.Subtopology)
	offsets := make([]Offset, len(t.inputs))
	for i, in := range t.inputs {
		in.consumed = false
		offsets[i] = Offset{At: in.seal(), Metadata: offsetmeta.Encode(in.time, numbers)}
	}
	t.orders.seal(offsets)
	return offsets
}

// Commit is what a shell has learnt from a commit that succeeded. It is saved with the
// state, as the checkpoint by which the next owner of the directory checks it.
type Commit struct {
	// ChangelogEnds holds, by topic, the offset after the last record of each changelog that was written.
	ChangelogEnds map[string]int64
	// CaughtUp is a wall time by which nobody else had written to the changelogs.
	CaughtUp int64
	// Inputs holds the input positions that the state now reflects.
	Inputs map[string]bytestore.Position
}

// ApplyCommit applies the sealed writes to the state, once Kafka holds them.
func (t *Task) ApplyCommit(c Commit) error {
	for _, store := range t.config.State.Stores() {
		if end, written := c.ChangelogEnds[store.Changelog]; written {
			store.Position.Offset = end
			store.Position.LeaderEpoch = record.LeaderEpoch{} // A producer is not told it.
		}
		store.Position.CaughtUp = max(store.Position.CaughtUp, c.CaughtUp)
	}
	t.config.State.Checkpoint.Inputs = c.Inputs
	t.config.Stats.Publish(t.config.Spec.ID, t.commit.sealedCounts)
	if err := t.config.State.CommitFirst(t.commit.sealedWrites); err != nil {
		return err
	}
	t.undo.begin() // Or a run of undecodable records would grow the journal without end.
	t.output.committed(t.commit.sealedWrites)
	t.commit.sealedWrites = 0
	t.commit.sealedBytes = 0
	t.commit.sealedCounts = taskstats.Tally{}
	t.commit.deleteTimes.commit()
	t.failures.endReplayIfDone()
	for _, in := range t.inputs {
		in.commitApplied()
	}
	return nil
}

// Memory.

// UncommittedBytes estimates the memory that only the next seal and commit can free.
func (t *Task) UncommittedBytes() int {
	return t.config.State.LogBytes() - t.commit.sealedBytes + t.CoalescingBytes()
}

// CoalescingBytes is the part of UncommittedBytes that is in changed rows, into which more updates can fold until the seal.
func (t *Task) CoalescingBytes() int {
	_, dirty := t.caches.dirty()
	return t.commit.storedInput + dirty
}

// LimitBatches sets how much memory one call of Process, or one batch of a step's held results,
// may take before it ends. With zero, held results stay where they are, and the task asks for a tick.
func (t *Task) LimitBatches(bytes int) {
	t.batchBytes = min(bytes, largestBatch)
	t.scope.CommitFull = bytes == 0
}

// growth rises with the memory that the task's work takes. Only its change within one call of the shell has a meaning.
func (t *Task) growth() int {
	return t.output.sentBytes + t.config.State.LogBytes() + t.scope.CacheGrowth
}

// TrimCaches evicts unchanged rows until those of all caches together fit in size bytes. It may be called between any two records.
func (t *Task) TrimCaches(size int) { t.caches.trim(size) }

// Failures.

// RetryAt returns the wall time at which failed work is tried again, if any is waiting.
func (t *Task) RetryAt() (at int64, waiting bool) { return t.failures.retries.retryAt, t.waiting() }

// WriteThrough reports whether the task is in a write-through replay.
func (t *Task) WriteThrough() bool { return t.scope.WriteThrough }

// NextReplay returns a request to replay, in write-through mode, all that the task has done since its last commit.
func (t *Task) NextReplay() *Replay {
	next := t.failures.replay.extendedTo(t.inputs)
	if t.commit.timedOut {
		// All the task's timeouts start again, and one may have to wait for another.
		for _, c := range t.time.clocks {
			next.IdleTimeout = max(next.IdleTimeout, c.idleAfter)
		}
	}
	return next
}

// UnfinishedReplay returns the replay that the task is in, or nil.
func (t *Task) UnfinishedReplay() *Replay { return t.failures.replay }

// Looking in.

// Spec describes the task.
func (t *Task) Spec() topology.Task { return t.config.Spec }

// Position returns the first offset of an input that is not yet processed.
func (t *Task) Position(index int) int64 { return t.inputs[index].committable() }

// ActiveCalls returns how many calls the task's steps are waiting for.
func (t *Task) ActiveCalls() (total int) {
	for _, s := range t.steps {
		if s.hooks.activeCalls != nil {
			total += s.hooks.activeCalls()
		}
	}
	return total
}

// WatermarkHolders names the upstream tasks that a record waits for, or that keep this task's clocks
// behind the records which it has seen. It also names an open transaction that a record waits for.
func (t *Task) WatermarkHolders() []string { return t.time.holders() }

// Activity names the step last entered and the offset last taken up. Any goroutine may call it.
func (t *Task) Activity() (step string, offset int64) {
	index, offset := t.activity.sample()
	return t.steps[index].Node.Label(), offset
}

// Inspect returns the typed store that the task's steps opened for def, or nil.
func (t *Task) Inspect(def *topology.Store) any { return t.shared[def] }
