// Command kafka runs a throwaway Apache Kafka broker on loopback.
//
//	kafka                     serve on 127.0.0.1:9092 until interrupted
//	kafka COMMAND [ARG...]    run COMMAND with MILLRACE_TEST_BROKERS set to a broker on a free port
//
// MILLRACE_TEST_KAFKA_VERSION chooses a version other than the default.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/internal/test/launch"
)

func main() {
	port := flag.Int("port", 0, "client `port` (default 9092, or a free one when running a command)")
	flag.Parse()
	if err := run(*port, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "kafka:", err)
		os.Exit(launch.ExitStatus(err))
	}
}

func run(port int, command []string) (err error) {
	ctx, stop := launch.UntilSignal()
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
	return launch.Run(ctx, command, append(os.Environ(), kafkatest.BrokersEnv+"="+brokers), os.Stdin)
}
