// Package task runs one sub-topology on one partition, with no Kafka in sight.
//
// A shell (the Kafka runtime or the test driver) feeds a task records and clock
// ticks, and takes its output. To commit, the shell calls Flush, Drain and Seal,
// commits the records with the offsets, and calls Committed. The task may carry
// on between the last two. To abort, the shell closes the task and makes a new
// one over the same state.
//
// One goroutine at a time may use a task, except where a method says otherwise.
package task

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
)

// Config is what a task needs from its shell.
type Config struct {
	// Context ends when the task is being taken away.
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
	Stats *Stats
	// Tracing is nil unless records are traced.
	Tracing Tracing
	// Spare, if set, lets tasks share the memory in which output waits for Drain.
	Spare *sync.Pool
	// Replay is what an earlier incarnation of the task asked for, if anything.
	Replay *Replay
	// AtLeastOnce says that changelog records can outlive the commit that made them.
	AtLeastOnce bool
	// PaceWatermarks limits the rate of progress markers on wide topics.
	PaceWatermarks bool
	// IdleAfter is how long an input must have no lag before it stops holding
	// back time. Zero is one second.
	IdleAfter time.Duration
	// Signature, if set, is the value of each dead letter's SignatureHeader.
	Signature []byte
}

// Offset is an input's position, with the task's clocks as metadata.
type Offset struct {
	At       int64
	Metadata string
}

// Task is a running sub-topology.
type Task struct {
	config Config
	ctx    context.Context
	cancel context.CancelFunc
	scope  typedstore.Scope
	inputs []*input
	steps  []*Step // inputs first
	caches []typedstore.Cache
	shared map[any]any

	outbox
	cells
	hooks
	failures
	traces

	outlets         []*outlet
	keySample       *keySample
	beacons         []*beacon
	horizons        []*horizon
	wall, startedAt int64
	streamTime      int64
	// current is the input whose record is in hand, or nil.
	current *input
	// unsettled is set while clocks and stream-time hooks have yet to see the
	// latest record or marker.
	unsettled bool
	// storedInput stands in for the growth of values that are not yet encoded.
	storedInput int
	consumed    bool
	processed   int64
	sealed      sealed

	activeStep   atomic.Int32
	activeOffset atomic.Int64
}

// New starts a task's steps.
func New(config Config) (*Task, error) {
	if config.IdleAfter == 0 {
		config.IdleAfter = time.Second
	}
	t := &Task{config: config, shared: map[any]any{}, streamTime: record.NoTime, wall: config.Now().UnixMilli()}
	t.ctx, t.cancel = context.WithCancel(config.Context)
	t.openTraces()
	t.spare = cmp.Or(config.Spare, &sync.Pool{})
	t.caches = make([]typedstore.Cache, len(config.Spec.Stores))
	t.scope.WriteThrough = config.Replay != nil
	t.failedAt = t.wall
	t.startedAt = t.wall
	if err := t.start(); err != nil {
		t.Close()
		return nil, fmt.Errorf("start task %s: %w", config.Spec.ID, err)
	}
	return t, nil
}

func (t *Task) start() error {
	t.openInputs()
	if err := t.openChangelogs(); err != nil {
		return err
	}
	for i, node := range t.config.Spec.Subtopology.Nodes {
		t.steps = append(t.steps, &Step{Node: node, task: t, index: int32(i)})
	}
	// Downstream first, so that each step finds its receivers ready.
	for _, step := range slices.Backward(t.steps) {
		step.MarkActive()
		if err := Protect(func() error { return step.Node.Operator.(Operator)(step) }); err != nil {
			return fmt.Errorf("step %s: %w", step.Node.Label(), err)
		}
	}
	t.caches = slices.DeleteFunc(t.caches, func(c typedstore.Cache) bool { return c == nil })
	t.collectHooks()
	if err := t.openProgress(); err != nil {
		return err
	}
	t.sealHorizons()
	t.commitHorizons() // What the task starts from is committed.
	return t.checkMetadataSize()
}

// Spec describes the task.
func (t *Task) Spec() topology.Task { return t.config.Spec }

// Close cancels the task's calls and drops everything that is not committed.
func (t *Task) Close() {
	t.cancel()
	for _, step := range t.steps {
		for _, hook := range step.onClose {
			hook()
		}
	}
	t.config.State.Discard()
}

// Process handles up to limit records, and stops early once interrupt is set or
// an input must be waited for. It returns how many it handled. See [Failure]
// for what an error means.
func (t *Task) Process(limit int, interrupt *atomic.Bool) (int, error) {
	t.wall = t.config.Now().UnixMilli()
	for done := 0; done < limit; done++ {
		if t.unsettled && !t.waiting() {
			if err := t.settle(); err != nil {
				return done, err
			}
		}
		if t.waiting() || t.backpressured() || interrupt.Load() {
			return done, nil
		}
		if progressed, err := t.processNext(); err != nil || !progressed {
			return done, err
		}
	}
	return limit, nil
}

// Tick runs the work that depends on the wall clock or on finished calls.
func (t *Task) Tick() error {
	t.wall = t.config.Now().UnixMilli()
	t.reportHotKeys()
	if t.waiting() {
		return nil
	}
	for _, clock := range t.clocks {
		clock.noteDelays()
	}
	if len(t.tickHooks) > 0 {
		if err := t.background(tickWork, t.runTickHooks); err != nil || t.waiting() {
			return err
		}
	}
	return t.settle()
}

// Flush empties the caches into the output, from upstream to downstream.
func (t *Task) Flush() error { return t.FlushTo(nil) }

// FlushTo is Flush, and may Drain into send as it goes. After an error, what it
// has drained must not be committed.
func (t *Task) FlushTo(send func(*Output)) error {
	if t.scope.WriteThrough { // A failure may take outputs back.
		send = nil
	}
	t.wall = t.config.Now().UnixMilli()
	for again := true; again; again = t.dirtyRows() > 0 {
		for _, cache := range t.caches {
			t.overflow = send
			err := Protect(cache.Flush)
			t.overflow = nil
			if err != nil {
				return t.flushFailed(err)
			}
		}
		if !t.waiting() {
			if err := t.settle(); err != nil {
				return err
			}
		}
	}
	if err := t.sendMarkers(); err != nil {
		return err
	}
	return t.config.State.Err()
}

func (t *Task) dirtyRows() (total int) {
	for _, cache := range t.caches {
		rows, _ := cache.Dirty()
		total += rows
	}
	return total
}

// Changed reports whether the task has anything to commit.
func (t *Task) Changed() bool {
	return t.consumed || t.cellsChanged || t.produced || len(t.config.State.Log()) > t.sealed.writes || t.dirtyRows() > 0
}

// UncommittedBytes estimates the memory that only the next seal and commit can free.
func (t *Task) UncommittedBytes() int {
	total := t.config.State.LogBytes() - t.sealed.bytes + t.storedInput
	for _, cache := range t.caches {
		_, bytes := cache.Dirty()
		total += bytes
	}
	return total
}

// TrimCaches evicts unchanged rows until the caches together fit in size bytes.
func (t *Task) TrimCaches(size int) {
	total := 0
	for _, cache := range t.caches {
		total += cache.Size()
	}
	if total <= size {
		return
	}
	// A little below the limit, so that sweeps are rare.
	keep := 0.9 * float64(size) / float64(total)
	for _, cache := range t.caches {
		cache.Trim(int(keep * float64(cache.Size())))
	}
}

// sealed is the work that is on its way to Kafka.
type sealed struct {
	writes, bytes int
	counts        tally
}

// Seal ends the work of one commit, after Flush and Drain. It returns the
// position of each input.
func (t *Task) Seal() []Offset {
	t.sealed = sealed{writes: len(t.config.State.Log()), bytes: t.config.State.LogBytes(), counts: t.takeTally()}
	t.storedInput = 0
	t.consumed = false
	t.produced = false
	t.cellsChanged = false
	t.sealHorizons()
	offsets := make([]Offset, len(t.inputs))
	saved := t.savedCells()
	for i, in := range t.inputs {
		offsets[i] = Offset{At: in.position, Metadata: offsetmeta.Encode(in.time, saved)}
	}
	return offsets
}

// Committed applies the sealed writes to the state, once Kafka holds them. The
// shell sets each store's Position and the state's Proof first.
func (t *Task) Committed() error {
	t.config.Stats.publish(t.config.Spec.ID, t.sealed.counts)
	if err := t.config.State.CommitFirst(t.sealed.writes); err != nil {
		return err
	}
	t.journal = t.journal[:0] // Or a run of undecodable records would grow it without end.
	t.logSent = t.logSent - t.sealed.writes
	t.sealed = sealed{}
	t.commitHorizons()
	for _, b := range t.beacons {
		b.committed()
	}
	t.relax()
	return nil
}

// Position returns the first offset of an input that is not yet processed.
func (t *Task) Position(index int) int64 { return t.inputs[index].position }

// Activity names the step last entered and the offset last taken up. Any
// goroutine may call it.
func (t *Task) Activity() (step string, offset int64) {
	return t.steps[t.activeStep.Load()].Node.Label(), t.activeOffset.Load()
}

// Inspect returns the typed store that the task's steps opened for def, or nil.
func (t *Task) Inspect(def *topology.Store) any { return t.shared[def] }
