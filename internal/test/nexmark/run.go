package nexmark

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/millrace/millrace/internal/test/bench/meter"
)

const (
	pollInterval = 50 * time.Millisecond
	// resultWait is how long a drained job may write nothing while results are missing. The windows of q12 last 10 s.
	resultWait = 20 * time.Second
)

// sample is what one run took.
type sample struct {
	meter.Usage
	backend string
	outputs int
	// elapsed includes planning and verification.
	elapsed time.Duration
}

// run is a job in progress.
type run struct {
	job     Job
	broker  *broker
	subject *meter.Process[Job]
	// output is nil for a warm-up, which is not verified.
	output *output
}

// newJob describes a run of a query on a topic of events.
func (h *Harness) newJob(query, events string) Job {
	h.jobs++
	// The dot ends the number, so that no job's name starts with that of another.
	id := fmt.Sprintf("%s.%d.%s", h.name, h.jobs, query)
	dir := filepath.Join(h.dir, id)
	return Job{
		Query: query, ID: id, Broker: h.broker.address, Events: events, Results: id + ".results", Workers: workers,
		CommitMillis: commitMillis, Dir: dir, StopFile: filepath.Join(dir, "stop"), Side: h.sideTopic(), SideFile: h.sideFile(),
	}
}

// execute runs a job to its end, and then stops the subject. It returns the usage up to each of those moments.
// A nil verifier makes it a warm-up.
func (h *Harness) execute(ctx context.Context, subject *meter.Process[Job], job Job, v verifier) (
	ended sample, stopped meter.Usage, err error,
) {
	ctx, cancel := context.WithTimeout(ctx, h.Limit)
	defer cancel()
	defer func() { err = errors.Join(err, os.RemoveAll(job.Dir), h.broker.remove(ctx, job.ID)) }()
	if err := errors.Join(os.Mkdir(job.Dir, 0o755), h.broker.create(ctx, job.Results, partitions)); err != nil {
		return ended, stopped, err
	}
	r := &run{job: job, broker: h.broker, subject: subject}
	if v != nil {
		r.output = &output{broker: h.broker, topic: job.Results, verifier: v, positions: map[int32]int64{}}
	}
	finish, err := subject.Begin(job, h.Limit)
	if err != nil {
		return ended, stopped, err
	}
	running, interrupt := context.WithCancel(ctx)
	finished := make(chan error, 1)
	go func() {
		// A subject that crashes ends the wait for its results.
		defer interrupt()
		var err error
		stopped, err = finish()
		finished <- err
	}()
	ended.Usage, err = r.awaitEnd(running)
	err = errors.Join(err, os.WriteFile(job.StopFile, nil, 0o644), <-finished)
	if err != nil || v == nil {
		return ended, stopped, err
	}
	err = r.checkRest(ctx)
	ended.outputs = r.output.records
	return ended, stopped, err
}

// awaitEnd returns the usage up to the first moment at which the job is drained and its committed output is right.
// The usage is taken before that output is read, so it does not include the time that verification takes.
func (r *run) awaitEnd(ctx context.Context) (meter.Usage, error) {
	pid := r.subject.PID()
	// Flink has only now released the memory of its last job.
	if err := meter.ResetPeak(pid); err != nil {
		return meter.Usage{}, err
	}
	began, cpuBefore, brokerBefore := time.Now(), meter.CPU(pid), meter.CPU(r.broker.pid)
	for activeAt := began; ctx.Err() == nil; time.Sleep(pollInterval) {
		ends, drained, err := r.broker.drained(ctx, r.job)
		if err != nil {
			return meter.Usage{}, err
		}
		if !drained {
			activeAt = time.Now()
			continue
		}
		used := meter.Usage{
			Wall: time.Since(began), CPU: meter.CPU(pid) - cpuBefore,
			BrokerCPU: meter.CPU(r.broker.pid) - brokerBefore, PeakMiB: meter.PeakMiB(pid),
		}
		if r.output == nil {
			return used, nil
		}
		moved, err := r.output.readTo(ctx, ends)
		if err != nil {
			return used, err
		}
		if moved {
			activeAt = time.Now()
		}
		wrong := r.output.verifier.Err()
		if wrong == nil {
			return used, nil
		}
		if time.Since(activeAt) > resultWait {
			return used, fmt.Errorf("wrong output: %w", wrong)
		}
	}
	return meter.Usage{}, fmt.Errorf("the run did not reach its end: %w", ctx.Err())
}

// checkRest verifies what the subject committed between the run's end and its stop.
func (r *run) checkRest(ctx context.Context) error {
	stable, err := listed(r.broker.admin.ListCommittedOffsets(ctx, r.job.Results))
	if err != nil {
		return err
	}
	if _, err := r.output.readTo(ctx, stable); err != nil {
		return err
	}
	if err := r.output.verifier.Err(); err != nil {
		return fmt.Errorf("wrong output, written after the right one: %w", err)
	}
	return nil
}
