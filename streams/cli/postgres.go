package cli

import (
	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/base/pgschema"
)

func (t *tool) postgres() *cobra.Command {
	schema := &cobra.Command{Use: "schema", Short: "Print the SQL that creates Millrace's own tables, without connecting",
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
			if err := t.settings.readEnvironment(); err != nil {
				return err
			}
			sql := "-- For sinks. The application's role needs SELECT, INSERT and UPDATE.\n" + pgschema.SinkPositions +
				"\n-- For outboxes. The application's role needs SELECT, INSERT and UPDATE.\n" + pgschema.Outboxes
			return t.print(cmd, map[string]string{"sql": sql}, func(p *page) { p.WriteString(sql) })
		}}
	return family("postgres", "Prepare a PostgreSQL database for sinks and outboxes", schema)
}
