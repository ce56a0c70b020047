// Package ledger is the application that the fault harnesses run. Package audit
// describes its topics.
package ledger

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/millrace/millrace/internal/test/chaos"
	"github.com/millrace/millrace/internal/test/chaos/audit"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

func topic(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func field(text string, index int) string { return strings.Fields(text)[index] }

func number(text string, index int) int64 {
	n, err := strconv.ParseInt(field(text, index), 10, 64)
	if err != nil {
		panic(err) // It stops the application, which fails the run.
	}
	return n
}

func noPostings() string { return "0 0" }

func post(_, posting, total string) string {
	return fmt.Sprint(number(total, 0)+1, number(total, 1)+number(posting, 1))
}

func topology() (*streams.Topology, error) {
	b := streams.NewBuilder()
	entries := b.Stream(topic(audit.Entries))
	byPayment := func(kind string) streams.Stream[string, string] {
		return entries.
			Filter(func(_, entry string) bool { return field(entry, 0) == kind }).
			SelectKey(func(_, entry string) string { return field(entry, 1) })
	}
	postings := byPayment("pay").Join("approved", byPayment("approve"), streams.JoinBetween(0, audit.ApprovalWithin).WithGrace(audit.Grace),
		func(payment, _ string) string { return field(payment, 2) + " " + field(payment, 3) })
	postings.To(topic(audit.Postings))

	accounts := postings.SelectKey(func(_, posting string) string { return field(posting, 0) }).Repartition("accounts").GroupByKey()
	accounts.Aggregate("balances", noPostings, post).ToStream().To(topic(audit.Balances))
	accounts.WindowedBy(streams.TumblingWindows(audit.Period).WithGrace(audit.Grace)).
		Aggregate("statements", noPostings, post, streams.FinalResults()).
		Map(func(period streams.Windowed[string], total string) (string, string) {
			return fmt.Sprint(period.Key, " ", period.Start.UnixMilli()), total
		}).
		To(topic(audit.Statements))
	return b.Build()
}

// New returns one instance of the application.
func New(in chaos.Instance, dial proxy.Dialer, log io.Writer, more ...streams.Option) (*streams.App, error) {
	built, err := topology()
	if err != nil {
		return nil, err
	}
	logger := zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig()),
		zapcore.Lock(zapcore.AddSync(log)), zap.InfoLevel))
	options := []streams.Option{
		streams.Brokers(in.Brokers...), streams.StateDir(in.StateDir), streams.Logger(logger),
		streams.ClientOptions(kgo.Dialer(dial), kgo.ClientID(in.Name)),
		streams.Workers(2), streams.MemoryBudget(32 << 20), streams.Standbys(1),
		// Low enough that a task warms up before it moves.
		streams.AcceptableLag(500),
		streams.SessionTimeout(chaos.SessionTimeout), streams.TransactionTimeout(chaos.TransactionTimeout),
		streams.CommitInterval(400 * time.Millisecond), streams.StartTimeout(time.Minute),
		streams.MaintenanceInterval(5 * time.Second), streams.CleanupDelay(10 * time.Second),
		// The cleaner reaches records within seconds, and tombstones and markers within a run.
		streams.InternalTopicConfig("segment.ms", "10000"), streams.InternalTopicConfig("min.cleanable.dirty.ratio", "0.1"),
		streams.InternalTopicConfig("delete.retention.ms", "45000"),
	}
	if in.Static {
		options = append(options, streams.InstanceID(in.Name))
	}
	if in.AtLeastOnce {
		options = append(options, streams.AtLeastOnce())
	}
	if in.FirstProtocol {
		options = append(options, streams.ClientOptions(kgo.MaxVersions(kversion.V3_9_0())))
	}
	return streams.New(audit.App, built, append(options, more...)...)
}
