package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// helpWithDefaults has help show what holds where a flag is not given. The flags have
// no defaults of their own, so it asks an application made from the options in code.
func (t *tool) helpWithDefaults(help func(*cobra.Command, []string)) func(*cobra.Command, []string) {
	return func(cmd *cobra.Command, args []string) {
		// It never connects. If it cannot be made, any command will say why.
		options := append(slices.Clip(t.options), streams.Brokers("localhost:9092"))
		if app, err := streams.New("help", placeholder(), options...); err == nil {
			for name, value := range defaultsOf((*runtime.App)(app).Config()) {
				t.settings.flags.Lookup(name).DefValue = value
			}
		}
		help(cmd, args)
	}
}

// placeholder stands in for the topology, which no default depends on, and which may need flags to be built.
func placeholder() *streams.Topology {
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("help", serde.String(), serde.String())).ForEach(func(string, string) {})
	built, _ := b.Build() // streams.New refuses a nil one.
	return built
}

func defaultsOf(c runtime.Config) map[string]string {
	return map[string]string{
		"at-least-once": fmt.Sprint(c.AtLeastOnce), "memory-mib": fmt.Sprint(c.MemoryBytes >> 20), "state-dir": c.StateDir,
		"instance-id": c.Instance, "workers": fmt.Sprint(c.Workers), "input-rate": fmt.Sprint(c.InputRate),
		"restore-rate": fmt.Sprint(c.RestoreRate),
		"standbys":     fmt.Sprint(c.Assignment.Standbys), "max-warmups": fmt.Sprint(c.Assignment.MaxWarmups),
		"acceptable-lag": fmt.Sprint(c.Assignment.AcceptableLag), "replication-factor": fmt.Sprint(c.Defaults.Replication),
		"commit-interval": c.CommitInterval.String(), "transaction-timeout": c.TransactionTimeout.String(),
		"session-timeout": c.SessionTimeout.String(), "start-timeout": c.StartTimeout.String(),
		"shutdown-timeout": c.ShutdownTimeout.String(),
		"stall-timeout":    c.StallTimeout.String(), "maintenance-interval": c.MaintenanceInterval.String(),
		"cleanup-delay": c.CleanupDelay.String(), "input-idle-after": c.Waits.IdleAfter.String(),
		"max-upstream-wait": c.Waits.MaxWait.String(),
		"snapshot-interval": c.Snapshots.Interval.String(), "snapshot-rate-mib": fmt.Sprint(c.Snapshots.Rate >> 20),
	}
}
