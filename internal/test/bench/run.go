package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace/millrace/internal/test/bench/meter"
	"github.com/millrace/millrace/internal/test/bench/subject"
	"github.com/millrace/millrace/internal/test/kafkatest"
)

// entrant is a contender in the course of a workload.
type entrant struct {
	Contender
	// process is started by the first job that needs it.
	process *meter.Process[subject.Job]
	// builtBy is the application that has built the table of a restore, and seen the input that it has taken.
	builtBy string
	seen    int64
	// bucket is the directory of that application's snapshots, if it has any.
	bucket  string
	runs    []usage
	failure error
}

// usage is what one run took, and how many records it wrote if they were verified.
type usage struct {
	meter.Usage
	outputs int
}

func (e *entrant) stop() {
	if e.process != nil {
		e.process.Close() // Its jobs have said how they went.
		e.process = nil
	}
}

// finish follows the entrant's last run.
func (e *entrant) finish() {
	e.stop()
	if e.bucket != "" {
		_ = os.RemoveAll(e.bucket) // It is among the temporary files.
	}
}

// prepare readies an entrant's next run: its process, its output topic and its directory, which the caller removes.
func (h *Harness) prepare(ctx context.Context, in *input, e *entrant) (job subject.Job, err error) {
	w, id := in.workload, kafkatest.Name(in.name)
	job = subject.Job{
		Topology: w.Topology, Variant: e.Variant, Brokers: h.broker, ID: id, In: in.main, Other: in.other, Out: id + "-out",
		Workers: e.Workers, BudgetMiB: w.BudgetMiB, Records: in.records * w.Hops,
	}
	switch {
	case w.Restores && e.RestoresFromSource:
		job.Records = probes
		if err := kadm.NewClient(h.client).CommitAllOffsets(ctx, job.ID, in.beforeProbes); err != nil {
			return job, err
		}
	case w.Restores:
		if e.builtBy == "" {
			e.builtBy = kafkatest.Name(in.name)
		}
		job.ID = e.builtBy
		job.Records = in.records - e.seen
		e.seen = in.records
	case e.Variant == subject.Combined:
		job.Records = in.records
	}
	if e.Variant == subject.FromSnapshot {
		if e.bucket == "" {
			job.LeaveSnapshots = true
			e.bucket, err = os.MkdirTemp("", "millrace-bench-bucket-")
			if err != nil {
				return job, err
			}
		}
		job.Bucket = e.bucket
	}
	if h.Profiles != "" && e.System == Millrace {
		job.Profile = filepath.Join(h.Profiles, w.Name+".prof")
	}
	if e.process == nil {
		e.process, err = meter.Start[subject.Job](ctx, e.Command(w.BudgetMiB), h.BrokerPID)
		if err != nil {
			return job, err
		}
	}
	job.Dir, err = os.MkdirTemp("", "millrace-bench-")
	if err != nil {
		return job, err
	}
	return job, h.create(ctx, w.Partitions, job.Out)
}

// purpose is what a run is for.
type purpose struct {
	name string
	// cutAfter, if set, ends the run early.
	cutAfter time.Duration
	// settles has a restore wait for its compactions.
	settles bool
	// verifies, if set, decides whether the output is checked.
	verifies func(meter.Usage) bool
}

// progressColumns formats a workload, a system and a variant.
const progressColumns = "%-13s %-13s %-27s "

func (h *Harness) run(ctx context.Context, in *input, e *entrant, p purpose) (used usage, err error) {
	job, err := h.prepare(ctx, in, e)
	defer os.RemoveAll(job.Dir)
	// A run's own topics all start as its output does. The changelog that a restore needs again does not.
	defer func() { err = errors.Join(err, h.remove(ctx, strings.TrimSuffix(job.Out, "out"))) }()
	if err != nil {
		return used, err
	}
	job.Seconds = p.cutAfter.Seconds()
	job.Settle = p.settles && in.workload.Restores
	used.Usage, err = e.process.Run(job, h.Limit)
	if err != nil {
		e.stop()
		return used, err
	}
	outcome := p.name
	if p.verifies != nil && p.verifies(used.Usage) {
		used.outputs, err = h.verify(ctx, job.Out, in)
		outcome += fmt.Sprintf(", %d written, verified %t", used.outputs, err == nil)
	}
	fmt.Fprintf(h.Progress, progressColumns+"%6.2f s %6.2f CPU-s %4.0f MiB  %s\n", in.workload.Name,
		e.System, e.Variant, used.Wall.Seconds(), used.CPU.Seconds(), used.PeakMiB, outcome)
	return used, err
}

// warmUp makes the runs that come before the measured ones.
func (h *Harness) warmUp(ctx context.Context, in *input, e *entrant) error {
	if in.workload.Restores && !e.RestoresFromSource {
		defer e.stop() // The memory that building the table takes is not the restore's.
		_, err := h.run(ctx, in, e, purpose{name: "builds the table"})
		return err
	}
	// What is left is not worth a start once it is under a tenth.
	for until := time.Now().Add(e.WarmUp); time.Until(until) > e.WarmUp/10; {
		if _, err := h.run(ctx, in, e, purpose{name: "warm-up", cutAfter: time.Until(until)}); err != nil {
			return err
		}
	}
	return nil
}

func (h *Harness) measure(ctx context.Context, in *input, e *entrant) error {
	used, err := h.run(ctx, in, e, purpose{name: "measured", settles: true, verifies: func(meter.Usage) bool { return true }})
	if err == nil {
		e.runs = append(e.runs, used)
	}
	return err
}
