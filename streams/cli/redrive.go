package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

type redriveFlags struct {
	vouch               []string
	yes, dryRun, noWait bool
}

type redriveResult struct {
	// Plan is left out when the command only waited for an earlier redrive.
	Plan     *admin.RedrivePlan `json:"plan,omitzero"`
	Applied  bool               `json:"applied"`
	Progress *admin.Redrive     `json:"progress,omitzero"`
}

func (t *tool) redrive() *cobra.Command {
	var f redriveFlags
	cmd := t.command("redrive", "Have the application process its dead letters again, each once",
		func(ctx context.Context, cmd *cobra.Command, app *streams.App) error {
			vouched, err := f.spans()
			if err != nil {
				return err
			}
			plan, err := admin.PlanRedrive(ctx, app, admin.RedriveOptions{Vouch: vouched})
			show := func(p *page) { showRedrivePlan(p, plan) }
			switch {
			case errors.Is(err, admin.ErrRedriving) && !f.dryRun && len(vouched) == 0:
				cmd.PrintErrln("An earlier redrive is under way, so no other is started.")
			case err != nil:
				return err
			case f.dryRun || plan.Letters == 0:
				return t.print(cmd, redriveResult{Plan: plan}, show)
			default:
				err = write(cmd.ErrOrStderr(), show)
				if err == nil && !f.yes {
					err = confirm(ctx, cmd, plan.Application)
				}
				if err == nil {
					err = plan.Apply(ctx)
				}
				if err != nil {
					return err
				}
			}
			progress, err := awaitRedrive(ctx, cmd, app, !f.noWait)
			if err != nil {
				return err
			}
			return t.print(cmd, redriveResult{Plan: plan, Applied: plan != nil, Progress: progress}, func(p *page) {
				showRedrive(p, progress)
			})
		})
	cmd.Flags().StringSliceVar(&f.vouch, "vouch", nil,
		"`topic:partition=first-last` of letters to feed though they are from before a reset, a restore or a takeover")
	cmd.Flags().BoolVar(&f.yes, "yes", false, "do not ask")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "only show the plan")
	cmd.Flags().BoolVar(&f.noWait, "no-wait", false, "return once the redrive has begun")
	return cmd
}

func (t *tool) cancelRedrive() *cobra.Command {
	var yes bool
	cmd := t.command("cancel", "End the redrive that is under way, and give up the letters that it has left",
		func(ctx context.Context, cmd *cobra.Command, app *streams.App) (err error) {
			if !yes {
				cmd.PrintErrln("No later redrive feeds the letters that this one has left.")
				err = confirm(ctx, cmd, t.settings.id)
			}
			if err == nil {
				err = admin.CancelRedrive(ctx, app)
			}
			if err != nil {
				return err
			}
			return t.print(cmd, map[string]bool{"cancelled": true}, func(p *page) { p.line("The redrive has been cancelled.") })
		})
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	return cmd
}

func (f *redriveFlags) spans() (spans []admin.LetterSpan, err error) {
	for _, text := range f.vouch {
		place, offsets, _ := strings.Cut(text, "=")
		topic, partitionDigits, _ := strings.Cut(place, ":")
		firstDigits, lastDigits, several := strings.Cut(offsets, "-")
		if !several {
			lastDigits = firstDigits
		}
		partition, partitionErr := strconv.ParseInt(partitionDigits, 10, 32)
		first, firstErr := strconv.ParseInt(firstDigits, 10, 64)
		last, lastErr := strconv.ParseInt(lastDigits, 10, 64)
		if errors.Join(partitionErr, firstErr, lastErr) != nil {
			return nil, fmt.Errorf("--vouch is %q: use topic:partition=offset as dlq list prints it, or topic:partition=first-last", text)
		}
		spans = append(spans, admin.LetterSpan{Topic: topic, Partition: int32(partition), First: first, Last: last})
	}
	return spans, nil
}

const redrivePoll = 500 * time.Millisecond

// awaitRedrive waits only for as long as there is an instance to do the work.
func awaitRedrive(ctx context.Context, cmd *cobra.Command, app *streams.App, wait bool) (*admin.Redrive, error) {
	for told := int64(-1); ; {
		status, err := admin.Status(ctx, app)
		switch progress := status.Redrive; {
		case err != nil:
			return nil, fmt.Errorf("the redrive goes on, and status shows its progress: %w", err)
		case progress == nil:
			return nil, errors.New("a reset or a restore has ended the redrive")
		case progress.Done || !wait || len(status.Members) == 0:
			return progress, nil
		case progress.Fed != told:
			told = progress.Fed
			cmd.PrintErrln(shareText(progress.Fed, progress.Letters-progress.Fed), "letters")
		}
		wake.Sleep(ctx, redrivePoll)
	}
}

func showRedrivePlan(p *page, plan *admin.RedrivePlan) {
	p.line("Application %q has %d dead letter(s) to process again.", plan.Application, plan.Letters)
	for _, topic := range slices.Sorted(maps.Keys(plan.ByTopic)) {
		p.row(plan.ByTopic[topic], "from "+topic)
	}
	for _, reason := range slices.Sorted(maps.Keys(plan.Skipped)) {
		p.row(plan.Skipped[reason], "left out: "+reason)
	}
	if plan.Letters > 0 {
		p.line("They come after newer input, so a window may drop one as late, and a table takes one as its key's latest row.")
	}
}

func showRedrive(p *page, progress *admin.Redrive) {
	if progress.Done {
		p.line("The last redrive fed %d of its %d letter(s).", progress.Fed, progress.Letters)
	} else {
		p.line("A redrive has fed %d of its %d letter(s), and goes on while the application runs.", progress.Fed, progress.Letters)
	}
}
