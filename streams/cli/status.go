package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

func (t *tool) status() *cobra.Command {
	return t.command("status", "Show the members, tasks and lag of the whole application",
		func(ctx context.Context, cmd *cobra.Command, app *streams.App) error {
			status, err := admin.Status(ctx, app)
			if err != nil {
				return err
			}
			return t.print(cmd, status, func(p *page) { showStatus(p, status) })
		})
}

func showStatus(p *page, status admin.GroupStatus) {
	p.line("Group %q is %s, with %d member(s) and a lag of %d.", status.Application, status.State, len(status.Members), status.Lag)
	if status.Unfinished != "" {
		p.line("A %s has begun and not ended, so the application will not start.", status.Unfinished)
	}
	if status.Cutover != nil {
		showCutoverStatus(p, status.Cutover)
	}
	if len(status.Members) > 0 {
		p.line("Members:")
		p.row("NAME", "HOST", "WORKERS", "ACTIVE", "STANDBY", "WARM-UP")
	}
	for _, m := range status.Members {
		p.row(m.Name, m.Host, m.Workers, len(m.Active), len(m.Standby), len(m.Warmup))
	}
	for _, m := range status.Members {
		if m.Report != nil {
			showProgress(p, m.Name, m.Report)
		}
	}
	if status.Limits != (admin.Limits{}) {
		showLimits(p, status.Limits)
	}
	if status.Redrive != nil {
		showRedrive(p, status.Redrive)
	}
	showSavepointStatus(p, status.Savepoints)
	p.line("Tasks:")
	p.row("TASK", "OWNER", "INPUT", "COMMITTED", "END", "LAG")
	for _, task := range status.Tasks {
		for _, input := range task.Inputs {
			p.row(task.ID, cmp.Or(task.Owner, "none"), input.Topic, offsetText(input.Committed), input.End, input.Lag)
		}
	}
}

func showProgress(p *page, member string, report *admin.Report) {
	p.line("Progress of %s, as of %v ago:", member, max(time.Since(report.At), 0).Round(time.Second))
	if report.Input.Left > 0 {
		p.row("input", paceText(report.Input))
	}
	if report.Restore.Left > 0 {
		p.row("restores", paceText(report.Restore))
	}
	for _, r := range report.Restores {
		role := "active"
		if r.Standby {
			role = "standby"
		}
		p.row(r.Task, fmt.Sprintf("%s, %s", shareText(r.Done, r.Left), role))
	}
}

func paceText(progress admin.Progress) string {
	text := fmt.Sprintf("%d offsets left at %.0f a second", progress.Left, progress.PerSecond)
	if progress.Limit > 0 {
		text += fmt.Sprintf(" (limit %d)", progress.Limit)
	}
	if progress.SecondsLeft < 0 {
		return text
	}
	return fmt.Sprintf("%s, about %v to go", text, time.Duration(progress.SecondsLeft)*time.Second)
}

func shareText(done, left int64) string {
	const width = 20
	share := min(max(float64(done)/float64(max(done+left, 1)), 0), 1)
	return fmt.Sprintf("[%-*s] %d%% of %d", width, strings.Repeat("#", int(share*width)), int(share*100), done+left)
}
