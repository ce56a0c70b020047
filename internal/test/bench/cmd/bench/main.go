// Command bench measures Millrace beside Kafka Streams. `make bench` builds what it needs.
package main

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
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
	harness          bench.Harness
	workload, system string
	jvmFlags, broker string
	scale            float64
	studies, metrics bool
}

func main() {
	o := options{harness: bench.Harness{Progress: os.Stderr}}
	flag.StringVar(&o.workload, "workload", "", "run only this workload, or latency")
	flag.StringVar(&o.system, "system", "", "run only this system")
	flag.StringVar(&o.jvmFlags, "jvm", "", "more flags for Kafka Streams; -Dstreams.NAME=VALUE sets one of its settings")
	flag.StringVar(&o.broker, "broker", "", "use this broker, which must be for tests only, and start none")
	flag.Float64Var(&o.scale, "scale", 1, "multiply the sizes of the inputs")
	flag.BoolVar(&o.studies, "studies", false, "vary Millrace's input and settings, with no Java")
	flag.BoolVar(&o.metrics, "metrics", false, "run count with its metrics scraped and without, with no Java")
	flag.IntVar(&o.harness.Rounds, "rounds", 3, "measured runs of each system")
	flag.StringVar(&o.harness.Profiles, "profiles", "", "write Millrace's CPU profiles to this directory")
	flag.Parse()
	if err := o.run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

const workers = 2

func goSubject(system, variant, program string) bench.Contender {
	return bench.Contender{System: system, Variant: variant, Workers: workers, Command: func(int) []string { return []string{program} }}
}

func (o *options) java(variant string) bench.Contender {
	return bench.Contender{System: bench.KafkaStreams, Variant: variant, Workers: workers,
		WarmUp: 10 * time.Second, Command: func(budgetMiB int) []string {
			return slices.Concat([]string{
				"java", "-XX:+UseParallelGC", fmt.Sprintf("-Xmx%dm", max(2*budgetMiB, 256)), "-XX:-UseDynamicNumberOfCompilerThreads",
				"-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", "build/bench/classes:build/kafka/libs/*",
			}, strings.Fields(o.jvmFlags), []string{"Subject"})
		}}
}

func (o *options) plan() (plan []bench.Study) {
	ours := goSubject(bench.Millrace, "", "build/bench/subject")
	if o.metrics {
		o.harness.Alternate = true
		return []bench.Study{bench.MetricsStudy(o.scale, ours)}
	}
	if o.studies {
		return bench.Studies(o.scale, ours, goSubject("with cgo", "", "build/bench/subject-cgo"))
	}
	for _, w := range bench.Workloads(o.scale) {
		second := o.java(subject.Transactional)
		if w.Name == "copy" {
			second = goSubject(bench.FranzGo, subject.Bare, "build/bench/subject")
		}
		plan = append(plan, bench.Study{Workload: w, Contenders: []bench.Contender{ours, o.java(""), second}})
	}
	return plan
}

func (o *options) chosen(all ...bench.Contender) []bench.Contender {
	return slices.DeleteFunc(all, func(c bench.Contender) bool { return o.system != "" && c.System != o.system })
}

func (o *options) run() (err error) {
	plan := slices.DeleteFunc(o.plan(), func(s bench.Study) bool { return o.workload != "" && s.Workload.Name != o.workload })
	latency := !o.studies && !o.metrics && (o.workload == "" || o.workload == "latency")
	if len(plan) == 0 && !latency || o.harness.Rounds < 1 || o.scale <= 0 {
		return errors.New("nothing to run: name a workload from docs/performance.md, and keep -rounds and -scale above zero")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if o.broker == "" {
		cluster, startErr := kafkatest.Start(ctx, kafkatest.Config{JVMFlags: []string{"-XX:TieredStopAtLevel=4", "-Xms1g", "-Xmx1g"}})
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, cluster.Stop()) }()
		o.broker = cluster.Addrs()[0]
	}
	if err := o.harness.Connect(o.broker); err != nil {
		return err
	}
	defer o.harness.Close()
	var results []bench.Result
	for _, s := range plan {
		measured, err := o.harness.Measure(ctx, s.Workload, o.chosen(s.Contenders...))
		if err != nil {
			return err
		}
		results = append(results, measured...)
	}
	if err := o.report(results); err != nil || !latency {
		return err
	}
	contenders := o.chosen(goSubject(bench.Millrace, "", "build/bench/subject"), o.java(""))
	latencies, err := o.harness.MeasureLatency(ctx, contenders, time.Duration(o.scale*float64(12*time.Second)))
	bench.WriteLatencies(os.Stdout, latencies)
	return err
}

func (o *options) report(results []bench.Result) error {
	if len(results) == 0 {
		return nil
	}
	bench.WriteTable(os.Stdout, results)
	bench.WriteRatios(os.Stdout, results)
	if o.metrics && len(results) == 2 {
		bench.WriteCost(os.Stdout, results[0], results[1])
	}
	data, err := json.Marshal(results, jsontext.Multiline(true))
	if err == nil && !o.studies && !o.metrics {
		err = errors.Join(os.WriteFile("build/bench.json", append(data, '\n'), 0o644),
			os.WriteFile("build/bench.svg", []byte(bench.Chart(results)), 0o644))
	}
	if slices.ContainsFunc(results, func(r bench.Result) bool { return !r.Verified }) {
		return errors.Join(err, errors.New("a run gave the wrong output"))
	}
	return err
}
