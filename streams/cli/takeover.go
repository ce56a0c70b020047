package cli

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

type takeoverResult struct {
	Plan    *admin.TakeoverPlan `json:"plan"`
	Applied bool                `json:"applied"`
}

func (t *tool) takeover() *cobra.Command {
	var options admin.TakeoverOptions
	var yes, dryRun bool
	cmd := t.command("takeover", "Continue from the stopped Kafka Streams application with the same id",
		func(ctx context.Context, cmd *cobra.Command, app *streams.App) error {
			plan, err := admin.PlanTakeover(ctx, app, options)
			if err != nil {
				return err
			}
			show := func(p *page) { showTakeover(p, plan) }
			if dryRun || plan.Done || plan.Refusal() != nil {
				return errors.Join(t.print(cmd, takeoverResult{Plan: plan}, show), plan.Refusal())
			}
			err = write(cmd.ErrOrStderr(), show)
			if err == nil && !yes {
				err = confirm(ctx, cmd, plan.Application)
			}
			if err == nil {
				err = plan.Apply(ctx)
			}
			if err != nil {
				return err
			}
			return t.print(cmd, takeoverResult{Plan: plan, Applied: true}, func(p *page) {
				p.line("Application %q has been taken over. Do not start its Java instances again.", plan.Application)
			})
		})
	cmd.Flags().StringToStringVar(&options.Stores, "store", nil, "`name=javaName` for a store that had another name in Java")
	cmd.Flags().StringSliceVar(&options.Waive, "waive", nil, "`names` of obstacles to go on in spite of, as the refusal prints them")
	cmd.Flags().DurationVar(&options.Wait, "wait", 0, "how long to wait for stopped instances to leave the group")
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show the plan")
	return cmd
}

func showTakeover(p *page, plan *admin.TakeoverPlan) {
	if plan.Done {
		p.line("Application %q has been taken over already.", plan.Application)
		return
	}
	if plan.Unfinished {
		p.line("An earlier takeover did not finish. This one replaces it.")
	}
	p.line("Application %q continues from the offsets of Kafka Streams.", plan.Application)
	for _, store := range plan.Stores {
		fate := "copied from " + store.From
		switch store.From {
		case "":
			fate = "starts empty"
		case store.Changelog:
			fate = "keeps " + store.From
		}
		if store.Finals {
			fate += ", and knows which final results Java has emitted"
		}
		p.row("store "+store.Name, fate)
	}
	for _, topic := range plan.Replace {
		p.row("delete and create", topic)
	}
	for _, topic := range slices.Sorted(maps.Keys(plan.Configure)) {
		words := []string{topic}
		for _, name := range slices.Sorted(maps.Keys(plan.Configure[topic])) {
			words = append(words, name+"="+plan.Configure[topic][name])
		}
		p.row("configure", strings.Join(words, " "))
	}
	for _, topic := range plan.Left {
		p.row("leave unused", topic)
	}
	for _, o := range plan.Obstacles {
		if o.Waived {
			p.row("waive "+o.Name, o.IfWaived)
		}
	}
}
