package kafkatest

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// BrokersEnv is the environment variable with the comma-separated addresses of a real broker.
	BrokersEnv = "MILLRACE_TEST_BROKERS"
	// Timeout is how long any helper waits before it fails the test.
	Timeout = 90 * time.Second
	// ShortSession is a session timeout that a test can wait out, and a busy machine can keep.
	ShortSession = 3 * time.Second

	minGroupTimeout = 100 * time.Millisecond
	pollInterval    = 25 * time.Millisecond
)

// Real reports whether the tests run against Apache Kafka.
func Real() bool { return os.Getenv(BrokersEnv) != "" }

// Brokers returns the real broker if there is one, and otherwise a fresh kfake
// cluster that lasts as long as the test. The real broker is shared, so name
// topics, groups and applications with [Name].
func Brokers(t testing.TB) []string {
	t.Helper()
	if Real() {
		return strings.Split(os.Getenv(BrokersEnv), ",")
	}
	return Fake(t).ListenAddrs()
}

// Fake starts a one-broker kfake cluster that lasts as long as the test.
func Fake(t testing.TB, opts ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	defaults := []kfake.Opt{kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(minGroupTimeout)}
	cluster, err := kfake.NewCluster(append(defaults, opts...)...)
	if err != nil {
		t.Fatalf("start kfake: %v", err)
	}
	t.Cleanup(cluster.Close)
	return cluster
}

// StartCluster starts an Apache Kafka cluster that lasts as long as the test.
// It skips the test unless [Real], since `make test` must not need Java.
func StartCluster(t testing.TB, cfg Config) *Cluster {
	t.Helper()
	if !Real() {
		t.Skip("needs Apache Kafka: run `make test-kafka`")
	}
	cluster, err := Start(t.Context(), cfg)
	if err != nil {
		t.Fatalf("start Kafka: %v", err)
	}
	t.Cleanup(func() {
		if err := cluster.Stop(); err != nil {
			t.Errorf("stop Kafka: %v", err)
		}
	})
	return cluster
}

// Name returns prefix with a random suffix.
func Name(prefix string) string {
	return prefix + "-" + strings.ToLower(rand.Text()[:10])
}

// Client returns a client that is closed when the test ends.
func Client(t testing.TB, brokers []string, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client := dial(t, brokers, opts...)
	t.Cleanup(client.Close)
	return client
}

func dial(t testing.TB, brokers []string, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	defaults := []kgo.Opt{
		kgo.SeedBrokers(brokers...),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.FetchMaxWait(100 * time.Millisecond),
	}
	client, err := kgo.NewClient(append(defaults, opts...)...)
	if err != nil {
		t.Fatalf("create a client: %v", err)
	}
	return client
}

// Eventually fails the test unless holds returns true within [Timeout]. What
// completes the sentence "waiting for ...".
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	ctx, cancel := deadline()
	defer cancel()
	if err := poll(ctx, func() (bool, error) { return holds(), nil }); err != nil {
		t.Fatalf("waiting for %s: %v", what, err)
	}
}

// deadline does not derive from the test's context, so that helpers work in clean-up functions.
func deadline() (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(context.Background(), Timeout, fmt.Errorf("gave up after %v", Timeout))
}

// poll calls try until it is done, and returns its error. If ctx ends first,
// the error includes the last that try gave.
func poll(ctx context.Context, try func() (done bool, err error)) error {
	for {
		done, err := try()
		if done {
			return err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			if err != nil {
				return fmt.Errorf("%w: %w", context.Cause(ctx), err)
			}
			return context.Cause(ctx)
		}
	}
}
