// Package chaos runs the application of package app under the seeded faults of package fleet, and has package audit
// check the result. The processes and the brokers are real in cmd/chaos, and simulated in this package's tests.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/chaos/app"
	"github.com/millrace/millrace/internal/test/chaos/audit"
	"github.com/millrace/millrace/internal/test/chaos/fleet"
)

// concludeLimit allows for the batch computation, parts of which are quadratic in the input.
const concludeLimit = 3 * fleet.WaitLimit

// Config describes a run.
type Config struct {
	app.Mode
	fleet.Site
	// Program is the application's, if the world has real processes.
	Program string
	Seed    uint64
	// Faults is the least number that must take effect. Each kind that is dealt does at least once.
	Faults int
	// Instances is how many the group starts with. It scales by one either way, and so many faults may overlap.
	Instances int
	// Without names kinds of fault to leave out.
	Without []string
	// Batch is the number of input records in each tenth of a second.
	Batch int
	// Compacts says that the brokers compact, and must be seen to.
	Compacts bool
}

// Result is what a run came to.
type Result struct {
	audit.Report
	// Faults counts those that took effect.
	Faults int
}

func (r Result) String() string {
	return fmt.Sprintf("chaos: %d faults, %d records, %d lost, %d duplicated", r.Faults, r.Records, r.Lost, r.Duplicated)
}

// ErrWrongResult says that a run went through, and records were lost or doubled.
var ErrWrongResult = errors.New("the output does not match the input")

type run struct {
	Config
	auditor *audit.Auditor
	faults  *fleet.Run
	fleet   *fleet.Fleet
	// fed is closed when the input has ended.
	fed chan struct{}
}

// Run returns nil only if every fault took effect, the group recovered, and
// nothing was lost or doubled.
func Run(ctx context.Context, config Config) (result Result, err error) {
	r := &run{Config: config, fed: make(chan struct{})}
	checking, cancel := fleet.WithWaitLimit(ctx)
	defer cancel()
	r.auditor, err = audit.New(checking, r.Subject(), r.Seed, kgo.SeedBrokers(r.Network.Brokers...), kgo.Dialer(r.Network.Dial))
	if err != nil {
		return result, err
	}
	defer r.auditor.Close()
	r.faults, err = fleet.NewRun(ctx, r.Site)
	if err != nil {
		return result, err
	}
	r.fleet = r.faults.NewFleet(fleet.Config{
		App: audit.App, Seed: r.Seed, Instances: r.Instances, Speed: r.Speed, AtLeastOnce: r.AtLeastOnce,
		Program: r.Program, Settings: func(*fleet.Member) any { return r.Mode },
		Kinds: fleet.Kinds(r.Without...), CatchUp: r.auditor.CatchUp,
	})
	_ = r.faults.Fail(r.play(r.faults.Context()))
	err = r.faults.Close()
	result.Faults = r.fleet.Summarize()

	// Even a run that broke off is checked. What it had yet to process counts as lost.
	checking, cancel = fleet.WithWaitLimit(ctx)
	defer cancel()
	select {
	case <-r.fed:
	case <-checking.Done():
		return result, errors.Join(err, errors.New("the input is stuck, so nothing can be checked"))
	}
	var checkErr error
	result.Report, checkErr = r.auditor.Check(checking)
	if err != nil || checkErr != nil {
		return result, errors.Join(err, checkErr)
	}
	if result.Lost > 0 || result.Duplicated > 0 {
		return result, fmt.Errorf("%w:\n%s", ErrWrongResult, strings.Join(result.Findings, "\n"))
	}
	return result, nil
}

// play returns with every instance stopped, unless it fails.
func (r *run) play(ctx context.Context) error {
	stop := make(chan struct{})
	go func() {
		defer close(r.fed)
		_ = r.faults.Fail(r.auditor.Feed(ctx, r.Batch, stop))
	}()
	err := r.fleet.Start(ctx)
	if err == nil {
		err = r.fleet.AwaitRecovery(ctx)
	}
	if err == nil {
		err = r.fleet.Inflict(ctx, r.Faults)
	}
	close(stop)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, concludeLimit, fmt.Errorf("gave up after %v", concludeLimit))
	defer cancel()
	select {
	case <-r.fed:
		return r.conclude(ctx)
	case <-ctx.Done():
		return fmt.Errorf("write the last input: %w", context.Cause(ctx))
	}
}

// conclude sees the group through the rest of its input, and stops it.
func (r *run) conclude(ctx context.Context) error {
	if err := r.auditor.Conclude(ctx); err != nil {
		return fmt.Errorf("the group does not recover: %w", err)
	}
	if err := r.fleet.AwaitMembers(ctx); err != nil {
		return err
	}
	if err := r.fleet.Retire(ctx); err != nil {
		return err
	}
	if !r.Compacts {
		return nil
	}
	removed, offsets, err := r.auditor.AwaitCompaction(ctx)
	if err != nil {
		return err
	}
	r.faults.Say("compaction has removed %d of the %d records in the balances' changelog", removed, offsets)
	return nil
}
