//go:build unix

// Chaos runs the ledger application as processes on three Apache Kafka brokers,
// under seeded faults. See docs/faults.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/millrace/millrace/internal/test/chaos"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
	"github.com/millrace/millrace/internal/test/kafkatest"
)

func main() {
	config := chaos.Config{Compacts: true}
	flag.Uint64Var(&config.Seed, "seed", 1, "the seed of the faults and the input")
	flag.IntVar(&config.Faults, "faults", 100, "the least number of faults that must take effect")
	flag.IntVar(&config.Rate, "rate", 400, "payments a second")
	flag.BoolVar(&config.AtLeastOnce, "at-least-once", false, "turn transactions off, so that the check fails")
	flag.BoolVar(&config.FirstProtocol, "first-protocol", false, "use the transaction protocol of Kafka 3")
	program := flag.String("ledger", "build/bin/ledger", "the application's program")
	logs := flag.String("logs", "build/chaos", "where the logs and state of a failed run stay")
	flag.Parse()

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
	cluster, err := kafkatest.Start(ctx, kafkatest.Config{Brokers: 3, Properties: map[string]string{
		"broker.session.timeout.ms": "3000", "log.cleaner.dedupe.buffer.size": "2097152", "replica.fetch.backoff.ms": "200",
		"log.cleaner.backoff.ms": "1000", "log.retention.check.interval.ms": "2000",
		"num.network.threads": "1", "num.io.threads": "2",
	}})
	if err != nil {
		return result, err
	}
	config.World = &machine{program: program, cluster: cluster}
	config.Network = &proxy.Network{Brokers: cluster.Addrs(), Dial: new(net.Dialer).DialContext}
	result, err = chaos.Run(ctx, config)
	if err != nil {
		err = errors.Join(err, keepBrokerLogs(cluster, config.Dir), fmt.Errorf("the logs are in %s", config.Dir))
	} else {
		err = os.RemoveAll(config.Dir)
	}
	fmt.Println("the run took", time.Since(began).Round(time.Second))
	return result, errors.Join(err, cluster.Stop())
}

func keepBrokerLogs(cluster *kafkatest.Cluster, dir string) error {
	logs, err := filepath.Glob(filepath.Join(cluster.Dir(), "*", "server.log"))
	for _, log := range logs {
		text, readErr := os.ReadFile(log)
		err = errors.Join(err, readErr, os.WriteFile(filepath.Join(dir, "kafka-"+filepath.Base(filepath.Dir(log))+".log"), text, 0o600))
	}
	return err
}
