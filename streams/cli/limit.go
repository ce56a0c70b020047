package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

func (t *tool) limit() *cobra.Command {
	var input, restore string
	cmd := t.command("limit", "Show or change how fast every instance reads, while they run",
		func(ctx context.Context, cmd *cobra.Command, app *streams.App) error {
			status, err := admin.Status(ctx, app)
			if err != nil {
				return err
			}
			limits := status.Limits
			limits.Input, err = parseLimit("--input", input, limits.Input)
			if err != nil {
				return err
			}
			limits.Restore, err = parseLimit("--restore", restore, limits.Restore)
			if err != nil {
				return err
			}
			if input != "" || restore != "" {
				if err := admin.SetLimits(ctx, app, limits); err != nil {
					return err
				}
			}
			return t.print(cmd, limits, func(p *page) { showLimits(p, limits) })
		})
	cmd.Flags().StringVar(&input, "input", "", "input records a second for each instance, none, or own for each instance's --input-rate")
	cmd.Flags().
		StringVar(&restore, "restore", "", "changelog records a second for each instance, none, or own for each instance's --restore-rate")
	return cmd
}

func parseLimit(flag, text string, current *int) (*int, error) {
	switch text {
	case "":
		return current, nil
	case "own":
		return nil, nil
	case "none":
		return new(0), nil
	}
	perSecond, err := strconv.Atoi(text)
	if err != nil || perSecond < 1 {
		return nil, fmt.Errorf("%s is %q: use a number of records a second from 1 up, none, or own", flag, text)
	}
	return &perSecond, nil
}

func showLimits(p *page, limits admin.Limits) {
	p.line("Limits:")
	p.row("input", limitText(limits.Input))
	p.row("restore", limitText(limits.Restore))
}

func limitText(limit *int) string {
	switch {
	case limit == nil:
		return "each instance's own"
	case *limit == 0:
		return "none"
	default:
		return fmt.Sprintf("%d records a second on each instance", *limit)
	}
}
