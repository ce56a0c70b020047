package streams

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/plugin/kzap"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/kafka/assign"
	"github.com/millrace/millrace/internal/runtime"
)

// Option is a setting of an [App].
type Option struct{ apply func(*config) error }

type config struct {
	runtime.Config
	brokers []string
	// connection comes from our options, and escape from ClientOptions.
	connection, escape []kgo.Opt
}

func defaults() config {
	root, err := os.UserCacheDir()
	if err != nil {
		root = os.TempDir()
	}
	c := config{Config: runtime.Config{
		Logger: zap.NewNop(), StateDir: filepath.Join(root, "millrace"), Workers: goruntime.GOMAXPROCS(0),
		MemoryBytes: runtime.DefaultMemory(),
		Tags:        map[string]string{}, Assignment: assign.Config{MaxWarmups: 2, AcceptableLag: 10_000}, Assign: DefaultAssignor,
		CommitInterval: 100 * time.Millisecond, TransactionTimeout: 10 * time.Second, SessionTimeout: 10 * time.Second,
		StartTimeout: 10 * time.Second, ShutdownTimeout: 25 * time.Second, StallTimeout: time.Minute,
		MaintenanceInterval: 10 * time.Second, CleanupDelay: 10 * time.Minute, Waits: watermark.Config{IdleAfter: time.Second},
		OnState: func(runtime.State) {}, OnRestore: func(runtime.RestoreProgress) {},
	}}
	c.Defaults.Configs = map[string]string{}
	c.Snapshots.Interval = 5 * time.Minute
	c.Snapshots.Rate = 50 << 20
	return c
}

func configure(id string, options []Option) (runtime.Config, error) {
	c := defaults()
	var errs []error
	for _, option := range options {
		if option.apply != nil {
			errs = append(errs, option.apply(&c))
		}
	}
	if len(c.brokers) == 0 {
		errs = append(errs, errors.New("no broker was given: pass streams.Brokers(\"host:port\"), or --brokers on the command line"))
	}
	if c.CloseAtStop && c.Until == nil {
		errs = append(errs, errors.New("CloseWindowsAtStop has no effect alone: give StopAtEnd too, or --until on the command line"))
	}
	own := []kgo.Opt{
		kgo.SeedBrokers(c.brokers...), kgo.DisableClientMetrics(), kgo.DialTimeout(5 * time.Second),
		// Brokers keep quotas by client id, so applications must not share one.
		kgo.ClientID("millrace-" + id),
		// A new leader must be found well inside a transaction's timeout.
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(10*time.Millisecond<<min(tries, 6), 500*time.Millisecond) }),
		kgo.WithLogger(kzap.New(c.Logger.Named("kafka"), kzap.Level(kgo.LogLevelWarn))),
	}
	c.Client = slices.Concat(own, c.connection, c.escape)
	if len(c.brokers) > 0 {
		errs = append(errs, checkClient(c.Client))
	}
	return c.Config, errors.Join(errs...)
}

// checkClient tries the options on a client that cannot connect.
func checkClient(options []kgo.Opt) error {
	offline := func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }
	if err := kgo.ValidateOpts(options...); err != nil {
		return fmt.Errorf("the Kafka client refuses Brokers, TLS or ClientOptions: %w", err)
	}
	client, err := kgo.NewClient(append(slices.Clip(options), kgo.DialTLSConfig(nil), kgo.Dialer(offline), kgo.WithLogger(nil))...)
	if err != nil {
		return fmt.Errorf("the Kafka client refuses ClientOptions: %w", err)
	}
	defer client.Close()
	consumes := client.OptValue(kgo.ConsumerGroup) != "" || len(client.GetConsumeTopics()) > 0
	if consumes || client.OptValue(kgo.TransactionalID) != "" || client.OptValue(kgo.DisableIdempotentWrite) == true {
		return errors.New("ClientOptions must not name a group, a topic or a transactional id, or turn idempotence off: " +
			"the application manages those")
	}
	return nil
}

func setting(set func(*config)) Option {
	return Option{func(c *config) error {
		set(c)
		return nil
	}}
}

func checked(err error, set func(*config)) Option {
	if err != nil {
		return Option{func(*config) error { return err }}
	}
	return setting(set)
}

func within[T int | int64 | time.Duration](name string, value, least, most T, set func(*config)) Option {
	if value < least || value > most {
		return checked(fmt.Errorf("%s is %v: use %v to %v", name, value, least, most), nil)
	}
	return setting(set)
}

func required(name string, missing bool, set func(*config)) Option {
	if missing {
		return checked(fmt.Errorf("%s was given nil or nothing: give it a value, or leave the option out", name), nil)
	}
	return setting(set)
}
