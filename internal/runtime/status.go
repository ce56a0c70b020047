package runtime

import (
	"time"

	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/runtime/lifecycle"
	"github.com/millrace/millrace/internal/runtime/queryserver"
	"github.com/millrace/millrace/internal/runtime/recovery"
	"github.com/millrace/millrace/internal/runtime/relay"
)

// State is where an application is in its life.
type State string

// The states; package streams describes them.
const (
	Created   State = "created"
	Starting  State = "starting"
	Restoring State = "restoring"
	Running   State = "running"
	Stopping  State = "stopping"
	Stopped   State = "stopped"
	Failed    State = "failed"
)

// Role is what an instance does with a task.
type Role = lifecycle.Role

// The roles; package streams describes them.
const (
	Active  = lifecycle.RoleActive
	Standby = lifecycle.RoleStandby
	Warmup  = lifecycle.RoleWarmup
)

// Status is a snapshot of an application in one process.
type Status struct {
	State  State
	Paused bool
	Err    error
	Tasks  []TaskStatus
	Stalls []Stall
	Counts taskstats.Totals
	// Steps is in the order of the plan's nodes.
	Steps   []taskstats.StepCounts
	Commits Commits
	Cutover CutoverStatus
	Shadow  *ShadowStatus
	// Bound is nil unless the run is bounded.
	Bound *BoundStatus
	Sinks []SinkStatus

	Outboxes   []relay.Status
	Savepoints meta.SavepointSummary
	Snapshots  recovery.SnapshotCounts

	// KafkaUnreachableSince is zero while some broker answers. Unreadable names a partition that gives nothing,
	// or has a hanging transaction, or is nil.
	KafkaUnreachableSince time.Time
	Unreadable            error
}

// TaskStatus is a snapshot of one task.
type TaskStatus struct {
	ID                              taskid.ID
	Role                            Role
	Running                         bool
	InputLag, RestoreLag, DiskBytes int64
	HeldBy                          []string
	Clocks                          []task.ClockStatus
	taskstats.Progress
	Stores   []StoreStatus
	Snapshot recovery.TaskSnapshot
}

// RestoreProgress is how far one store has come.
type RestoreProgress = recovery.Progress

// Peer is a member of the group, this instance included.
type Peer = queryserver.Peer
