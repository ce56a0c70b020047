package txn

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/kafka/cluster"
)

// TransactionalID names one worker's producer. A process id is a UUID.
func TransactionalID(app, process string, worker int) string {
	return app + "-" + process + "-" + strconv.Itoa(worker)
}

// startProducer returns a client that has its producer id, and has taken over its
// transactional id if it has one.
func startProducer(ctx context.Context, c *cluster.Cluster, id string, options []kgo.Opt) (started *kgo.Client, err error) {
	client, err := c.NewClient(options...)
	if err != nil {
		return nil, err
	}
	what := "start writing"
	if id != "" {
		what = fmt.Sprintf("start transactions as %q", id)
	}
	err = c.Retry(ctx, what, func() error {
		_, _, err := client.ProducerID(ctx)
		if err != nil {
			client.Close() // It would remember the error for good.
			client, _ = c.NewClient(options...)
		}
		return err
	})
	if err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

// startTransactions is startProducer with a transactional id. Implicit says that the client speaks the second protocol.
func startTransactions(
	ctx context.Context, c *cluster.Cluster, id string, timeout time.Duration, options []kgo.Opt,
) (client *kgo.Client, implicit bool, err error) {
	versions, err := transactionVersions(ctx, c)
	if err != nil {
		return nil, false, err
	}
	options = append(options, kgo.TransactionalID(id), kgo.TransactionTimeout(timeout))
	if versions != nil {
		options = append(options, kgo.MaxVersions(versions))
	}
	client, err = startProducer(ctx, c, id, options)
	return client, versions == nil, err
}

// firstProtocol holds the last request versions of the first transaction protocol.
func firstProtocol() map[kmsg.Key]int16 {
	return map[kmsg.Key]int16{kmsg.Produce: 11, kmsg.EndTxn: 4, kmsg.TxnOffsetCommit: 4}
}

// transactionVersions returns nil if the cluster and the client both speak the
// second transaction protocol. Otherwise it returns limits that hold the client
// to the first, so that our own requests and the client's always agree.
func transactionVersions(ctx context.Context, c *cluster.Cluster) (*kversion.Versions, error) {
	second := false
	err := c.Retry(ctx, "ask for the brokers' features", func() error {
		request := kmsg.NewPtrApiVersionsRequest()
		request.ClientSoftwareName = "millrace"
		request.ClientSoftwareVersion = "1"
		response, err := request.RequestWith(ctx, c.Client)
		for i := 0; err == nil && i < len(response.FinalizedFeatures); i++ {
			feature := response.FinalizedFeatures[i]
			second = second || feature.Name == "transaction.version" && feature.MaxVersionLevel >= 2
		}
		return err
	})
	allowed, _ := c.Client.OptValue(kgo.MaxVersions).(*kversion.Versions)
	if allowed == nil {
		allowed = kversion.Stable()
	}
	limits := &kversion.Versions{}
	allowed.EachMaxKeyVersion(func(key, version int16) {
		if last, changed := firstProtocol()[kmsg.Key(key)]; changed {
			second = second && version > last
			version = min(version, last)
		}
		limits.SetMaxKeyVersion(key, version)
	})
	if second {
		return nil, err
	}
	return limits, err
}

// Fence aborts the open transactions of the application's processes that gone
// selects. Otherwise they would hold up readers until they time out. Fencing a
// live process by mistake costs it one commit.
func Fence(ctx context.Context, c *cluster.Cluster, app string, timeout time.Duration, gone func(process string) bool) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// With an error it still returns what the other brokers said.
	open, listErr := c.Admin.ListTransactions(ctx, nil, []string{"Ongoing"})
	// Kafka Streams names its producers alike, so a takeover fences those too.
	own := regexp.MustCompile(`^` + regexp.QuoteMeta(app) + `-([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})-[0-9]+$`)
	for id := range open {
		if match := own.FindStringSubmatch(id); match == nil || !gone(match[1]) {
			continue
		}
		client, err := startProducer(ctx, c, id, []kgo.Opt{kgo.TransactionalID(id), kgo.TransactionTimeout(timeout)})
		if err != nil {
			return err
		}
		client.Close()
		c.Logger.Info("aborted the open transaction of a process that has gone", zap.String("transactional_id", id))
	}
	return listErr
}
