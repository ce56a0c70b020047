package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

func (t *tool) scheduleSavepoints() *cobra.Command {
	var options admin.ScheduleOptions
	cmd := t.command("schedule DIR", "Take live savepoints under a directory or URL until stopped, and delete old ones",
		func(ctx context.Context, cmd *cobra.Command, app *streams.App) error {
			bucket, dir, err := t.place(ctx, cmd.Flags().Arg(0))
			if err != nil {
				return err
			}
			bars := newBars(cmd.ErrOrStderr(), t.settings.json)
			defer bars.end()
			options.Bucket = bucket
			options.Progress = bars.draw
			var printErr error
			options.Done = func(listed admin.ListedSavepoint, _ error) {
				bars.end()
				// The savepoints matter more than the report of them, so the schedule goes on.
				if err := t.print(cmd, listed, func(p *page) { showListed(p, listed) }); err != nil {
					printErr = err
				}
			}
			if err := admin.ScheduleSavepoints(ctx, app, dir, options); err != nil {
				return err
			}
			return printErr
		})
	cmd.Args = named("DIR")
	cmd.Flags().DurationVar(&options.Interval, "interval", time.Hour, "the time between savepoints")
	cmd.Flags().DurationVar(&options.Retention, "retention", 0, "the age at which savepoints are deleted; 0 keeps all")
	cmd.Flags().DurationVar(&options.Drain, "drain", 0, drainUsage)
	return cmd
}

func (t *tool) listSavepoints() *cobra.Command {
	return t.onSavepoint("list", nil, "List the savepoints under a directory or URL, without connecting",
		func(ctx context.Context, cmd *cobra.Command, args []string, options admin.SavepointOptions) error {
			all, err := admin.ListSavepoints(ctx, args[0], options)
			if err != nil {
				return err
			}
			return t.print(cmd, map[string][]admin.ListedSavepoint{"savepoints": all}, func(p *page) {
				if len(all) == 0 {
					p.line("There are no savepoints here.")
					return
				}
				p.row("NAME", "APPLICATION", "CREATED", "ROWS", "BYTES", "NOTE")
				for _, listed := range all {
					showListed(p, listed)
				}
			})
		})
}

func showListed(p *page, listed admin.ListedSavepoint) {
	info := listed.Savepoint
	if info == nil {
		p.row(listed.Name, "-", "-", "-", "-", listed.Problem)
		return
	}
	var rows, bytes int64
	for _, store := range info.Stores {
		rows += store.Rows
		bytes += store.Bytes
	}
	note := "stopped"
	if info.EditedFrom != "" {
		note = "edited"
	} else if info.Live {
		note = "live"
	}
	p.row(listed.Name, info.Application, info.Created.Format(time.RFC3339), rows, bytes, note)
}

func showSavepointStatus(p *page, status streams.SavepointStatus) {
	if !status.Last.IsZero() {
		p.line("The last live savepoint is %q, from %s.", status.Location, status.Last.Format(time.RFC3339))
	}
	if status.Failures > 0 {
		p.line("%d live savepoint(s) in a row have failed, the last at %s: %s",
			status.Failures, status.LastErrorAt.Format(time.RFC3339), status.LastError)
	}
}

const momentForms = "now, 03:00 for the last such time by this machine's zone, or 2026-01-31T03:00:00Z"

// parseMoment returns the end of the minute or second that a text names, since
// the savepoint that a schedule takes at 03:00 is cut a moment after that.
func parseMoment(text string, now time.Time) (time.Time, error) {
	if text == "now" {
		return now, nil
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		if strings.ContainsAny(text, ".,") {
			return at, nil
		}
		return at.Add(time.Second - 1), nil
	}
	if at, err := time.Parse("2006-01-02T15:04Z07:00", text); err == nil {
		return at.Add(time.Minute - 1), nil
	}
	clock, err := time.Parse("15:04", text)
	if err != nil {
		return time.Time{}, fmt.Errorf("--at is %q: use %s", text, momentForms)
	}
	// Going back by minutes is right on the days when clocks change too, which have some times twice or not at all.
	at := now.Truncate(time.Minute)
	for at.Hour() != clock.Hour() || at.Minute() != clock.Minute() {
		at = at.Add(-time.Minute)
	}
	return at.Add(time.Minute - 1), nil
}
