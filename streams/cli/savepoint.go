package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/storage/objectstore"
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
	return family("savepoint", "Save the application's state to a directory or a bucket, and restore it",
		t.createSavepoint(), t.scheduleSavepoints(), t.listSavepoints(), t.inspectSavepoint(), t.restoreSavepoint())
}

// place splits a savepoint's directory or URL into what package admin takes.
func (t *tool) place(ctx context.Context, location string) (bucket *streams.Bucket, dir string, err error) {
	if !objectstore.IsURL(location) {
		return nil, location, nil
	}
	bucket, err = t.bucket(ctx, location)
	return bucket, "", err
}

// onSavepoint is offline for a command whose first argument is a savepoint's directory or URL.
func (t *tool) onSavepoint(
	name string, more []string, summary string, do func(context.Context, *cobra.Command, []string, admin.SavepointOptions) error,
) *cobra.Command {
	return t.offline(name, append([]string{"DIR"}, more...), summary,
		func(ctx context.Context, cmd *cobra.Command, args []string, options admin.SavepointOptions) (err error) {
			args = slices.Clone(args)
			options.Bucket, args[0], err = t.place(ctx, args[0])
			if err != nil {
				return err
			}
			return do(ctx, cmd, args, options)
		})
}

const drainUsage = "hold the input for up to this long, until repartition topics are worked off, as a rescale may need"

func (t *tool) createSavepoint() *cobra.Command {
	var options admin.SavepointOptions
	cmd := t.command("create DIR", "Copy the application's state to a new directory or URL",
		func(ctx context.Context, cmd *cobra.Command, app *streams.App) error {
			bucket, dir, err := t.place(ctx, cmd.Flags().Arg(0))
			if err != nil {
				return err
			}
			bars := newBars(cmd.ErrOrStderr(), t.settings.json)
			defer bars.end()
			options.Bucket = bucket
			options.Progress = bars.draw
			info, err := admin.CreateSavepoint(ctx, app, dir, options)
			if err != nil {
				return err
			}
			return t.print(cmd, info, func(p *page) { showSavepoint(p, info) })
		})
	cmd.Args = named("DIR")
	cmd.Flags().BoolVar(&options.Live, "live", false, "let the application run, and hold its input for a moment")
	cmd.Flags().DurationVar(&options.Drain, "drain", 0, drainUsage)
	cmd.Flags().DurationVar(&options.Wait, "wait", 0, waitUsage)
	cmd.MarkFlagsMutuallyExclusive("live", "wait")
	return cmd
}

func (t *tool) inspectSavepoint() *cobra.Command {
	return t.onSavepoint("inspect", nil, "Verify a savepoint and describe it, without connecting",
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
	if info.Live && info.EditedFrom == "" {
		p.line("It was taken live, and held the input for %.3f s.", info.HeldSeconds)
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
	var at string
	cmd := t.command("restore DIR", "Replace the stopped application's state with a savepoint's, rescaling it if need be",
		func(ctx context.Context, cmd *cobra.Command, app *streams.App) error {
			options := admin.RestoreOptions{Wait: f.wait}
			var err error
			options.Offsets, err = f.parseOffsets()
			if err == nil && cmd.Flags().Changed("at") {
				options.At, err = parseMoment(at, time.Now())
			}
			if err != nil {
				return err
			}
			bucket, dir, err := t.place(ctx, cmd.Flags().Arg(0))
			if err != nil {
				return err
			}
			bars := newBars(cmd.ErrOrStderr(), t.settings.json)
			defer bars.end()
			options.Bucket = bucket
			options.Progress = bars.draw
			plan, err := admin.PlanRestore(ctx, app, dir, options)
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
	cmd.Flags().StringVar(&at, "at", "", "restore the last of the savepoints under DIR that was made by this `time`: "+momentForms)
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
	p.line("The savepoint is %q.", plan.Location)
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
	if plan.Muted {
		p.line("The application will be a shadow: it writes no output until a cut-over.")
		return
	}
	if saved.Application != plan.Application {
		p.line("This is a copy of application %q. If both run and write one topic, its readers see each result twice.", saved.Application)
	}
	p.line("Output topics keep their records, so their readers see the results of input after the savepoint again.")
}
