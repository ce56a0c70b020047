// Command app is the application that `make upgrade` builds twice: against the release,
// and against today's code. It may use only the release's public API. Only the tests in
// the directory above start it.
//
//	app [flags] run       process input until SIGTERM, and report on standard output
//	app [flags] save      create a savepoint
//	app [flags] restore   restore one
package main

import (
	"context"
	"encoding/json/v2"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

const reportInterval = 100 * time.Millisecond

type settings struct {
	// id is the application id, and the prefix of the input topics.
	id string
	// outputs is the prefix of the output topics.
	outputs string
	// build is written in every result, to show which program made it.
	build string

	brokers, registry, stateDir, savepoint string
}

func main() {
	var s settings
	flag.StringVar(&s.id, "id", "", "application id, and prefix of the input topics")
	flag.StringVar(&s.outputs, "outputs", "", "prefix of the output topics")
	flag.StringVar(&s.build, "build", "", "name that signs each result")
	flag.StringVar(&s.brokers, "brokers", "", "comma-separated broker addresses")
	flag.StringVar(&s.registry, "registry", "", "URL of the schema registry")
	flag.StringVar(&s.stateDir, "state-dir", "", "state directory")
	flag.StringVar(&s.savepoint, "savepoint", "", "savepoint directory")
	flag.Parse()
	if err := execute(flag.Arg(0), s); err != nil {
		fmt.Fprintln(os.Stderr, "app:", err)
		os.Exit(1)
	}
}

func execute(command string, s settings) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	topology, err := newTopology(s)
	if err != nil {
		return err
	}
	logger, err := zap.NewDevelopment(zap.IncreaseLevel(zap.InfoLevel), zap.AddStacktrace(zap.PanicLevel))
	if err != nil {
		return err
	}
	var reports reporter
	app, err := streams.New(s.id, topology,
		streams.Brokers(strings.Split(s.brokers, ",")...),
		streams.StateDir(s.stateDir),
		streams.Workers(2),
		streams.Logger(logger),
		streams.OnRestore(reports.noteRestore))
	if err != nil {
		return err
	}
	switch command {
	case "run":
		go func() {
			// The harness holds the other end, so this process never outlives it for long.
			_, _ = io.Copy(io.Discard, os.Stdin)
			stop()
		}()
		go reports.run(ctx, app)
		return app.Run(ctx)
	case "save":
		_, err := admin.CreateSavepoint(ctx, app, s.savepoint, admin.SavepointOptions{})
		return err
	case "restore":
		plan, err := admin.PlanRestore(ctx, app, s.savepoint, admin.RestoreOptions{})
		if err != nil {
			return err
		}
		return plan.Apply(ctx)
	default:
		return fmt.Errorf("unknown command %q: give run, save or restore", command)
	}
}

// report is one line of standard output.
type report struct {
	State streams.State
	// Running holds the partitions of the running tasks, by sub-topology.
	Running  map[string][]int32
	Restores []streams.StoreProgress
	Counts   streams.Counts
	HeldBy   map[string][]string
}

// reporter tells the harness what the instance is doing.
type reporter struct {
	mu       sync.Mutex
	restores []streams.StoreProgress // those that have finished
}

func (r *reporter) noteRestore(progress streams.StoreProgress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if progress.Done {
		r.restores = append(r.restores, progress)
	}
}

func (r *reporter) run(ctx context.Context, app *streams.App) {
	ticks := time.Tick(reportInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			_ = json.MarshalWrite(os.Stdout, r.describe(app.Status())) // The harness times out without reports.
			fmt.Println()
		}
	}
}

func (r *reporter) describe(status streams.Status) report {
	r.mu.Lock()
	defer r.mu.Unlock()
	result := report{
		State:    status.State,
		Running:  map[string][]int32{},
		Restores: slices.Clone(r.restores),
		Counts:   status.Counts,
		HeldBy:   map[string][]string{},
	}
	for _, task := range status.Tasks {
		if task.Running {
			result.Running[task.ID.Subtopology] = append(result.Running[task.ID.Subtopology], task.ID.Partition)
		}
		if len(task.HeldBy) > 0 {
			result.HeldBy[task.ID.String()] = task.HeldBy
		}
	}
	return result
}
