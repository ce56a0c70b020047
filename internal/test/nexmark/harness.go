// Package nexmark measures Millrace beside Apache Flink on the Nexmark queries. Millrace's are
// examples/nexmark, Flink's are queries.sql, and package oracle verifies the output of both.
//
// Only its commands call it. `make nexmark` builds what they need.
package nexmark

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/millrace/millrace/examples/nexmark/events"
	"github.com/millrace/millrace/internal/test/bench/meter"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/test/nexmark/oracle"
)

// Harness runs queries on one broker and one preloaded input.
type Harness struct {
	// Events is the size of the input.
	Events int
	// Rounds is the number of Millrace's runs of a query, and the most that Flink has with its better backend.
	Rounds int
	// Limit bounds one run, with its verification.
	Limit time.Duration
	// Subject is the program that runs Millrace.
	Subject string
	// Profiles, if set, is a directory for Millrace's CPU profiles.
	Profiles string
	Flink    FlinkOptions
	// Progress gets a line for each run.
	Progress io.Writer

	broker *broker
	// name starts those of all topics and groups, and dir holds all files.
	name, dir string
	jobs      int
	batch     *oracle.Batch
	// jvm is nil until Flink is needed, and again after it has failed.
	jvm         *meter.Process[Job]
	trialLoaded bool
}

func (h *Harness) input() events.Input {
	return events.Input{Seed: 1, Events: h.Events, Partitions: partitions}
}

func (h *Harness) eventsTopic() string { return h.name + ".events" }
func (h *Harness) sideTopic() string   { return h.name + ".side" }
func (h *Harness) sideFile() string    { return filepath.Join(h.dir, "side.csv") }

// Open loads the input. The harness must then be closed. With a brokerPID of zero, the broker's CPU time is not measured.
func (h *Harness) Open(ctx context.Context, address string, brokerPID int) (err error) {
	h.name = kafkatest.Name("nexmark")
	h.broker, err = connect(address, brokerPID)
	if err != nil {
		return err
	}
	h.dir, err = os.MkdirTemp("", "millrace-nexmark-")
	if err == nil {
		err = errors.Join(h.broker.loadEvents(ctx, h.eventsTopic(), h.input()), h.broker.loadSide(ctx, h.sideTopic(), h.sideFile()))
	}
	if err != nil {
		return errors.Join(err, h.Close())
	}
	h.batch = oracle.Load(h.input())
	return nil
}

// Close stops Flink, and deletes the topics and files.
func (h *Harness) Close() error {
	defer h.broker.client.Close()
	return errors.Join(h.stopFlink(), h.broker.remove(context.Background(), h.name), os.RemoveAll(h.dir))
}

// Measure runs a query on each of the systems that can run it. A system that fails, or writes
// the wrong output, gets a result that is not verified and holds the error.
func (h *Harness) Measure(ctx context.Context, query string, systems []string) (results []Result, _ error) {
	want, err := h.batch.Expect(query)
	if err != nil {
		return nil, err
	}
	sql, err := sqlOf(query)
	if err != nil {
		return nil, err
	}
	if slices.Contains(systems, Millrace) {
		runs, err := h.measureMillrace(ctx, query, want)
		results = append(results, h.summarize(query, Millrace, runs, err))
	}
	if slices.Contains(systems, Flink) && sql.unsupported == "" {
		runs, err := h.measureFlink(ctx, query, sql, want)
		results = append(results, h.summarize(query, Flink, runs, err))
	}
	return results, ctx.Err()
}

func (h *Harness) measureMillrace(ctx context.Context, query string, want *oracle.Expected) (runs []sample, _ error) {
	for range h.Rounds {
		job := h.newJob(query, h.eventsTopic())
		if h.Profiles != "" {
			job.Profile = filepath.Join(h.Profiles, query+".prof")
		}
		subject, err := meter.Start[Job](ctx, []string{h.Subject}, 0)
		if err != nil {
			return nil, err
		}
		used, stopped, err := h.execute(ctx, subject, job, want.NewVerifier())
		if err := errors.Join(err, subject.Close()); err != nil {
			return nil, err
		}
		// Millrace pays until it has closed, since it writes committed rows to its files later than Flink does.
		used.CPU = stopped.CPU
		used.PeakMiB = stopped.PeakMiB
		h.log(query, Millrace, h.input().Len(), used, "verified")
		runs = append(runs, used)
	}
	return runs, nil
}

func (h *Harness) log(query, system string, events int, s sample, outcome string) {
	fmt.Fprintf(h.Progress, "%-4s %-8s %-7s %6.2f s %6.2f CPU-s %5.0f k/CPU-s %5.0f MiB  %s\n",
		query, system, s.backend, s.Wall.Seconds(), s.CPU.Seconds(), float64(events)/s.CPU.Seconds()/1000, s.PeakMiB, outcome)
}
