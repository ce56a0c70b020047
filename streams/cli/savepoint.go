package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// family returns a command that only holds others, and fails on one that it lacks.
func family(name, summary string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name,
		Short: summary,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(members...)
	return cmd
}

func (t *tool) savepoint() *cobra.Command {
	return family("savepoint", "Save the stopped application's state to a directory, and restore it",
		t.createSavepoint(), t.inspectSavepoint(), t.restoreSavepoint())
}

func (t *tool) createSavepoint() *cobra.Command {
	var wait time.Duration
	cmd := t.command("create DIR", "Copy the stopped application's state to a new directory",
		func(ctx context.Context, cmd *cobra.Command, app *streams.App) error {
			bars := newBars(cmd.ErrOrStderr(), t.settings.json)
			defer bars.end()
			info, err := admin.CreateSavepoint(ctx, app, cmd.Flags().Arg(0), admin.SavepointOptions{Wait: wait, Progress: bars.draw})
			if err != nil {
				return err
			}
			return t.print(cmd, info, func(p *page) { showSavepoint(p, info) })
		})
	cmd.Args = named("DIR")
	cmd.Flags().DurationVar(&wait, "wait", 0, waitUsage)
	return cmd
}

func (t *tool) inspectSavepoint() *cobra.Command {
	return t.offline("inspect", []string{"DIR"}, "Verify a savepoint and describe it, without connecting",
		func(ctx context.Context, cmd *cobra.Command, args []string, options admin.SavepointOptions) error {
			info, err := admin.InspectSavepoint(ctx, args[0], options)
			if err != nil {
				return err
			}
			return t.print(cmd, info, func(p *page) { showSavepoint(p, info) })
		})
}

func showSavepoint(p *page, info *admin.SavepointInfo) {
	p.line("Savepoint %.12s of application %q, made at %s.", info.Checksum, info.Application, info.Created.Format(time.RFC3339))
	if info.EditedFrom != "" {
		p.line("It is an edit of savepoint %.12s.", info.EditedFrom)
	}
	showStores(p, info.Stores)
	for _, r := range info.Repartitions {
		p.line("Repartition topic %q has %d waiting records.", r.Name, r.Waiting)
	}
	if info.StreamTime.IsZero() {
		p.line("No input had been processed.")
	} else {
		p.line("Input had been processed up to %s.", info.StreamTime.Format(time.RFC3339Nano))
	}
	p.row("TOPIC", "PARTITION", "NEXT OFFSET")
	for _, offset := range info.Offsets {
		p.row(offset.Topic, offset.Partition, offset.Offset)
	}
}

func showStores(p *page, stores []admin.StoreInfo) {
	p.row("STORE", "KIND", "KEYS", "VALUES", "PARTITIONS", "ROWS", "BYTES")
	for _, s := range stores {
		if s.Saved {
			p.row(s.Name, s.Kind, s.KeyType, s.ValueType, s.Partitions, s.Rows, s.Bytes)
		}
	}
	for _, s := range stores {
		if !s.Saved {
			p.line("Store %q has no changelog, and is not saved.", s.Name)
		}
	}
}

type restoreResult struct {
	Plan    *admin.RestorePlan `json:"plan"`
	Applied bool               `json:"applied"`
}

func (t *tool) restoreSavepoint() *cobra.Command {
	var f planFlags
	cmd := t.command("restore DIR", "Replace the stopped application's state with a savepoint's, rescaling it if need be",
		func(ctx context.Context, cmd *cobra.Command, app *streams.App) error {
			offsets, err := f.parseOffsets()
			if err != nil {
				return err
			}
			bars := newBars(cmd.ErrOrStderr(), t.settings.json)
			defer bars.end()
			plan, err := admin.PlanRestore(ctx, app, cmd.Flags().
				Arg(0), admin.RestoreOptions{Offsets: offsets, Wait: f.wait, Progress: bars.draw})
			if err != nil {
				return err
			}
			show := func(p *page) { showRestore(p, plan) }
			if f.dryRun {
				return t.print(cmd, restoreResult{Plan: plan}, show)
			}
			if err := f.carryOut(ctx, cmd, plan.Application, show, plan.Apply); err != nil {
				return err
			}
			return t.print(cmd, restoreResult{Plan: plan, Applied: true}, func(p *page) {
				p.line("Application %q has been restored.", plan.Application)
			})
		})
	cmd.Args = named("DIR")
	f.declare(cmd, "the savepoint's")
	return cmd
}

func showRestore(p *page, plan *admin.RestorePlan) {
	saved := plan.Savepoint
	if plan.Unfinished != "" {
		p.line("An earlier %s did not finish. This restore replaces it.", plan.Unfinished)
	}
	p.line("A restore replaces all state of application %q with savepoint %.12s, made at %s.",
		plan.Application, saved.Checksum, saved.Created.Format(time.RFC3339))
	showTopicSteps(p, plan.Delete, plan.Create)
	p.line("It fills the internal topics.")
	p.row("TOPIC", "RECORDS", "PARTITIONS SAVED", "PARTITIONS NOW")
	for _, fill := range plan.Fills {
		p.row(fill.Topic, fill.Records, fill.From, fill.To)
	}
	p.line("It moves the group's offsets.")
	p.row("TOPIC", "PARTITION", "FROM", "TO", "TO READ")
	for _, move := range plan.Moves {
		p.row(move.Topic, move.Partition, offsetText(move.From), move.To, move.End-move.To)
	}
	if len(plan.Changes) > 0 {
		p.line("Changes from the savepoint's topology:")
	}
	for _, change := range plan.Changes {
		p.row(change.Verdict, change.Name, change.Detail)
	}
	for _, note := range plan.Notes {
		p.line("%s", note)
	}
	if saved.Application != plan.Application {
		p.line("This is a copy of application %q. If both run and write one topic, its readers see each result twice.", saved.Application)
	}
	p.line("Output topics keep their records, so their readers see the results of input after the savepoint again.")
}
