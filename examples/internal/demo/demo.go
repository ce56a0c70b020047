// Package demo is the scaffolding that lets an example run with no set-up: it
// finds a broker, loads input, runs the topology until it has caught up, and reads
// the results back. A real service needs none of it, only streams.New and Run.
package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/millrace/millrace/internal/kafka/cluster"
	"github.com/millrace/millrace/testutil"
)

// Main runs an example until it ends or is interrupted, and exits with its verdict.
func Main(run func(ctx context.Context, args []string, out, progress io.Writer) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// Logger returns a logger that writes plain lines.
func Logger(to io.Writer, level zapcore.Level) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(to)), level))
}

// Demo is one run of an example. Its topics and its group are its own, so a second
// run gives the same answer.
type Demo struct {
	// ID is the application id.
	ID string
	// Brokers is the cluster's address.
	Brokers string

	progress io.Writer
	logger   *zap.Logger
	cluster  *cluster.Cluster
	embedded *testutil.Broker
	sendErr  chan error
}

const (
	connectTimeout = 10 * time.Second
	cleanupTimeout = 10 * time.Second
)

// Start connects to brokers or, if that is empty, starts the embedded broker.
func Start(ctx context.Context, name, brokers string, progress io.Writer) (d *Demo, err error) {
	d = &Demo{
		ID: name + "-" + strings.ToLower(rand.Text()[:10]), Brokers: brokers,
		progress: progress, logger: Logger(progress, zap.WarnLevel), sendErr: make(chan error, 1),
	}
	if brokers == "" {
		d.embedded, err = testutil.StartBroker()
		if err != nil {
			return nil, err
		}
		d.Brokers = d.embedded.Addr()
		fmt.Fprintln(progress, "started an embedded broker at", d.Brokers)
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(d.Brokers, ",")...), kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)), kgo.MaxBufferedBytes(64 << 20),
	}
	d.cluster, err = cluster.Connect(ctx, options, connectTimeout, d.logger)
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// StartFromArgs is Start for an example whose only flag is -brokers.
func StartFromArgs(ctx context.Context, name string, args []string, progress io.Writer) (*Demo, error) {
	flags := flag.NewFlagSet(name, flag.ExitOnError)
	brokers := flags.String("brokers", "", "Kafka's `HOST:PORT`; without it, an embedded broker")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q: the only flag is -brokers", flags.Arg(0))
	}
	return Start(ctx, name, *brokers, progress)
}

// Name returns a topic name that belongs to this run.
func (d *Demo) Name(topic string) string { return d.ID + "-" + topic }

// Create makes the topics that do not exist. They keep records of any age.
func (d *Demo) Create(ctx context.Context, partitions int32, topics ...string) error {
	for _, name := range topics {
		spec := cluster.TopicSpec{Name: name, Partitions: partitions, Configs: map[string]string{"retention.ms": "-1"}}
		if _, err := d.cluster.Create(ctx, spec); err != nil {
			return err
		}
	}
	return nil
}

// Close deletes the run's topics and group.
func (d *Demo) Close() {
	if d.cluster != nil {
		if err := d.deleteOwn(); err != nil {
			fmt.Fprintf(d.progress, "could not delete the topics of %s: %v\n", d.ID, err)
		}
		d.cluster.Close()
	}
	if d.embedded != nil {
		d.embedded.Close()
	}
}

func (d *Demo) deleteOwn() error {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	topics, err := d.cluster.Topics(ctx, nil)
	var own []string
	for name := range topics {
		if strings.HasPrefix(name, d.Name("")) {
			own = append(own, name)
		}
	}
	if len(own) == 0 {
		return err
	}
	deleted, err := d.cluster.Admin.DeleteTopics(ctx, own...)
	_, _ = d.cluster.Admin.DeleteGroup(ctx, d.ID) // There is none if the run never started.
	return errors.Join(err, deleted.Error())
}
