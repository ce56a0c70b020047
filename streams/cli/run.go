package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/streams"
)

func (t *tool) run() *cobra.Command {
	cmd := t.command("run", "Process records until interrupted", func(ctx context.Context, _ *cobra.Command, app *streams.App) error {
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
		return app.Run(ctx)
	})
	// Among the settings too, which fill them from the environment.
	flags := t.server.declare()
	cmd.Flags().AddFlagSet(flags)
	t.settings.flags.AddFlagSet(flags)
	return cmd
}
