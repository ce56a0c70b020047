//go:build unix

// Live takes savepoints of a running application and cuts it over to new releases, as processes on three
// Apache Kafka brokers, under seeded faults. See docs/internals/faults.md.
package main

import (
	"context"
	"flag"

	"github.com/millrace/millrace/internal/test/chaos/fleet"
	"github.com/millrace/millrace/internal/test/chaos/machine"
	"github.com/millrace/millrace/internal/test/live"
)

func main() {
	var config live.Config
	flag.Uint64Var(&config.Seed, "seed", 1, "the seed of the faults and the input")
	flag.IntVar(&config.Cutovers, "cutovers", 10, "the number of cut-overs; two savepoints come before each")
	flag.StringVar(&config.Program, "instance", "build/bin/live-instance", "the application's program")
	logs := flag.String("logs", "build/live", "where the logs and state of a failed run stay")
	flag.Parse()

	machine.Main(*logs, config.Seed, func(ctx context.Context, site fleet.Site) (live.Result, error) {
		config.Site = site
		return live.Run(ctx, config)
	})
}
