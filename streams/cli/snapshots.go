package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

func (s *settings) declareSnapshots() {
	s.flags.String("snapshots", "", "the `directory or URL` to keep snapshots of the state in")
	one(s, s.flags.Duration, "snapshot-interval", "how often each task uploads a snapshot", streams.SnapshotInterval)
	one(s, s.flags.Int, "snapshot-rate-mib", "the most MiB of snapshots that the instance uploads in a second; 0 is no limit",
		func(mib int) streams.Option { return streams.SnapshotRate(min(max(mib, -1), math.MaxInt>>20) << 20) })
}

// snapshotsOption returns the option that --snapshots stands for, or the zero one.
func (t *tool) snapshotsOption(ctx context.Context) (streams.Option, error) {
	flag := t.settings.flags.Lookup("snapshots")
	if !flag.Changed {
		return streams.Option{}, nil
	}
	bucket, err := t.bucket(ctx, flag.Value.String())
	if err != nil {
		return streams.Option{}, fmt.Errorf("--snapshots: %w", err)
	}
	return streams.Snapshots(bucket), nil
}

func (t *tool) snapshot() *cobra.Command {
	return family("snapshot", "Look at the snapshots in the bucket",
		t.listSnapshots("list", "List the snapshots, and say which a task could start from", false),
		t.listSnapshots("verify", "Read every snapshot whole, and fail if any is damaged", true))
}

func (t *tool) listSnapshots(name, summary string, verify bool) *cobra.Command {
	return t.command(name, summary, func(ctx context.Context, cmd *cobra.Command, app *streams.App) error {
		bars := newBars(cmd.ErrOrStderr(), t.settings.json)
		found, err := admin.ListSnapshots(ctx, app, admin.SnapshotOptions{Verify: verify, Progress: func(p admin.SnapshotProgress) {
			bars.draw(admin.SavepointProgress{Stage: name, Done: p.Done, Total: p.Total})
		}})
		bars.end()
		if err != nil {
			return err
		}
		if err := t.print(cmd, map[string][]admin.Snapshot{"snapshots": found}, func(p *page) { showSnapshots(p, found) }); err != nil {
			return err
		}
		damaged := 0
		for _, s := range found {
			if s.Damaged {
				damaged++
			}
		}
		if verify && damaged > 0 {
			return fmt.Errorf("%d of the %d snapshots are damaged: tasks will pass them over", damaged, len(found))
		}
		return nil
	})
}

func showSnapshots(p *page, snapshots []admin.Snapshot) {
	if len(snapshots) == 0 {
		p.line("The bucket has no snapshots of this application on this cluster.")
		return
	}
	p.row("TASK", "SEQUENCE", "CREATED", "BYTES", "TAIL", "STATE")
	for _, s := range snapshots {
		created := "unknown"
		if !s.Created.IsZero() {
			created = s.Created.Format(time.RFC3339)
		}
		p.row(s.Task, s.Sequence, created, s.Bytes, s.Tail, cmp.Or(s.Problem, "sound"))
	}
}
