package streams

import (
	"time"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/runtime"
)

// State is where an [App] is in its life.
type State string

// The states. An application moves between Starting, Restoring and Running for as
// long as it runs.
const (
	// Created is the state before Run.
	Created = State(runtime.Created)
	// Starting is checking topics, loading global tables or joining the group.
	Starting = State(runtime.Starting)
	// Restoring means that some active task is not yet running. The others are.
	Restoring = State(runtime.Restoring)
	// Running means that every active task is running.
	Running = State(runtime.Running)
	// Stopping is making the last commit.
	Stopping = State(runtime.Stopping)
	// Stopped means that Run has returned nil.
	Stopped = State(runtime.Stopped)
	// Failed means that Run has returned an error.
	Failed = State(runtime.Failed)
)

// TaskID names a task. It is comparable, and has these fields:
//
//	Subtopology  the name that [Topology.Describe] gives its steps
//	Partition    the partition that it reads of each input
//
// Its methods String, MarshalText and UnmarshalText spell it as in "orders_3", and
// Compare orders ids for slices.SortFunc.
type TaskID = taskid.ID

// Role is what an instance does with a task.
type Role string

// The roles.
const (
	// Active is the one instance that processes the task's input.
	Active = Role(runtime.Active)
	// Standby follows the task's changelogs, to take over quickly.
	Standby = Role(runtime.Standby)
	// Warmup follows them in order to take over as soon as it has caught up.
	Warmup = Role(runtime.Warmup)
)

// Status is a snapshot of one instance.
type Status struct {
	State  State
	Paused bool
	// KafkaUnreachableSince is the zero time, unless no broker has answered for about four seconds. It is then when
	// one last did. State does not change in an outage, and the lags are only as last known.
	KafkaUnreachableSince time.Time
	// Tasks are sorted by id.
	Tasks  []TaskStatus
	Counts Counts
	// Steps has an entry for each step of the topology, at the number that
	// [Topology.Describe] gives it.
	Steps   []StepStatus
	Commits CommitStatus
	// Cutover is the zero value unless the application is or has been in a cut-over.
	Cutover CutoverStatus
	// Snapshots is all zeroes unless the application has [Snapshots].
	Snapshots SnapshotStatus
	// Shadow is nil unless the application is, or began as, a [Shadow].
	Shadow *ShadowStatus
	// Bound is nil unless the run is bounded, as by [StopAtEnd].
	Bound *BoundStatus
	// Sinks has an entry for each step that feeds a [Sink].
	Sinks []SinkStatus
	// Outboxes has an entry for each table that feeds an input topic.
	Outboxes []OutboxStatus
	// Savepoints describes the whole application, and not only this instance.
	Savepoints SavepointStatus
}

// StepStatus counts the records that have passed one step, in the work that this
// instance has committed. A record that is tried again counts again.
type StepStatus struct {
	Step string
	// Forwarded is zero for a step with nothing after it. A table forwards each key
	// once a commit, so it may forward far fewer than it has Received.
	Received, Forwarded int64
}

// CommitStatus counts an instance's commits. Each covers one worker's tasks, and a
// worker with nothing new makes none.
type CommitStatus struct {
	Succeeded, Failed int64
	// Seconds is the time that they all took together.
	Seconds float64
	// Last is when one last succeeded, or the zero time.
	Last time.Time
}

// TaskStatus is a snapshot of one task on one instance.
type TaskStatus struct {
	ID   TaskID
	Role Role
	// Running is true for an active task that has been restored.
	Running bool
	// InputLag is the number of input offsets that a running task has yet to process.
	InputLag int64
	// RestoreLag is the number of changelog offsets that the stores have yet to
	// apply, or -1 before that is known.
	RestoreLag int64
	// DiskBytes is the size of the task's files.
	DiskBytes int64
	// HeldBy names the upstream tasks that keep the task's event time, and so its
	// windows, behind the records that it has seen, or that one of its records waits for.
	// If a record waits for another producer's open transaction, an entry names that partition.
	HeldBy []string
	// Processed is the number of input records that this instance has committed since
	// the task became active on it.
	Processed int64
	// StreamTime is the largest timestamp in those commits, or the zero time.
	StreamTime time.Time
	// Stores are ordered from upstream to downstream.
	Stores []StoreStatus
	// SnapshotTime is when the task's newest snapshot last equalled its files, and SnapshotBytes
	// is its size. They are zero until the task has been active here for a first upload.
	SnapshotTime  time.Time
	SnapshotBytes int64
}

// StoreStatus is a snapshot of one store of one task. Its sizes are up to ten
// seconds old.
type StoreStatus struct {
	Name string
	// DiskBytes estimates the store's part of the task's files.
	DiskBytes int64
	// MemoryRows is the size of a store made with [InMemory].
	MemoryRows int64
	// Restore is nil unless the store is catching up with its changelog.
	Restore *StoreProgress
}

// Status returns a snapshot of this instance.
func (a *App) Status() Status {
	core := a.core().Status()
	status := Status{State: State(core.State), Paused: core.Paused, Counts: core.Counts, Shadow: (*ShadowStatus)(core.Shadow)}
	status.KafkaUnreachableSince = core.KafkaUnreachableSince
	status.Bound = boundStatus(core.Bound)
	status.Savepoints = SavepointStatus(core.Savepoints)
	status.Cutover = CutoverStatus(core.Cutover)
	status.Snapshots = SnapshotStatus(core.Snapshots)
	status.Commits = CommitStatus{
		Succeeded: core.Commits.Succeeded,
		Failed:    core.Commits.Failed,
		Seconds:   core.Commits.Duration.Seconds(),
		Last:      core.Commits.Last,
	}
	status.Sinks = sinkStatuses(core.Sinks)
	status.Outboxes = outboxStatuses(core.Outboxes)
	for i, node := range a.core().Config().Plan.Nodes {
		status.Steps = append(status.Steps, StepStatus{
			Step: node.Label(), Received: core.Steps[i].Received, Forwarded: core.Steps[i].Forwarded,
		})
	}
	for _, t := range core.Tasks {
		status.Tasks = append(status.Tasks, taskStatus(t))
	}
	return status
}

func taskStatus(t runtime.TaskStatus) TaskStatus {
	status := TaskStatus{
		ID: t.ID, Role: Role(t.Role), Running: t.Running, InputLag: t.InputLag, RestoreLag: t.RestoreLag,
		DiskBytes: t.DiskBytes, HeldBy: t.HeldBy,
		Processed: t.Processed, SnapshotTime: t.Snapshot.Time, SnapshotBytes: t.Snapshot.Bytes,
	}
	if t.StreamTime >= 0 {
		status.StreamTime = time.UnixMilli(t.StreamTime).UTC()
	}
	for _, s := range t.Stores {
		status.Stores = append(status.Stores, StoreStatus{
			Name:       s.Name,
			DiskBytes:  s.DiskBytes,
			MemoryRows: s.MemoryRows,
			Restore:    (*StoreProgress)(s.Restore),
		})
	}
	return status
}

// HotKey is a key that brings a task much of its input.
type HotKey struct {
	Task  TaskID
	Topic string
	// Key is the decoded key as text, cut to 256 bytes.
	Key string
	// Share estimates the key's part of the task's input, from 0 to 1.
	Share float64
	// PerSecond estimates the key's rate of records.
	PerSecond float64
}

// HotKeys returns up to ten keys for each running task, hottest first, from a sample
// of its last three seconds of input. Nothing is sampled until somebody asks, so the
// first call returns none. Sampling stops a minute after the last call.
func (a *App) HotKeys() (keys []HotKey) {
	for _, key := range a.core().HotKeys() {
		keys = append(keys, HotKey(key))
	}
	return keys
}

// StoreProgress is how far one store of one task has come in its changelog.
type StoreProgress struct {
	Task  TaskID
	Store string
	// Standby is true when the task is a standby or a warm-up.
	Standby bool
	// From, Position and Target are offsets: where the restore began, where it is,
	// and where the changelog ended then. From is zero for an empty store.
	From, Position, Target int64
	// Records is the number of records applied so far.
	Records int64
	// Done is true in the last report.
	Done bool
}

// OnState calls hook, on a goroutine of its own, when the application's state has
// changed. A state that passes while the hook is busy is skipped, but for the last.
func OnState(hook func(State)) Option {
	return required("OnState", hook == nil, func(c *config) { c.OnState = func(s runtime.State) { hook(State(s)) } })
}

// OnRestore calls hook when a store that is behind begins to restore, a few times a
// second, and at the end. Calls never overlap, and the restore waits for them.
func OnRestore(hook func(StoreProgress)) Option {
	return required("OnRestore", hook == nil, func(c *config) { c.OnRestore = func(p runtime.RestoreProgress) { hook(StoreProgress(p)) } })
}
