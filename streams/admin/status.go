package admin

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/admin/appstatus"
	"github.com/millrace/millrace/internal/base/throttle"
	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/streams"
)

// GroupStatus is a whole application as Kafka sees it. What only an instance knows,
// such as its counts, is in [streams.App.Status].
type GroupStatus struct {
	Application string `json:"application"`
	// State is Kafka's word for the group, such as "Stable" or "Empty". It is "Dead" if there is none.
	State string `json:"state"`
	// Unfinished names an operation that keeps the application from starting, if any.
	Unfinished string   `json:"unfinished,omitempty"`
	Members    []Member `json:"members"`
	// Tasks are those of the caller's topology, sorted by id.
	Tasks []Task `json:"tasks"`
	// Lag is the sum of the tasks' lags.
	Lag int64 `json:"lag"`
	// Limits are those of [SetLimits].
	Limits Limits `json:"limits"`
	// Redrive is nil if there has been none since the last reset or restore.
	Redrive *Redrive `json:"redrive,omitzero"`
	// Savepoints is how the latest live savepoints have ended.
	Savepoints streams.SavepointStatus `json:"savepoints,omitzero"`
	// Cutover is nil unless the application is a shadow, or is or has been in a cut-over.
	Cutover *CutoverStatus `json:"cutover,omitzero"`
}

// Member is one instance. During a rebalance, Kafka tells only its name and host.
type Member struct {
	// Name is its InstanceID, or else the id that its state directory holds.
	Name    string            `json:"name"`
	Host    string            `json:"host"`
	Workers int               `json:"workers"`
	Tags    map[string]string `json:"tags"`
	Active  []streams.TaskID  `json:"active"`
	Standby []streams.TaskID  `json:"standby"`
	Warmup  []streams.TaskID  `json:"warmup"`
	// Report is nil unless the member has been restoring for a second or two, or behind
	// in its input: held back by a limit, or with ten seconds or more to go.
	Report *Report `json:"report,omitzero"`
}

// Report is what a member last said of its progress. The gap between reports grows
// from a second to a minute as they go on.
type Report struct {
	At      time.Time `json:"at"`
	Input   Progress  `json:"input"`
	Restore Progress  `json:"restore"`
	// Restores are the tasks and global tables that are behind, up to a thousand.
	Restores []TaskProgress `json:"restores"`
}

// Progress is a member's [streams.Progress].
type Progress struct {
	Limit     int     `json:"limit"`
	Done      int64   `json:"done"`
	Left      int64   `json:"left"`
	PerSecond float64 `json:"perSecond"`
	// SecondsLeft counts from the time of the report, and is -1 if it is not known.
	SecondsLeft int64 `json:"secondsLeft"`
}

// TaskProgress is how far one task has come in its changelogs, in offsets.
type TaskProgress struct {
	Task streams.TaskID `json:"task"`
	// Standby is true for a standby or a warm-up.
	Standby bool  `json:"standby"`
	Done    int64 `json:"done"`
	Left    int64 `json:"left"`
}

func reportOf(control *meta.Control, member string) *Report {
	posted, ok := control.Reports[member]
	if !ok {
		return nil
	}
	report := &Report{At: time.UnixMilli(posted.At).UTC(), Input: progressOf(posted.Input), Restore: progressOf(posted.Restore)}
	for _, task := range posted.Tasks {
		report.Restores = append(report.Restores, TaskProgress(task))
	}
	return report
}

func progressOf(p throttle.Progress) Progress {
	progress := Progress{Limit: p.Limit, Done: p.Done, Left: p.Left, PerSecond: p.PerSecond, SecondsLeft: -1}
	if left, known := p.TimeLeft(); known {
		progress.SecondsLeft = int64(left / time.Second)
	}
	return progress
}

// Task is one task's owner and progress.
type Task struct {
	ID streams.TaskID `json:"id"`
	// Owner is a member's name, or empty.
	Owner  string  `json:"owner"`
	Lag    int64   `json:"lag"`
	Inputs []Input `json:"inputs"`
}

// Input is the group's place in one partition.
type Input struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Committed is -1 if the group has no offset.
	Committed int64 `json:"committed"`
	// End is where the committed records end.
	End int64 `json:"end"`
	// Lag counts offsets, which transaction markers take up too, from Committed or
	// else the partition's start.
	Lag int64 `json:"lag"`
}

// Status returns the application's members, tasks and lag, whether or not it runs.
func Status(ctx context.Context, app *streams.App) (status GroupStatus, err error) {
	var o appstatus.Overview
	err = inspect(ctx, app, func(ctx context.Context, c *cluster.Cluster, config runtime.Config) (err error) {
		status.Application = config.ID
		o, err = appstatus.Read(ctx, c, config.Application)
		return err
	})
	if err != nil {
		return GroupStatus{}, err
	}
	status.State = o.Group.State
	status.Unfinished = o.Unfinished
	status.Limits = Limits{Input: o.Control.InputLimit, Restore: o.Control.RestoreLimit}
	status.Savepoints = streams.SavepointStatus(o.Control.Savepoints.Summary())
	status.Redrive = (*Redrive)(o.Redrive)
	status.Cutover = cutoverStatusOf(status.Application, o)
	for _, m := range o.Group.Members {
		status.Members = append(status.Members, Member{
			Name: m.Name, Host: m.Host, Workers: m.Profile.Workers, Tags: m.Profile.Tags,
			Active: m.Assignment.Active, Standby: m.Assignment.Standby, Warmup: m.Assignment.Warmup, Report: reportOf(o.Control, m.Name),
		})
	}
	for _, t := range o.Tasks {
		task := Task{ID: t.ID, Owner: t.Owner, Lag: t.Lag}
		for _, input := range t.Inputs {
			task.Inputs = append(task.Inputs, Input(input))
		}
		status.Tasks = append(status.Tasks, task)
		status.Lag += t.Lag
	}
	return status, nil
}
