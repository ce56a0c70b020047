package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/streams"
)

func (t *tool) run() *cobra.Command {
	const summary = "Process records until interrupted, or up to a bound"
	cmd := t.command("run", summary, func(ctx context.Context, cmd *cobra.Command, app *streams.App) error {
		for _, prepare := range t.beforeRun {
			if err := prepare(ctx, app); err != nil {
				return err
			}
		}
		stop, err := t.server.start(app)
		if err != nil {
			return err
		}
		defer stop()
		if app.Status().Bound != nil {
			return t.runBounded(ctx, cmd, app)
		}
		return app.Run(ctx)
	})
	// Among the settings too, which fill them from the environment.
	flags := t.server.declare()
	t.declareBound(flags)
	cmd.Flags().AddFlagSet(flags)
	t.settings.flags.AddFlagSet(flags)
	return cmd
}
