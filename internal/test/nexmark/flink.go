package nexmark

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/millrace/millrace/examples/nexmark/events"
	"github.com/millrace/millrace/internal/test/bench/meter"
	"github.com/millrace/millrace/internal/test/nexmark/oracle"
)

// FlinkOptions say how Flink is run.
type FlinkOptions struct {
	Classpath string
	// JVMFlags follow the harness's own, and so override them.
	JVMFlags []string
	// Backends are those that a stateful query tries.
	Backends []string
	// WarmUp is how long a new JVM runs queries before the first is measured. Zero also skips each query's own warm-up.
	WarmUp time.Duration
	// QueryTime is how long one query may take before its remaining rounds are skipped.
	QueryTime time.Duration
}

var jvmFlags = []string{
	// The serial collector spends no CPU on coordination or concurrent marking, and its old generation can shrink before each run.
	"-XX:+UseSerialGC", "-Xmn256m", "-Xms288m", "-Xmx4g", "-XX:-ShrinkHeapInSteps", "-XX:MarkSweepDeadRatio=0",
	"-XX:-UseDynamicNumberOfCompilerThreads", "-XX:+ExitOnOutOfMemoryError",
	// Standard output is for the reports.
	"-XX:+DisplayVMOutputToStderr", "-Xlog:disable", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
	"--add-opens=java.base/java.lang=ALL-UNNAMED", "--add-opens=java.base/java.util=ALL-UNNAMED",
}

// warmUpRuns cover decoding, both sinks, shuffles, windows and both backends, which all other queries build on.
var warmUpRuns = []struct{ query, backend string }{{"q0", Heap}, {"q17", RocksDB}, {"q5", Heap}, {"q18", Heap}}

const (
	// trialShare is the part of the events that a trial reads.
	trialShare = 4
	// farBehind is how many times the CPU of the best trial a backend may take, and still get a full run.
	farBehind = 1.3
)

func (h *Harness) trialTopic() string { return h.name + ".trial" }

func (h *Harness) trialInput() events.Input {
	in := h.input()
	in.Events /= trialShare
	return in
}

// startFlink starts the JVM that all queries share, as they share a cluster in Flink's own suite, and warms it up.
func (h *Harness) startFlink(ctx context.Context) (err error) {
	if !h.trialLoaded && h.Flink.WarmUp > 0 {
		if err := h.broker.loadEvents(ctx, h.trialTopic(), h.trialInput()); err != nil {
			return err
		}
		h.trialLoaded = true
	}
	h.jvm, err = meter.Start[Job](ctx, slices.Concat([]string{"java", "-Djava.io.tmpdir=" + h.dir}, jvmFlags, h.Flink.JVMFlags,
		[]string{"-cp", h.Flink.Classpath, "FlinkSubject", h.dir, strconv.Itoa(workers)}), 0)
	if err != nil {
		return err
	}
	for i, began := 0, time.Now(); time.Since(began) < h.Flink.WarmUp; i++ {
		next := warmUpRuns[i%len(warmUpRuns)]
		if _, err := h.runFlink(ctx, next.query, next.backend, h.eventsTopic(), nil); err != nil {
			return fmt.Errorf("warm up with %s: %w", next.query, err)
		}
	}
	return nil
}

func (h *Harness) stopFlink() error {
	if h.jvm == nil {
		return nil
	}
	defer func() { h.jvm = nil }()
	return h.jvm.Close()
}

// runFlink runs one job. With no expected result it is a warm-up.
func (h *Harness) runFlink(ctx context.Context, query, backend, topic string, want *oracle.Expected) (used sample, err error) {
	began, job := time.Now(), h.newJob(query, topic)
	job.Backend = backend
	job.Records = h.input().Len()
	job.DrainedFile = filepath.Join(job.Dir, "drained")
	job.Flink, err = sqlOf(query)
	if err != nil {
		return used, err
	}
	var v verifier
	outcome := "warm-up"
	if topic == h.trialTopic() {
		job.Records = h.trialInput().Len()
		outcome = "trial"
	}
	if want != nil {
		v = want.NewVerifier()
		outcome = "verified"
	}
	used, _, err = h.execute(ctx, h.jvm, job, v)
	if err != nil {
		return used, fmt.Errorf("%s: %w", backend, err)
	}
	used.backend = backend
	used.elapsed = time.Since(began)
	h.log(query, Flink, job.Records, used, outcome)
	return used, nil
}

func (h *Harness) measureFlink(ctx context.Context, query string, sql SQL, want *oracle.Expected) (runs []sample, err error) {
	defer func() {
		if err != nil {
			// The next query gets a new JVM.
			err = errors.Join(err, h.stopFlink())
		}
	}()
	if h.jvm == nil {
		if err := h.startFlink(ctx); err != nil {
			return nil, err
		}
	}
	s := schedule{
		backends: h.Flink.Backends, rounds: h.Rounds, queryTime: h.Flink.QueryTime,
		measure: func(backend string) (sample, error) { return h.runFlink(ctx, query, backend, h.eventsTopic(), want) },
	}
	if sql.stateless {
		s.backends = []string{Heap}
	}
	if h.Flink.WarmUp > 0 {
		s.try = func(backend string) (sample, error) { return h.runFlink(ctx, query, backend, h.trialTopic(), nil) }
	}
	return s.run()
}

// schedule chooses Flink's runs of one query. Each backend warms up in a trial, and has a
// full run unless it is far behind. The better one then has more rounds, while there is time.
type schedule struct {
	backends  []string
	rounds    int
	queryTime time.Duration
	// try is nil if there are no trials.
	try, measure func(backend string) (sample, error)
}

func byCPU(a, b sample) int { return cmp.Compare(a.CPU, b.CPU) }

// run returns the full runs, in order.
func (s schedule) run() (runs []sample, _ error) {
	backends, spent, err := s.survivors()
	if err != nil {
		return nil, err
	}
	for _, backend := range backends {
		used, err := s.measure(backend)
		if err != nil {
			return nil, err
		}
		spent += used.elapsed
		runs = append(runs, used)
	}
	best := slices.MinFunc(runs, byCPU)
	for round := 1; round < s.rounds && spent+best.elapsed <= s.queryTime; round++ {
		used, err := s.measure(best.backend)
		if err != nil {
			return nil, err
		}
		spent += used.elapsed
		runs = append(runs, used)
	}
	return runs, nil
}

// survivors runs the trials, and returns the backends that are not far behind.
func (s schedule) survivors() (backends []string, spent time.Duration, _ error) {
	if s.try == nil {
		return s.backends, 0, nil
	}
	var trials []sample
	for _, backend := range s.backends {
		used, err := s.try(backend)
		if err != nil {
			return nil, 0, err
		}
		spent += used.elapsed
		trials = append(trials, used)
	}
	best := slices.MinFunc(trials, byCPU)
	for i, trial := range trials {
		// The first trial ran the query's code cold, which says little against its backend.
		if i == 0 || trial.CPU.Seconds() <= farBehind*best.CPU.Seconds() {
			backends = append(backends, trial.backend)
		}
	}
	return backends, spent, nil
}
