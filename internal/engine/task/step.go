package task

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Operator starts one step inside one task: it opens stores, finds its
// receivers with [Forward], and registers its own with [Receive].
//
// An operator keeps all changing state in stores and in [Int64State] numbers. Those are
// what a task can commit, and undo when a record fails.
type Operator func(*Step) error

// Step is a node's place in a task, and all that an operator sees of the task. Only the
// goroutine that runs the task may use it, except where a method says otherwise.
type Step struct {
	Node *topology.Node

	task      *Task
	index     int32
	receivers map[int]any
	// refReceivers holds, for some of those, a handler that does the same with a Ref.
	refReceivers map[int]func(*record.Ref) error
	// ignoresValues holds the inputs whose values the step never reads or forwards.
	ignoresValues []int
	hooks         stepHooks
	// shift is nil unless the step's shift is to be learnt.
	shift *stepShift
}

// Where the step runs.

// Layout returns the application's topics.
func (s *Step) Layout() *topology.Layout { return s.task.config.Layout }

// TaskPartition returns the task's partition number.
func (s *Step) TaskPartition() int32 { return s.task.config.Spec.ID.Partition }

// Context ends when the task is revoked. It holds the span of the current work,
// except for a step that makes calls, which may ask from any goroutine.
func (s *Step) Context() context.Context {
	if s.task.tracer == nil || s.hooks.activeCalls != nil {
		return s.task.ctx
	}
	return s.task.tracer.ctx
}

// ContextOf returns the context for work on a record that the step has been holding.
func (s *Step) ContextOf(headers []serde.Header) context.Context {
	if s.task.tracer == nil {
		return s.task.ctx
	}
	return s.task.tracer.Resume(s.task.ctx, headers)
}

// Wall returns the wall clock, as read at the start of this run of records.
func (s *Step) Wall() int64 { return s.task.wall }

// Now reads the wall clock afresh.
func (s *Step) Now() int64 { return s.task.config.Now().UnixMilli() }

// StreamTime returns the largest timestamp that the task has taken up.
func (s *Step) StreamTime() int64 { return s.task.processor.streamTime }

// InputTime returns the largest timestamp that the task has processed in one of its input partitions.
func (s *Step) InputTime(of record.TopicPartition) int64 {
	return s.task.inputs[slices.IndexFunc(s.task.inputs, func(in *input) bool { return in.TopicPartition == of })].time
}

// Origin returns the place of the current input record. There is none in a flush or a hook.
func (s *Step) Origin() (from record.TopicPartition, offset int64, ok bool) {
	if in := s.task.processor.current.input; in != nil {
		return in.TopicPartition, in.head().Offset, true
	}
	return from, -1, false
}

// OriginTopic returns the topic of the record that has led to the work in hand, or "" if that is unknown.
func (s *Step) OriginTopic() string {
	if from, _, ok := s.Origin(); ok {
		return from.Topic
	}
	return s.task.processor.heldFrom
}

// OnBehalfOf runs forward, which passes on a result of a held record that came from a topic.
func (s *Step) OnBehalfOf(topic string, forward func() error) error {
	p := &s.task.processor
	defer func(before string) { p.heldFrom = before }(p.heldFrom)
	p.heldFrom = topic
	return forward()
}

// Records in and out.

// Read gives a source step a reader for each of its input partitions.
func (s *Step) Read(open func(record.TopicPartition) Reader) {
	for _, in := range s.task.inputs {
		if slices.Contains(in.Sources, s.Node) {
			in.readers = slices.Insert(in.readers, 0, boundReader{Reader: open(in.TopicPartition), step: s})
		}
	}
}

// Attached reports whether anything listens to a port.
func (s *Step) Attached(port int) bool { return len(s.attached(port)) > 0 }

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

func (s *Step) openOutlet(port int) *outlet {
	out := &outlet{from: s, to: s.attached(port)}
	out.openAll()
	s.task.counters.outlets = append(s.task.counters.outlets, out)
	return out
}

// ReceiveRefs offers a second handler for an input, after [Receive]. It must do the same with the Ref of a record that has no null.
func (s *Step) ReceiveRefs(input int, handle func(*record.Ref) error) {
	if s.refReceivers == nil {
		s.refReceivers = map[int]func(*record.Ref) error{}
	}
	s.refReceivers[input] = handle
}

// ForwardOwnRefs returns forward, which sends records to a port, or a function that spares making them typed and back again.
// The receiver then gets the caller's own Ref, and may change it. Nothing else may do so until the call has returned.
func (s *Step) ForwardOwnRefs(port int, forward func(*record.Ref) error) func(*record.Ref) error {
	to := s.attached(port)
	if len(to) != 1 || to[0].step.refReceivers[to[0].input] == nil || s.task.tracer != nil {
		return forward
	}
	out, handle := s.openOutlet(port), to[0].step.refReceivers[to[0].input]
	return func(r *record.Ref) error {
		if r.NullKey || r.NullValue {
			return forward(r)
		}
		out.count++
		return handle(r)
	}
}

// IgnoreValues declares that the step neither reads nor forwards the values of an input. It may still ask whether one is null.
func (s *Step) IgnoreValues(input int) { s.ignoresValues = append(s.ignoresValues, input) }

// ValuesWanted reports whether any step that listens to a port may read its values.
func (s *Step) ValuesWanted(port int) bool {
	return slices.ContainsFunc(s.attached(port), func(to inlet) bool { return !slices.Contains(to.step.ignoresValues, to.input) })
}

// Topic describes a topic for Send.
func (s *Step) Topic(name string) (*Destination, error) { return s.task.config.Topic(name) }

// Partition returns where the default partitioner puts a key. Null keys go by
// the task's own number, which keeps their order.
func (s *Step) Partition(key []byte, count int32) int32 {
	if key == nil {
		return s.TaskPartition() % count
	}
	return record.Partition(key, count)
}

// Send queues a copy of a record for a topic.
func (s *Step) Send(to *Destination, partition int32, key, value []byte, time int64, headers []serde.Header) error {
	t := s.task
	var origin *Origin
	if in := t.processor.current.input; t.scope.WriteThrough && in != nil && !t.failures.releasing {
		origin = &Origin{Input: in.index, Offset: in.head().Offset}
	}
	return t.output.send(to, partition, &record.Raw{Key: key, Value: value, Time: time, Headers: headers}, origin)
}

// State.

// Scope returns what the task's stores share. A step that changes something outside stores
// and numbers raises its UnrecoverableWrites, so that a failure replays the task.
func (s *Step) Scope() *typedstore.Scope { return &s.task.scope }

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

// LocalInt64 returns a number that starts at initial whenever the task starts.
func (s *Step) LocalInt64(initial int64) *Int64State { return s.task.numbers.local(initial) }

// CommittedInt64 returns a number that is committed in the offsets' metadata. The name is
// part of the stored format, and the node must declare it. Another step's number of that name is apart.
func (s *Step) CommittedInt64(name string, initial int64) *Int64State {
	return s.task.numbers.ofStep(s.Node, name, initial)
}

// SafeDeleteTime takes the time before which a step's rows have expired, and returns the
// time before which it may delete them. Under at-least-once that is a commit
// behind: a tombstone can reach the changelog while the clock that caused it does
// not reach the offsets, and the replay would then reopen a window without its rows.
func (s *Step) SafeDeleteTime(expired func() int64) func() int64 {
	if !s.task.config.AtLeastOnce {
		return expired
	}
	d := &safeDeleteTime{expired: expired}
	s.task.commit.deleteTimes = append(s.task.commit.deleteTimes, d)
	return d.get
}

// Repair runs repair now, if the task starts from a torn commit: one that reached its changelogs, perhaps in part, and not its offsets.
// That happens only under at-least-once. Each changelog then has some of the commit's values, or all of them and some of its
// tombstones, and its input comes again. A step whose rows must agree with each other makes them do so here, as it starts.
func (s *Step) Repair(repair func() error) error {
	if !s.task.config.TornCommit {
		return nil
	}
	return repair()
}

// Hooks.

// OnTick runs hook often, between records: at least once a commit interval, and
// after Wake. If it fails, all that it did is undone and it runs again.
func (s *Step) OnTick(hook func() error) {
	s.hooks.onTick = append(s.hooks.onTick, s.untilWallStops(s.whileActive(hook)))
}

// OnStreamTime runs hook after each record, once the record is fully handled.
func (s *Step) OnStreamTime(hook func() error) {
	s.hooks.onStreamTime = append(s.hooks.onStreamTime, s.whileActive(hook))
}

// OnClose runs hook when the task closes, after its context has ended.
func (s *Step) OnClose(hook func()) { s.hooks.onClose = append(s.hooks.onClose, hook) }

// PauseWhile stops the task from taking records while full reports true. A step may have several such conditions.
func (s *Step) PauseWhile(full func() bool) {
	if earlier := s.hooks.full; earlier != nil {
		s.hooks.full = func() bool { return earlier() || full() }
	} else {
		s.hooks.full = full
	}
}

// Calls declares that the step makes calls beside the task. active counts those that
// will lead to a Wake with no help from the wall clock.
func (s *Step) Calls(active func() int) { s.hooks.activeCalls = active }

// Wake asks for a tick soon. Any goroutine may call it.
func (s *Step) Wake() { s.task.config.Wake() }

// HoldWatermark declares that the step keeps records to emit later. oldest returns a lower bound of
// their timestamps, which holds back every clock downstream. The step's node must be declared Holds.
func (s *Step) HoldWatermark(oldest func() (time int64, holding bool)) {
	s.hooks.holds = append(s.hooks.holds, hold{oldest: oldest})
}

// HoldWatermarkAndIdle is HoldWatermark for records that leave without more input. They also keep the task from being idle.
func (s *Step) HoldWatermarkAndIdle(oldest func() (time int64, holding bool)) {
	s.hooks.holds = append(s.hooks.holds, hold{oldest: oldest, working: true})
}

func (s *Step) holding() bool {
	return slices.ContainsFunc(s.hooks.holds, func(h hold) bool {
		_, holding := h.oldest()
		return holding
	})
}

// Coalesces declares that the step's results may wait in a cache until the next flush.
func (s *Step) Coalesces() { s.hooks.coalesces = true }

func (s *Step) whileActive(hook func() error) func() error {
	return func() error {
		s.MarkActive()
		return hook()
	}
}

// Failures.

// MarkActive makes the step the one to which the next failure is attributed. Call it before
// user code or a serde runs, and again after forwarding.
func (s *Step) MarkActive() { s.task.activity.step = s.index }

// Release passes on a result that the step has been holding, such as a closed
// window. If that fails for good and the policy skips, the result alone is
// skipped, as the record that describe returns, and not the input record that
// happened to release it. Remove the result from its store outside forward.
func (s *Step) Release(forward func() error, describe func() record.Raw) error {
	s.task.scope.UnrecoverableWrites++
	if !s.task.scope.WriteThrough {
		return forward()
	}
	return s.task.failures.release(forward, describe)
}

// Reject gives the policy's last word on a held record whose work has failed for
// good, and has changed nothing. Unlike an error from a hook, it needs no replay.
func (s *Step) Reject(cause error, from record.TopicPartition, raw *record.Raw) error {
	return s.task.failures.reject(s, cause, from, raw)
}

// ExtendWriteThrough keeps a write-through replay from ending just yet.
func (s *Step) ExtendWriteThrough() { s.task.failures.retries.failedAt = s.task.wall }

// WillRetry logs that the step's failed work is tried again after a wait.
func (s *Step) WillRetry(offset int64, wait time.Duration, cause error) {
	if t := s.task; t.ctx.Err() == nil {
		t.config.Stats.Logger().Warn("will try again", zap.Stringer("task", t.config.Spec.ID), zap.String("step", s.Node.Label()),
			zap.Int64("offset", offset), zap.Duration("in", wait), zap.Error(cause))
	}
}

// Reporting.

// Dropped returns the counter of records that the step lets go for a reason.
// Reasons are fixed text, never a record's content.
func (s *Step) Dropped(reason string) *Int64State {
	return s.task.counters.drop(taskstats.Drop{Step: s.Node.Label(), Reason: reason}).count
}

// ReportPending publishes a number as that of the results that the step holds.
func (s *Step) ReportPending(count *Int64State) {
	s.task.counters.pending = append(s.task.counters.pending, pendingGauge{step: s.Node.Label(), count: count})
}

// Matched says which stored record the step's next result is made from.
func (s *Step) Matched(partner Partner) {
	if tracer := s.task.tracer; tracer != nil {
		tracer.partner = partner
		tracer.partnerOf = s
	}
}
