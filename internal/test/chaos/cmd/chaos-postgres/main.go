//go:build unix

// Chaos-postgres runs an outbox, aggregates and sinks on three Apache Kafka brokers and PostgreSQL,
// under seeded faults. See docs/internals/faults.md.
package main

import (
	"context"
	"flag"

	"github.com/millrace/millrace/internal/test/chaos/fleet"
	"github.com/millrace/millrace/internal/test/chaos/machine"
	"github.com/millrace/millrace/internal/test/chaos/pgchaos"
)

func main() {
	var config pgchaos.Config
	flag.Uint64Var(&config.Seed, "seed", 1, "the seed of the faults and the input")
	flag.IntVar(&config.Faults, "faults", 100, "the least number of faults that must take effect")
	flag.BoolVar(&config.ForEach, "for-each", false, "write from ForEachRecord, so that the check fails")
	flag.BoolVar(&config.FirstProtocol, "first-protocol", false, "use the transaction protocol of Kafka 3")
	flag.StringVar(&config.Program, "instance", "build/bin/postgres-instance", "the application's program")
	logs := flag.String("logs", "build/chaos-postgres", "where the logs and state of a failed run stay")
	flag.Parse()

	machine.Main(*logs, config.Seed, func(ctx context.Context, site fleet.Site) (pgchaos.Result, error) {
		config.Site = site
		return pgchaos.Run(ctx, config)
	})
}
