package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Latency is how long a count's results take to reach a read-committed reader.
type Latency struct {
	System   string
	P50, P99 []time.Duration // of each run
}

// latencyRate is the records a second of a latency run.
const latencyRate = 10_000

// MeasureLatency sends records at a fixed rate through the count, each with a key
// of its own. The first half of every run is left out, as warm-up.
func (h *Harness) MeasureLatency(ctx context.Context, contenders []Contender, length time.Duration) ([]Latency, error) {
	ctx, cancel := context.WithTimeout(ctx, workloadLimit)
	defer cancel()
	results := make([]Latency, len(contenders))
	var entrants []*entrant
	for _, c := range contenders {
		p, err := startProcess(ctx, c.Command(budgetMiB))
		if err != nil {
			return nil, err
		}
		defer p.close()
		entrants = append(entrants, &entrant{Contender: c, process: p})
	}
	for range h.Rounds {
		for i, e := range entrants {
			delays, err := h.delays(ctx, e, int(length.Seconds()*latencyRate))
			if err != nil {
				return nil, fmt.Errorf("latency of %s: %w", e.System, err)
			}
			p50, p99 := delays[len(delays)/2], delays[len(delays)*99/100]
			results[i] = Latency{System: e.System, P50: append(results[i].P50, p50), P99: append(results[i].P99, p99)}
			fmt.Fprintf(h.Progress, "%-12s %-14s %-14s p50 %v, p99 %v\n", "latency", e.System, e.Variant, p50, p99)
		}
	}
	return results, nil
}

// delays returns the sorted delays of one run, which must give a result for every record.
func (h *Harness) delays(ctx context.Context, e *entrant, records int) (delays []time.Duration, err error) {
	w := Workload{Name: "latency", Topology: "count", Fill: func(*input) {}}.withDefaults()
	in, err := h.load(ctx, w)
	if err != nil {
		return nil, err
	}
	in.records = int64(records)
	e.id = in.name
	job, err := h.newJob(ctx, w, in, e)
	defer os.RemoveAll(job.Dir)
	if err != nil {
		return nil, err
	}
	finish, err := e.process.begin(job)
	if err != nil {
		return nil, err
	}
	in.epoch = time.Now().Truncate(time.Millisecond)
	due := func(i int) time.Duration { return time.Duration(i) * time.Second / latencyRate }
	sent := make(chan error, 1)
	go func() {
		// A record carries the time at which it was due, so a stalled sender hides nothing.
		for i := range records {
			time.Sleep(time.Until(in.epoch.Add(due(i))))
			in.send(in.main, key(i), event(i), due(i))
		}
		sent <- in.written.Err()
	}()
	results := 0
	err = h.read(ctx, job.Out, func(r *kgo.Record) bool {
		if !r.Attrs.IsControl() {
			results++
			if r.Timestamp.Sub(in.epoch) >= due(records/2) {
				delays = append(delays, time.Since(r.Timestamp).Round(time.Millisecond))
			}
		}
		return results < records
	})
	_, finishErr := finish()
	slices.Sort(delays)
	return delays, errors.Join(err, <-sent, finishErr, h.remove(ctx, in.name))
}
