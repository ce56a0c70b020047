// Command bench measures Millrace beside Kafka Streams. `make bench` builds what it needs.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/millrace/millrace/internal/test/bench"
	"github.com/millrace/millrace/internal/test/bench/subject"
	"github.com/millrace/millrace/internal/test/kafkatest"
)

type options struct {
	harness                    bench.Harness
	workloads, system, variant string
	jvmFlags, broker           string
	scale                      float64
	warmUp                     time.Duration
	studies, metrics, report   bool
	snapshots                  bool
	// stored holds the results in the file.
	stored []bench.Result
}

func main() {
	o := options{harness: bench.Harness{Progress: os.Stderr}}
	flag.StringVar(&o.workloads, "workload", "", "run only these, as in count,session,latency, and keep the others' stored results")
	flag.StringVar(&o.system, "system", "", "run only this system")
	flag.StringVar(&o.variant, "variant", "", "skip the trials: give Kafka Streams this variant, as in rocksdb+cache, or say stored")
	flag.StringVar(&o.jvmFlags, "jvm", "", "more flags for Kafka Streams; -Dstreams.NAME=VALUE sets one of its settings")
	flag.DurationVar(&o.warmUp, "warm-up", 10*time.Second, "how long a new JVM runs before it is measured")
	flag.StringVar(&o.broker, "broker", "", "use this broker, which must be for tests only, and start none")
	flag.IntVar(&o.harness.BrokerPID, "broker-pid", 0, "the process of -broker, to measure its CPU")
	flag.StringVar(&o.harness.Keep, "keep", "", "leave the inputs on -broker under this name, and use them again until the hour changes")
	flag.Float64Var(&o.scale, "scale", 1, "multiply the sizes of the inputs")
	flag.BoolVar(&o.studies, "studies", false, "vary Millrace's input and settings, with no Java")
	flag.BoolVar(&o.metrics, "metrics", false, "run count with its metrics scraped and without, with no Java")
	flag.BoolVar(&o.snapshots, "snapshots", false, "rewrite 1 GiB of state with snapshots each minute and without, with no Java")
	flag.BoolVar(&o.report, "report", false, "run nothing: print and draw the stored results")
	flag.IntVar(&o.harness.Rounds, "rounds", 3, "measured runs of each system")
	flag.DurationVar(&o.harness.Limit, "limit", 90*time.Second, "fail a run that takes longer")
	flag.StringVar(&o.harness.Profiles, "profiles", "", "write Millrace's CPU profiles to this directory")
	flag.Parse()
	run := o.run
	if o.report {
		run = reportStored
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

const (
	workers = 2
	// latency is asked for as a workload is.
	latency       = "latency"
	latencyLength = 8 * time.Second
	// storedVariant, as -variant, asks for the one that each workload last had.
	storedVariant = "stored"
	// The meter leaves a JVM's compiler threads out, so they must last.
	lastingCompilers = "-XX:-UseDynamicNumberOfCompilerThreads"
)

func goSubject(system, variant, program string) bench.Contender {
	return bench.Contender{System: system, Variant: variant, Workers: workers, Command: func(int) []string { return []string{program} }}
}

func millrace() bench.Contender { return goSubject(bench.Millrace, "", "build/bench/subject") }

// lastWinner returns the stored result of Kafka Streams, if it has a verified one.
func (o *options) lastWinner(workload string) (_ bench.Result, found bool) {
	for _, r := range o.stored {
		if r.Workload == workload && r.System == bench.KafkaStreams && r.Verified {
			return r, true
		}
	}
	return bench.Result{}, false
}

func (o *options) java(workload string, candidates []string) bench.Contender {
	variant := ""
	if last, found := o.lastWinner(workload); found && o.variant == storedVariant {
		variant, candidates = last.Variant, nil
	} else if o.variant != "" && o.variant != storedVariant {
		variant, candidates = o.variant, nil
	}
	return bench.Contender{
		System: bench.KafkaStreams, Variant: variant, Candidates: candidates, Workers: workers,
		WarmUp: o.warmUp, RestoresFromSource: true,
		Command: func(budgetMiB int) []string {
			return slices.Concat([]string{
				"java", "-XX:+UseParallelGC", fmt.Sprintf("-Xmx%dm", max(2*budgetMiB, 256)), "-XX:+ExitOnOutOfMemoryError",
				lastingCompilers, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", "build/bench/classes:build/kafka/libs/*",
			}, strings.Fields(o.jvmFlags), []string{"Subject"})
		},
	}
}

// comparing reports whether this is the comparison with Kafka Streams, whose results are stored.
func (o *options) comparing() bool { return !o.studies && !o.metrics && !o.snapshots }

func (o *options) plan() (plan []bench.Study) {
	if o.metrics {
		o.harness.Alternate = true
		return []bench.Study{bench.MetricsStudy(o.scale, millrace())}
	}
	if o.studies {
		return bench.Studies(o.scale, millrace(), goSubject("with cgo", "", "build/bench/subject-cgo"))
	}
	for _, w := range bench.Workloads(o.scale) {
		contenders := []bench.Contender{millrace(), o.java(w.Name, w.Variants)}
		if w.Name == "copy" {
			contenders = slices.Insert(contenders, 1, goSubject(bench.FranzGo, subject.Bare, "build/bench/subject"))
		}
		if w.Name == "restore" {
			contenders = slices.Insert(contenders, 1, goSubject(bench.FromSnapshot, subject.FromSnapshot, "build/bench/subject"))
		}
		plan = append(plan, bench.Study{Workload: w, Contenders: contenders})
	}
	return plan
}

func (o *options) wants(workload string) bool {
	return o.workloads == "" || slices.Contains(strings.Split(o.workloads, ","), workload)
}

func (o *options) chosen(all ...bench.Contender) []bench.Contender {
	return slices.DeleteFunc(all, func(c bench.Contender) bool { return o.system != "" && c.System != o.system })
}

func (o *options) validate(plan []bench.Study) error {
	var names, systems []string
	for _, s := range plan {
		names = append(names, s.Workload.Name)
		for _, c := range s.Contenders {
			systems = append(systems, c.System)
		}
	}
	if o.comparing() {
		names = append(names, latency)
	}
	for name := range strings.SplitSeq(o.workloads, ",") {
		if name != "" && !slices.Contains(names, name) {
			return fmt.Errorf("there is no workload %q: choose from %s", name, strings.Join(names, ", "))
		}
	}
	switch {
	case o.system != "" && !slices.Contains(systems, o.system):
		return fmt.Errorf("there is no system %q: choose from %q", o.system, slices.Compact(slices.Sorted(slices.Values(systems))))
	case o.harness.Rounds < 1 || o.scale <= 0:
		return errors.New("nothing to run: keep -rounds and -scale above zero")
	case o.harness.Profiles != "":
		return os.MkdirAll(o.harness.Profiles, 0o755)
	}
	return nil
}

func (o *options) run() (err error) {
	if o.comparing() && (o.workloads != "" || o.variant == storedVariant) {
		o.stored, err = readList[bench.Result](resultsFile)
		if err != nil {
			return err
		}
	}
	plan := o.plan()
	if err := o.validate(plan); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if o.broker == "" {
		flags := []string{"-XX:TieredStopAtLevel=4", "-Xms1g", "-Xmx1g", lastingCompilers}
		cluster, startErr := kafkatest.Start(ctx, kafkatest.Config{JVMFlags: flags})
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, cluster.Stop()) }()
		o.broker = cluster.Addrs()[0]
		o.harness.BrokerPID = cluster.PID(0)
	}
	if err := o.harness.Connect(o.broker); err != nil {
		return err
	}
	defer o.harness.Close()
	if o.snapshots {
		return o.measureSnapshots(ctx)
	}
	err = o.measure(ctx, plan)
	if o.comparing() && o.wants(latency) && ctx.Err() == nil {
		err = errors.Join(err, o.measureLatency(ctx))
	}
	return err
}

// measure stores each workload's results as soon as it has them, and goes on after one that fails.
func (o *options) measure(ctx context.Context, plan []bench.Study) (err error) {
	var results []bench.Result
	for _, s := range plan {
		contenders := o.chosen(s.Contenders...)
		if !o.wants(s.Workload.Name) || len(contenders) == 0 || ctx.Err() != nil {
			continue
		}
		began := time.Now()
		measured, measureErr := o.harness.Measure(ctx, s.Workload, contenders)
		fmt.Fprintf(os.Stderr, "%s took %v\n", s.Workload.Name, time.Since(began).Round(time.Second))
		if measureErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", s.Workload.Name, measureErr))
		}
		for i, r := range measured {
			measured[i].Scale = o.scale
			if last, found := o.lastWinner(r.Workload); found && o.variant == storedVariant && r.System == last.System {
				measured[i].Trials = last.Trials
			}
			if !r.Verified {
				err = errors.Join(err, fmt.Errorf("%s on %s: %s", r.System, r.Workload, r.Problem))
			}
		}
		results = append(results, measured...)
		if o.comparing() {
			o.stored = bench.Merge(o.stored, measured)
			err = errors.Join(err, writeList(resultsFile, o.stored), writeChart(o.stored))
		}
	}
	if len(results) > 0 {
		bench.WriteReport(os.Stdout, results)
	}
	if o.metrics && len(results) == 2 && err == nil {
		bench.WriteCost(os.Stdout, results[0], results[1])
	}
	return err
}

func (o *options) measureSnapshots(ctx context.Context) error {
	phases, err := o.harness.MeasureSnapshots(ctx, millrace(), o.scale)
	if err != nil {
		return err
	}
	return bench.WriteSnapshotCost(os.Stdout, phases)
}

// measureLatency gives Kafka Streams the variant that won the count, or else its defaults.
func (o *options) measureLatency(ctx context.Context) error {
	java := o.java("count", nil)
	last, _ := o.lastWinner("count")
	java.Variant = cmp.Or(java.Variant, last.Variant, "rocksdb+cache")
	latencies, err := o.harness.MeasureLatency(ctx, o.chosen(millrace(), java), time.Duration(o.scale*float64(latencyLength)))
	if err != nil {
		return err
	}
	bench.WriteLatencies(os.Stdout, latencies)
	return writeList(latenciesFile, latencies)
}
