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
	System  string `json:"system"`
	Variant string `json:"variant"`
	// P50 and P99 are those of each run.
	P50 []int64 `json:"p50_ms"`
	P99 []int64 `json:"p99_ms"`
}

// latencyRate is the records a second of a latency run.
const latencyRate = 10_000

// MeasureLatency sends records at a fixed rate through the count, each with a key
// of its own. The first half of every run is left out, as warm-up.
func (h *Harness) MeasureLatency(ctx context.Context, contenders []Contender, length time.Duration) ([]Latency, error) {
	results := make([]Latency, len(contenders))
	var entrants []*entrant
	for _, c := range contenders {
		e := &entrant{Contender: c}
		defer e.stop()
		entrants = append(entrants, e)
	}
	for range h.Rounds {
		for i, e := range entrants {
			delays, err := h.delays(ctx, e, int(length.Seconds()*latencyRate))
			if err != nil {
				return nil, fmt.Errorf("latency of %s: %w", e.System, err)
			}
			p50, p99 := delays[len(delays)/2], delays[len(delays)*99/100]
			results[i] = Latency{System: e.System, Variant: e.Variant, P50: append(results[i].P50, p50), P99: append(results[i].P99, p99)}
			fmt.Fprintf(h.Progress, progressColumns+"p50 %d ms, p99 %d ms\n", "latency", e.System, e.Variant, p50, p99)
		}
	}
	return results, nil
}

// delays returns the sorted delays of one run in milliseconds, which must give a result for every record.
func (h *Harness) delays(ctx context.Context, e *entrant, records int) (delays []int64, err error) {
	w := Workload{Name: "latency", Topology: "count", Fill: func(*input) {}}.withDefaults()
	in := newInput(w, 1)
	defer func() { err = errors.Join(err, h.remove(ctx, in.name)) }()
	if err := h.fill(ctx, in, in.main); err != nil {
		return nil, err
	}
	in.records = int64(records)
	job, err := h.prepare(ctx, in, e)
	defer os.RemoveAll(job.Dir)
	if err != nil {
		return nil, err
	}
	finish, err := e.process.Begin(job, h.Limit)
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
				delays = append(delays, time.Since(r.Timestamp).Round(time.Millisecond).Milliseconds())
			}
		}
		return results < records
	})
	_, finishErr := finish()
	slices.Sort(delays)
	return delays, errors.Join(err, <-sent, finishErr)
}
