package task

import (
	"context"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
)

// Operator starts one step inside one task: it opens stores, finds its
// receivers with [Forward], and registers its own with [Receive].
//
// An operator keeps all changing state in stores and in cells. Those are what a
// task can commit, and undo when a record fails.
type Operator func(*Step) error

// Step is a node's place in a task.
type Step struct {
	Node *topology.Node

	task      *Task
	index     int32
	receivers map[int]any
	stepHooks
	// sentAt is the wall time of the step's last output to Kafka.
	sentAt int64
}

// Attached reports whether anything listens to a port.
func (s *Step) Attached(port int) bool { return len(s.attached(port)) > 0 }

// inlet is one input of a step.
type inlet struct {
	step  *Step
	input int
}

func (s *Step) attached(port int) (inlets []inlet) {
	for _, child := range s.task.steps[s.index+1:] {
		for i, edge := range child.Node.Inputs {
			if child.receivers[i] != nil && edge == (topology.Edge{From: s.Node, Port: port}) {
				inlets = append(inlets, inlet{step: child, input: i})
			}
		}
	}
	return inlets
}

// Read gives a source step a reader for each of its input partitions.
func (s *Step) Read(open func(record.TopicPartition) Reader) {
	for _, in := range s.task.inputs {
		if slices.Contains(in.Sources, s.Node) {
			in.readers = slices.Insert(in.readers, 0, boundReader{Reader: open(in.TopicPartition), step: s})
		}
	}
}

// MarkActive marks the step as the one to blame for what fails next. Call it before
// user code or a serde runs, and again after forwarding.
func (s *Step) MarkActive() { s.task.activeStep.Store(s.index) }

// Context ends when the task is taken away. It holds the span of the work in hand,
// except for a step that makes calls, which may ask from any goroutine.
func (s *Step) Context() context.Context {
	if s.activeCalls != nil {
		return s.task.ctx
	}
	return s.task.workCtx
}

// Layout returns the application's topics.
func (s *Step) Layout() *topology.Layout { return s.task.config.Layout }

// TaskPartition returns the task's partition number.
func (s *Step) TaskPartition() int32 { return s.task.config.Spec.ID.Partition }

// Scope returns what the task's stores share. A step that changes something
// outside stores and cells raises its Touched, so that a failure replays the task.
func (s *Step) Scope() *typedstore.Scope { return &s.task.scope }

// Wall returns the wall clock, as read at the start of this run of records.
func (s *Step) Wall() int64 { return s.task.wall }

// Now reads the wall clock afresh.
func (s *Step) Now() int64 { return s.task.config.Now().UnixMilli() }

// StreamTime returns the largest timestamp that the task has taken up.
func (s *Step) StreamTime() int64 { return s.task.streamTime }

// Origin returns the place of the input record in hand. There is none in a
// flush or a hook.
func (s *Step) Origin() (from record.TopicPartition, offset int64, ok bool) {
	if in := s.task.current; in != nil {
		return in.TopicPartition, in.head().Offset, true
	}
	return from, -1, false
}

// Wake asks for a tick soon. Any goroutine may call it.
func (s *Step) Wake() { s.task.config.Wake() }

// Bytes returns the bytes of one of the task's stores, or of a global table,
// where only GetCommitted may be used. Writes to it can always be undone.
func (s *Step) Bytes(def *topology.Store) *bytestore.Store {
	if i := slices.Index(s.Node.Subtopology.Stores, def); i >= 0 {
		return s.task.config.State.Stores()[i]
	}
	return s.task.config.Global(def)
}

// Cache has the task flush and trim a cache that is no typed store.
func (s *Step) Cache(c typedstore.Cache) { s.task.caches = append(s.task.caches, c) }

