// Command parity compares Millrace with Kafka Streams. Run it with `make parity`.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/millrace/millrace/internal/test/parity"
)

const gcPercent = 1000

func main() {
	// Each case leaves megabytes of garbage and almost nothing live.
	debug.SetGCPercent(gcPercent)
	tally, err := run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "parity:", err)
		os.Exit(2)
	}
	if tally == nil {
		return
	}
	fmt.Println(tally)
	if tally.Differences > 0 {
		os.Exit(1)
	}
}

func run() (tally *parity.Tally, err error) {
	classPath := flag.String("classpath", "", "Kafka's jars and the compiled Java side")
	seed := flag.Uint64("seed", 1, "the first seed of all random input")
	seeds := flag.Int("seeds", 1, "how many consecutive seeds to run")
	count := flag.Int("cases", 200, "cases for each topology and seed")
	only := flag.String("run", "", "a regular expression that picks topologies by name")
	rocksDB := flag.Bool("rocksdb", false, "give Java its default stores, and not in-memory ones")
	record := flag.String("record", "", "write Java's answers to this file, and compare nothing")
	flag.Parse()

	topologies, err := choose(*only)
	if err != nil {
		return nil, err
	}
	if *count < 1 || *seeds < 1 || *count > 100_000 / *seeds {
		return nil, fmt.Errorf("%d seeds of %d cases: use 1 to 100000 cases in all", *seeds, *count)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	java, err := parity.StartJava(ctx, *classPath, *rocksDB)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, java.Close()) }()

	if *record != "" {
		var cases []parity.Case
		for _, t := range topologies {
			cases = append(cases, parity.Cases(t, *seed, *seeds, *count)...)
		}
		var recorded bytes.Buffer
		if err := parity.Record(java, cases, &recorded); err != nil {
			return nil, err
		}
		return nil, os.WriteFile(*record, recorded.Bytes(), 0o644)
	}
	tally = &parity.Tally{}
	for _, t := range topologies {
		if err := tally.Check(java, t, parity.Cases(t, *seed, *seeds, *count), os.Stdout); err != nil {
			return nil, err
		}
	}
	return tally, nil
}

func choose(pattern string) ([]parity.Topology, error) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	topologies := slices.DeleteFunc(parity.Topologies(), func(t parity.Topology) bool { return !wanted.MatchString(t.Name) })
	if len(topologies) == 0 {
		return nil, fmt.Errorf("no topology matches %q: see internal/test/parity/topologies.go", pattern)
	}
	page, err := os.ReadFile(parity.DifferencesPage)
	if err != nil {
		return nil, fmt.Errorf("%w: run this from the module's root", err)
	}
	return topologies, parity.CheckListed(topologies, string(page))
}
