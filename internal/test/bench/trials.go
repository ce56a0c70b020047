package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/test/bench/meter"
)

// Trial is how one variant did on the first part of a workload's input.
type Trial struct {
	Variant string `json:"variant"`
	// PerCPU has the records a CPU-second of each run. A run that was cut short has zero.
	PerCPU []float64 `json:"records_per_cpu_s"`
	// Problem is the failure or the wrong output that ruled the variant out.
	Problem string `json:"problem,omitempty"`
}

// trialShare is how much of the input a trial reads.
const trialShare = 0.125

// margins has, for each pass over the variants, how many times slower than the fastest run a variant's best may be for it to stay.
// The first is wide, since that run compiles the variant's own code. After the last pass the medians decide.
var margins = [...]float64{2, 1.25, math.Inf(1)}

// tryVariants ranks a contender's candidates, best first.
func (h *Harness) tryVariants(ctx context.Context, w Workload, c Contender) (trials []Trial, err error) {
	in, err := h.load(ctx, w, trialShare)
	defer func() { err = errors.Join(err, h.remove(ctx, in.name)) }()
	if err == nil && w.Restores {
		err = h.probe(ctx, in)
	}
	if err != nil {
		return nil, err
	}
	e := h.warmTrier(ctx, in, c)
	// A variant can be a hundred times slower than another, so it gets only a few times as long as the quickest.
	cutAfter := h.Limit / 3
	trials = rank(c.Candidates, func(variant string, toStay float64) (float64, error) {
		e.Variant = variant
		perCPU := func(used meter.Usage) float64 {
			if used.Wall >= cutAfter {
				return 0
			}
			return rate(in.records, used.CPU)
		}
		canWin := func(used meter.Usage) bool { return perCPU(used) > toStay }
		used, err := h.run(ctx, in, e, purpose{name: "trial", cutAfter: cutAfter, settles: true, verifies: canWin})
		if err != nil {
			fmt.Fprintf(h.Progress, progressColumns+"FAILED: %v\n", w.Name, e.System, variant, err)
			return 0, err
		}
		result := perCPU(used.Usage)
		cutAfter = min(cutAfter, 2*used.Wall+time.Second)
		return result, nil
	})
	return trials, ctx.Err()
}

// warmTrier returns the entrant that runs the trials, once it has run this workload's code.
func (h *Harness) warmTrier(ctx context.Context, in *input, c Contender) *entrant {
	budget := in.workload.BudgetMiB
	if h.triers[budget] == nil {
		h.triers[budget] = &entrant{}
	}
	e := h.triers[budget]
	e.Contender = c
	e.Variant = c.Candidates[0]
	// A variant that fails here fails its trial too, which reports it.
	if e.process == nil {
		_ = h.warmUp(ctx, in, e)
	} else {
		_, _ = h.run(ctx, in, e, purpose{name: "warm-up", cutAfter: c.WarmUp / 3})
	}
	return e
}

// rank runs the variants in turn, and drops those that fail or fall far behind. It returns them all, best
// first. The function try returns a run's rate, and must verify a run that is faster than toStay.
func rank(variants []string, try func(variant string, toStay float64) (float64, error)) []Trial {
	trials := make([]Trial, len(variants))
	var staying []*Trial
	for i, variant := range variants {
		trials[i].Variant = variant
		staying = append(staying, &trials[i])
	}
	for _, margin := range margins {
		for _, t := range staying {
			perCPU, err := try(t.Variant, fastest(trials)/margin)
			if err != nil {
				t.Problem = err.Error()
			}
			t.PerCPU = append(t.PerCPU, perCPU)
		}
		toStay := fastest(trials) / margin
		staying = slices.DeleteFunc(staying, func(t *Trial) bool { return t.Problem != "" || slices.Max(t.PerCPU) <= toStay })
		if len(staying) == 1 {
			break
		}
	}
	slices.SortStableFunc(trials, func(a, b Trial) int {
		return cmp.Or(cmp.Compare(b.passes(), a.passes()), cmp.Compare(median(b.PerCPU), median(a.PerCPU)))
	})
	return trials
}

// fastest returns the best run of any variant that has not been ruled out.
func fastest(trials []Trial) (best float64) {
	for _, t := range trials {
		if t.passes() > 0 {
			best = max(best, slices.Max(t.PerCPU))
		}
	}
	return best
}

// passes is how long a variant stayed in the trials. One that was ruled out has none.
func (t Trial) passes() int {
	if t.Problem != "" {
		return 0
	}
	return len(t.PerCPU)
}
