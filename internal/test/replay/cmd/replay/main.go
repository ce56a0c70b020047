// Command replay runs random topologies live and as a backlog, and compares their results with a batch computation.
// It exits with 1 if any differ, and with 2 if it could not tell. `make replay-check` runs it.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/millrace/millrace/internal/test/replay"
)

func main() {
	var config replay.Config
	flag.Uint64Var(&config.Seed, "seed", 1, "decides every topology, input and run")
	flag.IntVar(&config.Topologies, "topologies", 500, "how many random topologies to compose")
	flag.IntVar(&config.Cases, "cases", 4, "how many ways to run each")
	flag.StringVar(&config.Only, "only", "", "run one topology: a random one's number, or a directed one's name")
	flag.StringVar((*string)(&config.Feed), "feed", "", "send every case's input so: live, backlog, bursts, skewed or skewed-topics")
	flag.IntVar(&config.Partitions, "partitions", 0, "run every case on so many partitions")
	flag.StringVar((*string)(&config.Ending), "ending", "", "end every case so: every-key or one-key")
	flag.IntVar(&config.Shrink, "shrink", 3, "how many failing topologies to shrink")
	flag.StringVar(&config.Dir, "dir", "build/replay", "where to save shrunk cases")
	flag.BoolVar(&config.Verbose, "v", false, "show how many topologies use each feature")
	flag.Func("without", "leave out topologies with any of these comma-separated features, as -v names them", func(list string) error {
		config.Without = strings.Split(list, ",")
		return nil
	})
	file := flag.String("case", "", "run only the saved case in this file")
	flag.Parse()
	// A case leaves little alive, so by default the collector would run all the time.
	debug.SetGCPercent(1000)

	var summary replay.Summary
	var err error
	if *file != "" {
		summary, err = replay.CheckFile(*file, os.Stdout)
	} else {
		summary, err = replay.Check(config, os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "replay:", err)
		os.Exit(2)
	}
	fmt.Println(summary)
	if summary.Differences > 0 {
		os.Exit(1)
	}
}
