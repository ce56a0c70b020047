//go:build unix

// Chaos runs the application of package app as processes on three Apache Kafka brokers,
// under seeded faults. See docs/faults.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/millrace/millrace/internal/test/chaos"
	"github.com/millrace/millrace/internal/test/chaos/app"
	"github.com/millrace/millrace/internal/test/chaos/audit"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	config := chaos.Config{Mode: app.Mode{Families: app.Families(), Partitions: 2}, Instances: 4, Compacts: true}
	flag.Uint64Var(&config.Seed, "seed", 1, "the seed of the faults and the input")
	flag.IntVar(&config.Faults, "faults", 100, "the least number of faults that must take effect")
	flag.IntVar(&config.Batch, "batch", 3, fmt.Sprint("input records in each tenth of a second, up to ", audit.MostPerBatch))
	flag.IntVar(&config.Speed, "speed", 1, "divides the timeouts and the faults' lengths; 2 needs cores to spare")
	flag.BoolVar(&config.AtLeastOnce, "at-least-once", false, "turn transactions off, so that the check fails")
	flag.BoolVar(&config.FirstProtocol, "first-protocol", false, "use the transaction protocol of Kafka 3")
	flag.Func("without", "a kind of fault to leave out, as the run's summary names it; may be repeated", func(name string) error {
		config.Without = append(config.Without, name)
		return nil
	})
	flag.Func("families", "the families of steps, with commas (default all)", func(names string) error {
		config.Families = strings.FieldsFunc(names, func(r rune) bool { return r == ',' })
		if slices.ContainsFunc(config.Families, func(name string) bool { return !slices.Contains(app.Families(), name) }) {
			return fmt.Errorf("choose from %v", app.Families())
		}
		return nil
	})
	program := flag.String("instance", "build/bin/instance", "the application's program")
	logs := flag.String("logs", "build/chaos", "where the logs and state of a failed run stay")
	flag.Parse()
	if config.AtLeastOnce {
		config.Without = append(config.Without, chaos.NeedTransactions()...)
	}
	config.Batch = min(max(config.Batch, 1), audit.MostPerBatch)

	result, err := run(config, *program, *logs)
	if err != nil {
		fmt.Println("FAILED:", err)
	}
	fmt.Println(result)
	if err != nil {
		os.Exit(1)
	}
}

func run(config chaos.Config, program, logs string) (result chaos.Result, err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := os.MkdirAll(logs, 0o700); err != nil {
		return result, err
	}
	config.Dir, err = os.MkdirTemp(logs, fmt.Sprintf("seed-%d-", config.Seed))
	if err != nil {
		return result, err
	}
	account, err := os.Create(filepath.Join(config.Dir, "faults.log"))
	if err != nil {
		return result, err
	}
	defer account.Close()
	config.Out = io.MultiWriter(os.Stdout, account)

	began := time.Now()
	fmt.Printf("seed %d: starting three brokers\n", config.Seed)
	if err := os.Setenv("TMPDIR", chaos.ScratchDir()); err != nil {
		return result, err
	}
	defer func() {
		fmt.Println("the run took", time.Since(began).Round(time.Second), "and", cpuTime().Round(time.Second), "of CPU")
	}()
	cluster, err := kafkatest.Start(ctx, brokers())
	if err != nil {
		return result, err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.AdminAddrs()...), kgo.MetadataMinAge(100*time.Millisecond))
	if err != nil {
		return result, errors.Join(err, cluster.Stop())
	}
	defer client.Close()
	config.World = &machine{program: program, cluster: cluster, client: client, admin: kadm.NewClient(client)}
	config.Network = &proxy.Network{Brokers: cluster.Addrs(), Dial: new(net.Dialer).DialContext}
	result, err = chaos.Run(ctx, config)
	if err != nil {
		err = errors.Join(err, keepBrokerLogs(cluster, config.Dir), fmt.Errorf("the logs are in %s", config.Dir))
	} else {
		err = os.RemoveAll(config.Dir)
	}
	return result, errors.Join(err, cluster.Stop())
}

// cpuTime is that of this process, and of the instances and brokers that have ended.
func cpuTime() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		if syscall.Getrusage(who, &usage) == nil {
			total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		}
	}
	return total
}

func brokers() kafkatest.Config {
	return kafkatest.Config{
		Brokers: 3,
		// A broker starts again after each kill, and checking its classes is much of that.
		JVMFlags: []string{"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"},
		Properties: map[string]string{
			"broker.session.timeout.ms": "3000", "log.cleaner.dedupe.buffer.size": "2097152", "replica.fetch.backoff.ms": "200",
			"log.cleaner.backoff.ms": "2000", "log.retention.check.interval.ms": "5000",
			// Two replicas outlast one kill at a time, for two thirds of the work.
			"default.replication.factor": "2", "min.insync.replicas": "1",
			"num.network.threads": "1", "num.io.threads": "2",
			// A throttle lasts in proportion to the window, and must end within a fault.
			"quota.window.num": "2",
			// The sentinels that end the input are days ahead.
			"log.message.timestamp.after.max.ms": fmt.Sprint(math.MaxInt64),
		},
	}
}

func keepBrokerLogs(cluster *kafkatest.Cluster, dir string) error {
	logs, err := filepath.Glob(filepath.Join(cluster.Dir(), "*", "server.log"))
	for _, log := range logs {
		text, readErr := os.ReadFile(log)
		err = errors.Join(err, readErr, os.WriteFile(filepath.Join(dir, "kafka-"+filepath.Base(filepath.Dir(log))+".log"), text, 0o600))
	}
	return err
}
