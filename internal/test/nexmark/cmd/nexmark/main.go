// Command nexmark measures Millrace beside Apache Flink. `make nexmark` builds what it needs.
package main

import (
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

	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/test/nexmark"
)

type options struct {
	harness                    nexmark.Harness
	queries, systems, backends string
	jvmFlags, broker, out      string
	brokerPID                  int
	reportOnly                 bool
}

func main() {
	var o options
	h := &o.harness
	h.Progress = os.Stderr
	flag.StringVar(&o.queries, "query", "", "run only these queries, as in q4,q9, and keep the saved results of the others")
	flag.StringVar(&o.systems, "system", "", "run only millrace or flink")
	flag.StringVar(&o.backends, "backend", "", "try only heap or rocksdb for Flink's state")
	flag.StringVar(&o.jvmFlags, "jvm", "", "more flags for Flink; -Dflink.NAME=VALUE sets one of its settings")
	flag.StringVar(&o.broker, "broker", "", "use this broker, which must be for tests only, and start none")
	flag.IntVar(&o.brokerPID, "broker-pid", 0, "the process of -broker, to measure its CPU")
	flag.StringVar(&o.out, "out", "build", "the directory of nexmark.json and nexmark.svg")
	flag.BoolVar(&o.reportOnly, "report", false, "run nothing, and make the table and the chart from the saved results")
	flag.IntVar(&h.Events, "events", 1_000_000, "the size of the input; 100,000 events span one window")
	flag.IntVar(&h.Rounds, "rounds", 3, "measured runs of each system; Flink's are also bounded by -flink-time")
	flag.DurationVar(&h.Limit, "limit", 3*time.Minute, "fail a run that takes longer")
	flag.StringVar(&h.Subject, "subject", "build/nexmark/subject", "the program that runs Millrace")
	flag.StringVar(&h.Profiles, "profiles", "", "write Millrace's CPU profiles to this directory")
	flag.DurationVar(&h.Flink.WarmUp, "warm-up", 45*time.Second, "how long Flink's JVM warms up; 0 also skips each query's trials")
	flag.DurationVar(&h.Flink.QueryTime, "flink-time", 30*time.Second, "skip the rounds that would take Flink past this time for a query")
	flag.Parse()
	if err := o.run(); err != nil {
		fmt.Fprintln(os.Stderr, "nexmark:", err)
		os.Exit(1)
	}
}

// choose returns the names in a flag's list, or all names if it is empty.
func choose(flagName, list string, all ...string) ([]string, error) {
	chosen := strings.Fields(strings.ReplaceAll(list, ",", " "))
	for _, name := range chosen {
		if !slices.Contains(all, name) {
			return nil, fmt.Errorf("-%s has %q: choose from %s", flagName, name, strings.Join(all, ", "))
		}
	}
	if len(chosen) == 0 {
		return all, nil
	}
	return chosen, nil
}

func (o *options) run() error {
	queries, queryErr := choose("query", o.queries, nexmark.Queries()...)
	systems, systemErr := choose("system", o.systems, nexmark.Millrace, nexmark.Flink)
	backends, backendErr := choose("backend", o.backends, nexmark.Heap, nexmark.RocksDB)
	if err := errors.Join(queryErr, systemErr, backendErr); err != nil {
		return err
	}
	if o.harness.Rounds < 1 || o.harness.Events < 1 {
		return errors.New("keep -rounds and -events above zero")
	}
	o.harness.Flink.Backends = backends
	o.harness.Flink.JVMFlags = strings.Fields(o.jvmFlags)
	o.harness.Flink.Classpath = "build/nexmark/classes:build/flink/libs/*"
	// A file that cannot be read is better found before the runs.
	if _, err := nexmark.Save(o.out, nil); err != nil {
		return err
	}
	var failure error
	if !o.reportOnly {
		failure = o.measure(queries, systems)
	}
	all, err := nexmark.Save(o.out, nil)
	nexmark.WriteTable(os.Stdout, all)
	for _, r := range all {
		if !r.Verified && slices.Contains(queries, r.Query) && slices.Contains(systems, r.System) {
			failure = errors.Join(failure, fmt.Errorf("%s on %s: %s", r.System, r.Query, r.Error))
		}
	}
	return errors.Join(failure, err)
}

// measure saves each query's results as soon as it has them.
func (o *options) measure(queries, systems []string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if o.broker == "" {
		cluster, startErr := kafkatest.Start(ctx, kafkatest.Config{
			JVMFlags: []string{"-XX:TieredStopAtLevel=4", "-Xms1g", "-Xmx1g", "-XX:-UseDynamicNumberOfCompilerThreads"},
		})
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, cluster.Stop()) }()
		o.broker = cluster.Addrs()[0]
		o.brokerPID = cluster.PID(0)
	}
	if err := o.harness.Open(ctx, o.broker, o.brokerPID); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, o.harness.Close()) }()
	for _, query := range queries {
		results, err := o.harness.Measure(ctx, query, systems)
		if err != nil {
			return err
		}
		if _, err := nexmark.Save(o.out, results); err != nil {
			return err
		}
	}
	return nil
}
