package apptest

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/streams"
)

// App returns the site's application for package admin, and does not run it.
func (s *Site) App(topology *streams.Topology, options ...streams.Option) *streams.App {
	s.T.Helper()
	app, err := streams.New(s.ID, topology, append(options, streams.Brokers(s.Brokers...))...)
	Must(s.T, err)
	return app
}

// Execute runs a command with nothing to read, and returns all that it printed.
func (s *Site) Execute(cmd *cobra.Command, args ...string) (string, error) {
	var out strings.Builder
	cmd.SetArgs(args)
	cmd.SetIn(strings.NewReader(""))
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	err := cmd.ExecuteContext(s.T.Context())
	return out.String(), err
}
