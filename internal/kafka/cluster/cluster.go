// Package cluster asks Kafka about topics and offsets, and sorts its errors into
// those that waiting can fix and those that it cannot. It also has the writes that
// admin tools make outside a task's transaction. Any layer above the engine may call it.
package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
)

// Cluster is a connection to Kafka. It is safe for concurrent use.
type Cluster struct {
	Client *kgo.Client
	Admin  *kadm.Client
	ID     string
	Logger *zap.Logger

	options []kgo.Opt
	// logged has the messages of InfoOnce as its keys.
	logged sync.Map
}

// InfoOnce logs a message, unless it has done so before. It is for facts about the cluster that many clients find.
func (c *Cluster) InfoOnce(message string, fields ...zap.Field) {
	if _, before := c.logged.LoadOrStore(message, true); !before {
		c.Logger.Info(message, fields...)
	}
}

// Connect waits up to timeout for a broker to answer.
func Connect(ctx context.Context, options []kgo.Opt, timeout time.Duration, logger *zap.Logger) (*Cluster, error) {
	c := &Cluster{options: options, Logger: logger}
	var err error
	// Retry does the long waiting, and says so in the log.
	c.Client, err = c.NewClient(kgo.RetryTimeout(2 * time.Second))
	if err != nil {
		return nil, err
	}
	c.Admin = kadm.NewClient(c.Client)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var cause error
	err = c.Retry(ctx, "connect", func() error {
		// Ping does not retry, so its error is the real cause and not a timeout.
		if err := c.Client.Ping(ctx); err != nil {
			if cause == nil || ctx.Err() == nil {
				cause = err
			}
			return err
		}
		request := kmsg.NewPtrMetadataRequest()
		request.Topics = []kmsg.MetadataRequestTopic{}
		response, err := request.RequestWith(ctx, c.Client)
		if err == nil && response.ClusterID != nil {
			c.ID = *response.ClusterID
		}
		return err
	})
	if err == nil {
		return c, nil
	}
	seeds := c.Client.OptValue(kgo.SeedBrokers)
	c.Close()
	if PermanentErrorHint(err) != "" || cause == nil {
		return nil, fmt.Errorf("brokers %v: %w", seeds, err)
	}
	return nil, fmt.Errorf("no broker of %v answered in %v: %w: "+
		"check the addresses, that Kafka is running, and whether it needs TLS or SASL", seeds, timeout, cause)
}

// NewClient returns another client of the cluster. The options given here
// override the user's.
func (c *Cluster) NewClient(options ...kgo.Opt) (*kgo.Client, error) {
	client, err := kgo.NewClient(slices.Concat(c.options, options)...)
	if err != nil {
		return nil, fmt.Errorf("the Kafka client refuses its options: %w", err)
	}
	return client, nil
}

// Close ends the connection.
func (c *Cluster) Close() { c.Client.Close() }
