package live

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/millrace/millrace/internal/test/chaos/fleet"
	"github.com/millrace/millrace/internal/test/live/audit"
	"github.com/millrace/millrace/internal/test/live/release"
)

// copiesAtOnce is how many savepoints are restored and run side by side. Most of that is waiting for the brokers.
const copiesAtOnce = 4

// check audits the output and, if the input has its last payments, the savepoints.
func (r *run) check(ctx context.Context, result *Result, inputEnded bool) error {
	if len(r.spans) == 0 {
		return nil
	}
	reading, cancel := fleet.WithWaitLimit(ctx)
	defer cancel()
	input, end, err := r.topics.readInput(reading)
	if err != nil {
		return err
	}
	written, err := r.topics.readOutput(reading, output)
	if err != nil {
		return err
	}
	auditor := audit.New(input)
	r.spans[len(r.spans)-1].To = end
	auditor.CheckSeries(r.spans, written)
	if inputEnded {
		result.Savepoints, err = r.checkSavepoints(ctx, auditor, end)
	}
	result.Report = auditor.Report
	r.faults.Say("compared %d results with the batch computation over %d payments", auditor.Checked, len(input))
	return errors.Join(err, r.checkSnapshotsWereUsed())
}

func (r *run) checkSavepoints(ctx context.Context, auditor *audit.Auditor, end audit.Cut) (checked int, err error) {
	outputs := make([][]audit.Output, len(r.savepoints))
	errs := make([]error, len(r.savepoints))
	permits := make(chan struct{}, copiesAtOnce)
	var copies sync.WaitGroup
	for i, s := range r.savepoints {
		permits <- struct{}{}
		copies.Go(func() {
			defer func() { <-permits }()
			outputs[i], errs[i] = r.runCopy(ctx, s)
		})
	}
	copies.Wait()
	for i, s := range r.savepoints {
		if errs[i] == nil {
			s.span.To = end
			auditor.CheckCopy(s.name, s.span, outputs[i])
			checked++
		}
	}
	return checked, errors.Join(errs...)
}

// runCopy restores a savepoint under an id of its own, runs it to the end of the input, and returns what it wrote.
func (r *run) runCopy(ctx context.Context, s savepoint) ([]audit.Output, error) {
	ctx, cancel := fleet.WithWaitLimit(ctx)
	defer cancel()
	id := "copy-of-" + s.name
	settings := release.Settings{Release: s.span.Release, Output: output + "-of-" + s.name}
	if err := r.topics.create(ctx, settings.Output, 1); err != nil {
		return nil, err
	}
	if err := r.operator.restore(ctx, id, settings, s.name); err != nil {
		return nil, err
	}
	if err := r.operator.runToEnd(ctx, id, settings); err != nil {
		return nil, err
	}
	return r.topics.readOutput(ctx, settings.Output)
}

// checkSnapshotsWereUsed fails a run in which the flaky bucket never fed a task, since that run says nothing of snapshots.
func (r *run) checkSnapshotsWereUsed() error {
	restores, err := countInLogs(r.Dir, restoredFromSnapshot)
	if err != nil {
		return err
	}
	r.faults.Say("%d tasks were restored from snapshots", restores)
	if restores == 0 {
		return fmt.Errorf("no instance has logged %q", restoredFromSnapshot)
	}
	return nil
}
