// Command subject runs the Nexmark benchmark's jobs with Millrace.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/pprof"
	"time"

	"github.com/millrace/millrace/examples/nexmark/queries"
	"github.com/millrace/millrace/internal/test/bench/meter"
	"github.com/millrace/millrace/internal/test/nexmark"
	"github.com/millrace/millrace/streams"
)

const budgetMiB = 256

func main() {
	// The limit that docs/operations/deployment.md advises.
	debug.SetMemoryLimit((budgetMiB*5/4 + 48) << 20)
	if err := meter.Serve(os.Stdin, os.Stdout, run); err != nil {
		fmt.Fprintln(os.Stderr, "subject:", err)
		os.Exit(1)
	}
}

func run(job nexmark.Job, begin func()) (_ time.Duration, err error) {
	if job.Profile != "" {
		stopProfile, startErr := startProfile(job.Profile)
		if startErr != nil {
			return 0, startErr
		}
		defer func() { err = errors.Join(err, stopProfile()) }()
	}
	begin()
	began := time.Now()
	topology, err := queries.Build(job.Query, queries.Topics{Events: job.Events, Side: job.Side, Results: job.Results})
	if err != nil {
		return 0, err
	}
	app, err := streams.New(job.ID, topology, streams.Brokers(job.Broker), streams.StateDir(filepath.Join(job.Dir, "state")),
		streams.Workers(job.Workers), streams.MemoryBudget(budgetMiB<<20),
		streams.CommitInterval(time.Duration(job.CommitMillis)*time.Millisecond))
	if err != nil {
		return 0, err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			if _, err := os.Stat(job.StopFile); err == nil {
				stop()
			}
		}
	}()
	err = app.Run(ctx)
	return time.Since(began), err
}

func startProfile(path string) (stop func() error, _ error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	return func() error {
		pprof.StopCPUProfile()
		return file.Close()
	}, pprof.StartCPUProfile(file)
}
