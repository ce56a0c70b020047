// Command kafka runs a throwaway Apache Kafka broker on loopback.
//
//	kafka                     serve on 127.0.0.1:9092 until interrupted
//	kafka COMMAND [ARG...]    run COMMAND with MILLRACE_TEST_BROKERS set to a broker on a free port
//
// MILLRACE_TEST_KAFKA_VERSION chooses a version other than the default.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/millrace/millrace/internal/test/kafkatest"
)

func main() {
	port := flag.Int("port", 0, "client `port` (default 9092, or a free one when running a command)")
	flag.Parse()
	err := run(*port, flag.Args())
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "kafka:", err)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 {
		os.Exit(exit.ExitCode())
	}
	os.Exit(1)
}

func run(port int, command []string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if port == 0 && len(command) == 0 {
		port = 9092
	}
	cluster, err := kafkatest.Start(ctx, kafkatest.Config{Port: port})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	brokers := strings.Join(cluster.Addrs(), ",")
	fmt.Fprintf(os.Stderr, "Apache Kafka is serving on %s. Its files, in %s, are deleted when it stops.\n", brokers, cluster.Dir())
	if len(command) == 0 {
		<-ctx.Done()
		return nil
	}

	child := exec.CommandContext(ctx, command[0], command[1:]...)
	child.Env = append(os.Environ(), kafkatest.BrokersEnv+"="+brokers)
	child.Stdin = os.Stdin
	child.Stdout = os.Stdout
	child.Stderr = os.Stderr
	child.Cancel = func() error { return child.Process.Signal(os.Interrupt) }
	child.WaitDelay = 10 * time.Second
	if err := child.Run(); err != nil {
		return fmt.Errorf("%s: %w", command[0], err)
	}
	return nil
}
