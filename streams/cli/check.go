package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

type checkResult struct {
	OK bool `json:"ok"`
	admin.CheckReport
}

func (t *tool) check() *cobra.Command {
	return t.command("check", "Compare this topology with the deployed one, and fail if run would refuse it",
		func(ctx context.Context, cmd *cobra.Command, app *streams.App) error {
			report, err := admin.Check(ctx, app)
			if err != nil {
				return err
			}
			if err := t.print(cmd, checkResult{OK: report.OK(), CheckReport: report}, func(p *page) {
				showReport(p, report)
			}); err != nil ||
				report.OK() {
				return err
			}
			return errors.New("run would refuse this topology: fix any problem; " +
				"undo each unsafe change, name it in --accept, or reset the application")
		})
}

func showReport(p *page, report admin.CheckReport) {
	switch {
	case !report.Deployed:
		p.line("No topology is deployed under this id.")
	case len(report.Changes) == 0:
		p.line("The stores and repartition topics are the deployed ones.")
	default:
		p.line("Changes from the deployed topology:")
	}
	for _, change := range report.Changes {
		p.row(change.Verdict, change.Name, change.Detail)
	}
	for _, problem := range report.Problems {
		p.line("Problem: %s", problem)
	}
}
