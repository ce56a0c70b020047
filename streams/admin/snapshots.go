package admin

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/admin/snapshots"
	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/streams"
)

// Snapshot is a copy of one task's files in the bucket of [streams.Snapshots].
type Snapshot struct {
	Task streams.TaskID `json:"task"`
	// Sequence is higher for each newer snapshot of the task.
	Sequence int64     `json:"sequence"`
	Created  time.Time `json:"created,omitzero"`
	// Bytes is the size of its files, most of which it shares with the task's other snapshots.
	Bytes int64 `json:"bytes"`
	// Tail is the number of changelog offsets that a task would replay into its stores on disk, if it started from the snapshot now.
	Tail int64 `json:"tail"`
	// Damaged says that one of its objects is missing or cannot be read.
	Damaged bool `json:"damaged"`
	// Problem names the damage, or a store for which the snapshot is of no use, and why. It is for people, and empty for a sound one.
	Problem string `json:"problem,omitempty"`
}

// SnapshotOptions are the options of [ListSnapshots].
type SnapshotOptions struct {
	// Verify reads every object, and checks its hashes. Otherwise only the manifests are read, and the others' sizes checked.
	Verify bool
	// Progress, if set, is called as the listing goes from task to task.
	Progress func(SnapshotProgress)
}

// SnapshotProgress says how far [ListSnapshots] has come.
type SnapshotProgress struct {
	// Done reaches Total at the end. They count tasks.
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

// ListSnapshots returns the application's snapshots by task, and newest first. It judges each against
// the changelogs, as a task would before it used one. It changes nothing, and the application may be running.
func ListSnapshots(ctx context.Context, app *streams.App, options SnapshotOptions) ([]Snapshot, error) {
	progress := func(done, total int64) {
		if options.Progress != nil {
			options.Progress(SnapshotProgress{Done: done, Total: total})
		}
	}
	var all []Snapshot
	err := connect(ctx, app, func(c *cluster.Cluster, config runtime.Config) error {
		found, err := snapshots.List(ctx, c, config,
			snapshots.Options{Verify: options.Verify, Progress: progress, Timeout: stallTimeout(config)})
		for _, s := range found {
			all = append(all, Snapshot(s))
		}
		return err
	})
	return all, err
}
