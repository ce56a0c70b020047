//go:build unix

// Package machine is the world of real processes and three Apache Kafka brokers, for the fault harnesses.
package machine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace/millrace/internal/test/chaos/fleet"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
	"github.com/millrace/millrace/internal/test/kafkatest"
)

// Main starts the brokers, calls run, and stops them. It prints the result last, and exits with status 1 after a failure.
// The site's directory is a new one in logs, and stays if run fails. The context ends at an interrupt.
func Main[Result any](logs string, seed uint64, run func(context.Context, fleet.Site) (Result, error)) {
	var result Result
	err := withSite(logs, seed, func(ctx context.Context, site fleet.Site) (err error) {
		result, err = run(ctx, site)
		return err
	})
	if err != nil {
		fmt.Println("FAILED:", err)
	}
	fmt.Println(result)
	if err != nil {
		os.Exit(1)
	}
}

func withSite(logs string, seed uint64, run func(context.Context, fleet.Site) error) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := os.MkdirAll(logs, 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(logs, fmt.Sprintf("seed-%d-", seed))
	if err != nil {
		return err
	}
	account, err := os.Create(filepath.Join(dir, "faults.log"))
	if err != nil {
		return err
	}
	defer account.Close()

	began := time.Now()
	fmt.Printf("seed %d: starting three brokers\n", seed)
	if err := os.Setenv("TMPDIR", fleet.ScratchDir()); err != nil {
		return err
	}
	defer func() {
		fmt.Println("the run took", time.Since(began).Round(time.Second), "and", cpuTime().Round(time.Second), "of CPU")
	}()
	cluster, err := kafkatest.Start(ctx, brokers())
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.AdminAddrs()...), kgo.MetadataMinAge(100*time.Millisecond))
	if err != nil {
		return errors.Join(err, cluster.Stop())
	}
	defer client.Close()
	err = run(ctx, fleet.Site{
		World:   &machine{cluster: cluster, client: client, admin: kadm.NewClient(client)},
		Network: &proxy.Network{Brokers: cluster.Addrs(), Dial: new(net.Dialer).DialContext},
		Dir:     dir,
		Out:     io.MultiWriter(os.Stdout, account),
	})
	if err != nil {
		err = errors.Join(err, keepBrokerLogs(cluster, dir), fmt.Errorf("the logs are in %s", dir))
	} else {
		err = os.RemoveAll(dir)
	}
	return errors.Join(err, cluster.Stop())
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
