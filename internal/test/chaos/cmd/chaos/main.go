//go:build unix

// Chaos runs the application of package app as processes on three Apache Kafka brokers,
// under seeded faults. See docs/internals/faults.md.
package main

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/test/chaos"
	"github.com/millrace/millrace/internal/test/chaos/app"
	"github.com/millrace/millrace/internal/test/chaos/audit"
	"github.com/millrace/millrace/internal/test/chaos/fleet"
	"github.com/millrace/millrace/internal/test/chaos/machine"
)

func main() {
	config := chaos.Config{Mode: app.Mode{Families: app.Families(), Partitions: 2}, Instances: 4, Compacts: true}
	flag.Uint64Var(&config.Seed, "seed", 1, "the seed of the faults and the input")
	flag.IntVar(&config.Faults, "faults", 100, "the least number of faults that must take effect")
	flag.IntVar(&config.Batch, "batch", 3, fmt.Sprint("input records in each tenth of a second, up to ", audit.MostPerBatch))
	flag.IntVar((*int)(&config.Speed), "speed", 1, "divides the timeouts and the faults' lengths; 2 needs cores to spare")
	flag.BoolVar(&config.AtLeastOnce, "at-least-once", false, "turn transactions off, so that the check fails")
	flag.BoolVar(&config.FirstProtocol, "first-protocol", false, "use the transaction protocol of Kafka 3")
	flag.Func("without", "a kind of fault to leave out, as the run's summary names it; may be repeated", func(name string) error {
		config.Without = append(config.Without, name)
		return nil
	})
	flag.Func("families", "the families of steps, with commas (default all)", func(names string) error {
		config.Families = strings.FieldsFunc(names, func(r rune) bool { return r == ',' })
		if slices.ContainsFunc(config.Families, func(name string) bool { return !slices.Contains(app.Families(), name) }) {
			return fmt.Errorf("choose from %v", app.Families())
		}
		return nil
	})
	flag.StringVar(&config.Program, "instance", "build/bin/instance", "the application's program")
	logs := flag.String("logs", "build/chaos", "where the logs and state of a failed run stay")
	flag.Parse()
	if config.AtLeastOnce {
		config.Without = append(config.Without, fleet.NeedTransactions()...)
	}
	config.Batch = min(max(config.Batch, 1), audit.MostPerBatch)

	machine.Main(*logs, config.Seed, func(ctx context.Context, site fleet.Site) (chaos.Result, error) {
		config.Site = site
		return chaos.Run(ctx, config)
	})
}
