package cli

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

type cutoverFlags struct {
	writeOut, correct []string
	wait, maxSilence  time.Duration
	yes, dryRun       bool
}

type cutoverResult struct {
	Plan    *admin.CutoverPlan   `json:"plan"`
	Applied bool                 `json:"applied"`
	Result  *admin.CutoverResult `json:"result,omitzero"`
}

func (t *tool) cutover() *cobra.Command {
	var f cutoverFlags
	cmd := t.command("cutover", "Have this shadow take over from the application that it shadows",
		func(ctx context.Context, cmd *cobra.Command, app *streams.App) error {
			options := f.options()
			options.Progress = (&cutoverLines{to: cmd.ErrOrStderr(), json: t.settings.json}).print
			plan, err := admin.PlanCutover(ctx, app, options)
			if err != nil {
				return err
			}
			show := func(p *page) { showCutoverPlan(p, plan) }
			if f.dryRun {
				return t.print(cmd, cutoverResult{Plan: plan}, show)
			}
			if err := write(cmd.ErrOrStderr(), show); err != nil {
				return err
			}
			if !f.yes && !plan.Done {
				if err := confirm(ctx, cmd, plan.To); err != nil {
					return err
				}
			}
			result, err := plan.Apply(ctx)
			if err != nil {
				return err
			}
			return t.print(cmd, cutoverResult{Plan: plan, Applied: true, Result: result}, func(p *page) { showCutoverResult(p, result) })
		})
	flags := cmd.Flags()
	flags.StringArrayVar(&f.writeOut, "write-out", nil, "`table[=output]` whose every row is sent before any more input is taken")
	flags.StringArrayVar(&f.correct, "correct", nil, "`table[=output]` to write out, with tombstones for keys that only the old has")
	flags.DurationVar(&f.wait, "wait", time.Minute, "how long to wait for both applications to catch up")
	flags.DurationVar(&f.maxSilence, "max-silence", 10*time.Second, "how long the output may be silent before the cut-over is abandoned")
	flags.BoolVar(&f.yes, "yes", false, "do not ask")
	flags.BoolVar(&f.dryRun, "dry-run", false, "only show the plan")
	cmd.AddCommand(t.abandonCutover())
	return cmd
}

func (f *cutoverFlags) options() admin.CutoverOptions {
	options := admin.CutoverOptions{Wait: f.wait, MaxSilence: f.maxSilence}
	add := func(texts []string, correct bool) {
		for _, text := range texts {
			table, output, _ := strings.Cut(text, "=")
			options.WriteOut = append(options.WriteOut, admin.WriteOut{Table: table, Output: output, Correct: correct})
		}
	}
	add(f.writeOut, false)
	add(f.correct, true)
	return options
}

func (t *tool) abandonCutover() *cobra.Command {
	return t.command("abandon", "Give up the cut-over that is under way, so that both applications go on as before",
		func(ctx context.Context, cmd *cobra.Command, app *streams.App) error {
			if err := admin.AbandonCutover(ctx, app); err != nil {
				return err
			}
			return t.print(cmd, map[string]bool{"abandoned": true}, func(p *page) {
				p.line("No cut-over is under way any more, and application %q stays muted.", t.settings.id)
			})
		})
}

// cutoverLines prints a line for each round of a cut-over, and one a second while it waits.
type cutoverLines struct {
	to        io.Writer
	json      bool
	stage     string
	printedAt time.Time
}

func (l *cutoverLines) print(p admin.CutoverProgress) {
	// These two take turns for as long as a shadow is behind.
	stage := strings.Replace(p.Stage, "catching up", "waiting", 1)
	if stage == l.stage && time.Since(l.printedAt) < time.Second {
		return
	}
	l.stage = stage
	l.printedAt = time.Now()
	line := plain(strings.TrimSuffix(p.Stage+": "+p.WaitsFor, ": "))
	if data, err := json.Marshal(p); l.json && err == nil {
		line = string(data)
	}
	fmt.Fprintln(l.to, line)
}

func showCutoverPlan(p *page, plan *admin.CutoverPlan) {
	if plan.Done {
		p.line("Application %q has already been fenced in favour of %q, so the write-outs are those of that cut-over.", plan.From, plan.To)
	} else {
		p.line("A cut-over stops application %q for good, and gives its outputs to %q.", plan.From, plan.To)
		p.line("The two have a lag of %d. The cut will be at the end of the input, once both have caught up.", plan.Lag)
		p.row("TOPIC", "PARTITION", "OLD", "NEW", "END")
	}
	for _, input := range plan.Inputs {
		p.row(input.Topic, input.Partition, readerText(input.Old), readerText(input.New), input.End)
	}
	for _, window := range plan.Windows {
		if window.Change == "" {
			p.line("Store %q is unchanged: each result that it holds leaves once, from one application or the other.", window.Store)
		} else {
			p.line("Store %q has changed: %s. Around the cut, its results may overlap or leave a gap.", window.Store, window.Change)
		}
	}
	for _, w := range plan.WriteOut {
		if w.Correct {
			p.line("Table %q is written out to %s, with tombstones for the keys that only the old one has.", w.Table, w.Output)
		} else {
			p.line("Table %q is written out to %s.", w.Table, w.Output)
		}
	}
}

func readerText(offset int64) string {
	if offset < 0 {
		return "not read"
	}
	return offsetText(offset)
}

func showCutoverResult(p *page, result *admin.CutoverResult) {
	p.line("Application %q took over from %q at %s, after %.2f s of silence.",
		result.To, result.From, result.At.Format(time.RFC3339), result.SilenceSeconds)
	p.row("TOPIC", "PARTITION", "CUT")
	for _, offset := range result.Cut {
		p.row(offset.Topic, offset.Partition, offset.Offset)
	}
}

func showCutoverStatus(p *page, status *admin.CutoverStatus) {
	switch status.Phase {
	case admin.Shadowing:
		behind := "an unknown number of"
		if status.Behind >= 0 {
			behind = offsetText(status.Behind)
		}
		p.line("It is a muted shadow of %q, and %s offsets behind that.", status.From, behind)
	case admin.CuttingOver:
		p.line("A cut-over from %q to %q is under way, in its %s round.", status.From, status.To, status.Stage)
	case admin.WritingOut:
		p.line("It has taken over from %q, and is writing out tables.", status.From)
	case admin.TookOver:
		p.line("It took over from %q at %s.", status.From, status.Result.At.Format(time.RFC3339))
	case admin.Fenced:
		p.line("It was fenced at %s in favour of %q, and will never start again.", status.Result.At.Format(time.RFC3339), status.To)
	}
}
