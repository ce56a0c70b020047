package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/bench/subject"
)

// Harness runs contenders against one broker.
type Harness struct {
	// Rounds is the number of measured runs of each contender.
	Rounds int
	// Profiles, if set, is a directory for the CPU profiles of Go subjects.
	Profiles string
	// Progress gets a line for each run.
	Progress io.Writer
	// Alternate reverses the contenders' order in every other round, so that none gains by its place.
	Alternate bool

	broker string
	client *kgo.Client
}

// Connect readies the harness, which must then be closed.
func (h *Harness) Connect(broker string) (err error) {
	h.broker = broker
	h.client, err = kgo.NewClient(kgo.SeedBrokers(broker), kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)),
		kgo.MaxBufferedBytes(64<<20), kgo.MetadataMinAge(100*time.Millisecond))
	return err
}

// Close disconnects.
func (h *Harness) Close() { h.client.Close() }

// Contender is one way to run a workload.
type Contender struct {
	System, Variant string
	Workers         int
	// Command starts a subject for a memory budget.
	Command func(budgetMiB int) []string
	// WarmUp is how long an unmeasured run may last.
	WarmUp time.Duration
}

// entrant is a contender in the course of a workload.
type entrant struct {
	Contender
	process *process
	id      string
	jobs    int
	// seen is the input that earlier runs of a restore have taken.
	seen    int64
	runs    []usage
	correct bool
}

// workloadLimit bounds all runs of one workload together.
const workloadLimit = 30 * time.Minute

// rowsCompactedPerSecond is slow enough for either system to finish what a restore has left.
const rowsCompactedPerSecond = 200_000

// probes is how many rows a restored table is asked for.
const probes = 5000

// Measure loads a workload, and runs the contenders on it in turn. Of a system's
// variants, only the one that does best in the first round goes on.
func (h *Harness) Measure(ctx context.Context, w Workload, contenders []Contender) (results []Result, err error) {
	ctx, cancel := context.WithTimeout(ctx, workloadLimit)
	defer cancel()
	in, err := h.load(ctx, w)
	if err != nil {
		return nil, err
	}
	records, processes := in.records, map[string]*process{}
	var entrants []*entrant
	for i, c := range contenders {
		if processes[c.System] == nil {
			p, startErr := startProcess(ctx, c.Command(w.BudgetMiB))
			if startErr != nil {
				return nil, startErr
			}
			defer func() { err = errors.Join(err, p.close()) }()
			processes[c.System] = p
		}
		entrants = append(entrants, &entrant{Contender: c, process: processes[c.System], id: fmt.Sprint(in.name, ".", i), correct: true})
	}
	for round := range h.Rounds + 1 {
		order := slices.Clone(entrants)
		if h.Alternate && round%2 == 0 {
			slices.Reverse(order)
		}
		if err := h.round(ctx, w, in, order, round == 0); err != nil {
			return nil, err
		}
		if round == 1 {
			entrants = bestVariants(entrants)
		}
	}
	for _, e := range entrants {
		results = append(results, summarize(w.Name, e, records))
	}
	return results, h.remove(ctx, in.name)
}

func bestVariants(all []*entrant) []*entrant {
	return slices.DeleteFunc(slices.Clone(all), func(e *entrant) bool {
		return e.correct && slices.ContainsFunc(all, func(rival *entrant) bool {
			return rival.System == e.System && rival.runs[0].cpu < e.runs[0].cpu
		})
	})
}

func (h *Harness) round(ctx context.Context, w Workload, in *input, entrants []*entrant, warmUp bool) error {
	if w.Restores {
		in.want.count = 0
		in.want.sum = 0
		in.look(probes)
		if err := in.written.Err(); err != nil {
			return err
		}
	}
	for _, e := range entrants {
		if warmUp && e.WarmUp == 0 && !w.Restores {
			continue
		}
		if err := h.run(ctx, w, in, e, warmUp); err != nil {
			return fmt.Errorf("%s on %s: %w", e.System, w.Name, err)
		}
	}
	return nil
}

// newJob makes the output topic and the directory of an entrant's next run.
func (h *Harness) newJob(ctx context.Context, w Workload, in *input, e *entrant) (job subject.Job, err error) {
	e.jobs++
	id := fmt.Sprint(e.id, ".", e.jobs)
	job = subject.Job{
		Topology: w.Topology, Variant: e.Variant, Brokers: h.broker, ID: id, In: in.main, Other: in.other, Out: id + "-out",
		Workers: e.Workers, BudgetMiB: w.BudgetMiB, Records: in.records * w.Hops,
	}
	if h.Profiles != "" && e.System == Millrace {
		job.Profile = filepath.Join(h.Profiles, w.Name+".prof")
	}
	job.Dir, err = os.MkdirTemp("", "millrace-bench-")
	if err != nil {
		return job, err
	}
	return job, h.create(ctx, w.Partitions, job.Out)
}

func (h *Harness) run(ctx context.Context, w Workload, in *input, e *entrant, warmUp bool) error {
	job, err := h.newJob(ctx, w, in, e)
	defer os.RemoveAll(job.Dir)
	if err != nil {
		return err
	}
	leftovers := job.ID + "-"
	switch {
	case w.Restores: // The first run builds the state.
		job.ID = e.id
		job.Records = in.records - e.seen
		e.seen = in.records
		job.Linger = float64(in.records) / rowsCompactedPerSecond
	case warmUp:
		job.Seconds = e.WarmUp.Seconds()
	case e.Variant == subject.Combined:
		job.Records = in.records
	}
	finish, err := e.process.begin(job)
	if err != nil {
		return err
	}
	used, err := finish()
	if err != nil {
		return err
	}
	outcome := "warm-up"
	if !warmUp {
		correct, outputs, err := h.verify(ctx, job.Out, in.want, w.Table)
		if err != nil {
			return err
		}
		used.outputs = outputs
		e.runs = append(e.runs, used)
		outcome = fmt.Sprint("verified ", correct)
		e.correct = e.correct && correct
	}
	fmt.Fprintf(h.Progress, "%-12s %-14s %-14s %6.2f s %6.2f CPU-s %4.0f MiB  %s\n", w.Name,
		e.System, e.Variant, used.wall.Seconds(), used.cpu.Seconds(), used.peakMiB, outcome)
	return h.remove(ctx, leftovers)
}
