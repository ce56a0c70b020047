package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

const waitUsage = "how long to wait for stopped instances to leave the group"

// planFlags are those of a command that destroys state.
type planFlags struct {
	offsets     []string
	wait        time.Duration
	yes, dryRun bool
}

func (f *planFlags) declare(cmd *cobra.Command, overridden string) {
	cmd.Flags().StringSliceVar(&f.offsets, "offset", nil, "`topic:partition=offset` for one partition, in place of "+overridden)
	cmd.Flags().DurationVar(&f.wait, "wait", 0, waitUsage)
	cmd.Flags().BoolVar(&f.yes, "yes", false, "do not ask")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "only show the plan")
}

// carryOut shows a plan beside the question, so that it is seen even when the result goes to a file.
func (f *planFlags) carryOut(
	ctx context.Context, cmd *cobra.Command, id string, show func(*page), apply func(context.Context) error,
) error {
	err := write(cmd.ErrOrStderr(), show)
	if err == nil && !f.yes {
		err = confirm(ctx, cmd, id)
	}
	if err != nil {
		return err
	}
	return apply(ctx)
}

type resetFlags struct {
	planFlags
	to string
}

type resetResult struct {
	Plan    *admin.ResetPlan `json:"plan"`
	Applied bool             `json:"applied"`
}

func (t *tool) reset() *cobra.Command {
	var f resetFlags
	cmd := t.command("reset", "Delete the stopped application's state, and move it in its input",
		func(ctx context.Context, cmd *cobra.Command, app *streams.App) error {
			options, err := f.options()
			if err != nil {
				return err
			}
			plan, err := admin.PlanReset(ctx, app, options)
			if err != nil {
				return err
			}
			show := func(p *page) { showPlan(p, plan) }
			if f.dryRun {
				return t.print(cmd, resetResult{Plan: plan}, show)
			}
			if err := f.carryOut(ctx, cmd, plan.Application, show, plan.Apply); err != nil {
				return err
			}
			return t.print(cmd, resetResult{Plan: plan, Applied: true}, func(p *page) {
				p.line("Application %q has been reset.", plan.Application)
			})
		})
	cmd.Flags().StringVar(&f.to, "to", "", "start, end, or a time such as 2026-01-31T09:00:00Z")
	f.declare(cmd, "--to")
	return cmd
}

func (f *resetFlags) options() (options admin.ResetOptions, err error) {
	options.Wait = f.wait
	switch f.to {
	case "":
		if len(f.offsets) == 0 {
			return options, errors.New("the reset has no target: give --to or --offset")
		}
	case "start":
		options.To = admin.Start()
	case "end":
		options.To = admin.End()
	default:
		at, err := time.Parse(time.RFC3339, f.to)
		if err != nil {
			return options, fmt.Errorf("--to is %q: use start, end, or a time with its zone, such as 2026-01-31T09:00:00Z", f.to)
		}
		options.To = admin.Time(at)
	}
	options.Offsets, err = f.parseOffsets()
	return options, err
}

func (f *planFlags) parseOffsets() (offsets []admin.Offset, err error) {
	for _, text := range f.offsets {
		offset, ok := parseOffset(text)
		if !ok {
			return nil, fmt.Errorf("--offset is %q: use topic:partition=offset, such as orders:0=1500", text)
		}
		offsets = append(offsets, offset)
	}
	return offsets, nil
}

// parseOffset reads topic:partition=offset.
func parseOffset(text string) (_ admin.Offset, ok bool) {
	place, offsetDigits, _ := strings.Cut(text, "=")
	topic, partitionDigits, _ := strings.Cut(place, ":")
	partition, partitionErr := strconv.ParseInt(partitionDigits, 10, 32)
	offset, offsetErr := strconv.ParseInt(offsetDigits, 10, 64)
	return admin.Offset{Topic: topic, Partition: int32(partition), Offset: offset}, partitionErr == nil && offsetErr == nil
}

func showPlan(p *page, plan *admin.ResetPlan) {
	if plan.Unfinished != "" {
		p.line("An earlier %s did not finish. This reset replaces it.", plan.Unfinished)
	}
	p.line("A reset of application %q deletes all its state.", plan.Application)
	showTopicSteps(p, plan.Delete, plan.Create)
	p.line("It moves the group's offsets.")
	p.row("TOPIC", "PARTITION", "FROM", "TO", "LEFT OUT", "TO READ")
	for _, move := range plan.Moves {
		p.row(move.Topic, move.Partition, offsetText(move.From), move.To, move.To-move.Start, move.End-move.To)
	}
	p.line("Stores and tables will know nothing of the input that is left out.")
	p.line("Output topics keep their records, so their readers see the results of replayed input again.")
}

func showTopicSteps(p *page, deleted, created []string) {
	for _, topic := range deleted {
		if slices.Contains(created, topic) {
			p.row("delete and create", topic)
		} else {
			p.row("delete", topic)
		}
	}
	for _, topic := range created {
		if !slices.Contains(deleted, topic) {
			p.row("create", topic)
		}
	}
}

// confirm asks for the application's id, since a habit answers "y".
func confirm(ctx context.Context, cmd *cobra.Command, id string) error {
	cmd.PrintErr("Type the application's id to go on: ")
	answer := make(chan string, 1)
	go func() {
		lines := bufio.NewScanner(cmd.InOrStdin())
		lines.Scan()
		answer <- strings.TrimSpace(lines.Text())
	}()
	select {
	case typed := <-answer:
		if typed == id {
			return nil
		}
	case <-ctx.Done():
	}
	return fmt.Errorf("not confirmed, and nothing has changed: type %s, or pass --yes", id)
}
