package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Harness runs contenders against one broker.
type Harness struct {
	// Rounds is the number of measured runs of each contender.
	Rounds int
	// Limit bounds each run, and each wait for the broker.
	Limit time.Duration
	// Profiles, if set, is a directory for the CPU profiles of Go subjects.
	Profiles string
	// Keep, if set, names inputs that stay on the broker, for any later harness with the same name.
	Keep string
	// Progress gets a line for each run.
	Progress io.Writer
	// Alternate reverses the contenders' order in every other round, so that none gains by its place.
	Alternate bool
	// BrokerPID, if set, is the process whose CPU time is the broker's.
	BrokerPID int

	broker string
	client *kgo.Client
	// triers run the trials of variants. There is one for each budget, and it stays warm from one workload to the next.
	triers map[int]*entrant
}

// Connect readies the harness, which must then be closed.
func (h *Harness) Connect(broker string) (err error) {
	h.broker = broker
	h.triers = map[int]*entrant{}
	h.client, err = kgo.NewClient(kgo.SeedBrokers(broker), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MaxBufferedBytes(64<<20), kgo.MetadataMinAge(100*time.Millisecond), kgo.RecordRetries(20))
	return err
}

// Close ends the harness's processes, and disconnects.
func (h *Harness) Close() {
	for _, e := range h.triers {
		e.stop()
	}
	h.client.Close()
}

// Contender is one way to run a workload.
type Contender struct {
	System, Variant string
	// Candidates, if set, are the variants among which trials choose. Only one contender of a workload may have any.
	Candidates []string
	Workers    int
	// Command starts a subject for a memory budget.
	Command func(budgetMiB int) []string
	// WarmUp is how long a new process runs before it is measured.
	WarmUp time.Duration
	// RestoresFromSource says that a table's own topic is its changelog. Committed offsets are
	// then all that a restore needs, and no earlier run has to build the table.
	RestoresFromSource bool
}

// Measure loads a workload, and runs the contenders on it in turn. A contender that fails
// or gives wrong output has a result that is not verified. An error is the harness's own.
func (h *Harness) Measure(ctx context.Context, w Workload, contenders []Contender) (results []Result, err error) {
	in, err := h.load(ctx, w, 1)
	defer func() { err = errors.Join(err, h.remove(ctx, in.name)) }()
	if err != nil {
		return nil, err
	}
	records := in.records
	varied := slices.IndexFunc(contenders, func(c Contender) bool { return len(c.Candidates) > 0 })
	if varied < 0 {
		return h.compete(ctx, in, records, contenders)
	}
	trials, err := h.tryVariants(ctx, w, contenders[varied])
	if err != nil {
		return nil, err
	}
	// A variant can pass its trials and fail on the whole input. The runner-up then takes its place.
	contenders = slices.Clone(contenders)
	for i := range min(2, len(trials)) {
		if i > 0 && trials[i].Problem != "" {
			break
		}
		contenders[varied].Variant = trials[i].Variant
		results, err = h.compete(ctx, in, records, contenders)
		if err != nil {
			return nil, err
		}
		results[varied].Trials = trials
		if results[varied].Verified {
			break
		}
		trials[i].Problem = results[varied].Problem
	}
	return results, nil
}

// compete gives each contender a new process, so that its memory and its compiled code are its own.
func (h *Harness) compete(ctx context.Context, in *input, records int64, contenders []Contender) (results []Result, err error) {
	var entrants []*entrant
	for _, c := range contenders {
		e := &entrant{Contender: c}
		defer e.finish()
		entrants = append(entrants, e)
	}
	if err := h.round(ctx, in, entrants, h.warmUp); err != nil {
		return nil, err
	}
	for round := range h.Rounds {
		order := slices.Clone(entrants)
		if h.Alternate && round%2 == 1 {
			slices.Reverse(order)
		}
		if err := h.round(ctx, in, order, h.measure); err != nil {
			return nil, err
		}
	}
	for _, e := range entrants {
		results = append(results, summarize(in.workload.Name, e, records))
	}
	return results, nil
}

// round takes one step with each entrant that has not failed.
func (h *Harness) round(ctx context.Context, in *input, entrants []*entrant, step func(context.Context, *input, *entrant) error) error {
	if in.workload.Restores {
		if err := h.probe(ctx, in); err != nil {
			return err
		}
	}
	for _, e := range entrants {
		if e.failure != nil {
			continue
		}
		e.failure = step(ctx, in, e)
		if e.failure != nil {
			fmt.Fprintf(h.Progress, progressColumns+"FAILED: %v\n", in.workload.Name, e.System, e.Variant, e.failure)
		}
	}
	return ctx.Err()
}
