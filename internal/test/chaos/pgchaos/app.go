package pgchaos

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace/millrace/internal/base/wake"
	"github.com/millrace/millrace/internal/test/chaos/instance"
	"github.com/millrace/millrace/internal/test/chaos/proxy"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/postgres"
)

const (
	appID      = "ledger"
	topic      = "payments"
	partitions = 2
	// branches is the number of keys after the repartition.
	branches = 5
	// hiddenOneIn says how often an account's latest payment is deleted from its mirror.
	hiddenOneIn = 3
)

// Mode is what all the instances of a run have in common.
type Mode struct {
	// ForEach writes the journal and the increments from ForEachRecord, which is not exactly-once.
	ForEach bool
	// FirstProtocol holds the client to the transactions of Kafka 3.
	FirstProtocol bool
}

// Settings is what one process is given.
type Settings struct {
	Mode
	// RelayURL and SinkURL lead to the same database, through different proxies.
	RelayURL, SinkURL string
}

// payment is a row of the outbox. Seq counts an account's payments from one.
type payment struct {
	Seq    int64 `json:"seq"`
	Amount int64 `json:"amount"`
}

type total struct{ Payments, Amount int64 }

type payments = []streams.Record[string, payment]

// NewApp returns one instance of the application. Its pools last as long as the process.
func NewApp(s Settings, in instance.Settings, dial proxy.Dialer) (*streams.App, error) {
	relayPool, err := pgxpool.New(context.Background(), s.RelayURL)
	if err != nil {
		return nil, err
	}
	sinkPool, err := pgxpool.New(context.Background(), s.SinkURL)
	if err != nil {
		return nil, err
	}
	built, err := s.topology(relayPool, sinkPool)
	if err != nil {
		return nil, err
	}
	options := in.Options(dial, os.Stderr)
	if s.FirstProtocol {
		options = append(options, streams.ClientOptions(kgo.MaxVersions(kversion.V3_9_0())))
	}
	return streams.New(in.App, built, options...)
}

func (m Mode) topology(relayPool, pool *pgxpool.Pool) (*streams.Topology, error) {
	b := streams.NewBuilder()
	b.Use(serde.JSON[total]())
	all := b.Stream(postgres.Outbox(relayPool, "outbox", streams.NewTopic(topic, serde.String(), serde.JSON[payment]())))
	if m.ForEach {
		all.ForEachRecord(func(ctx context.Context, r streams.Record[string, payment]) error { return writeDirectly(ctx, pool, r) })
	} else {
		all.ToSink("journal", postgres.Append[string, payment](pool, "journal", postgres.KeyColumns("account")))
		all.ToSink("increments", postgres.Func(pool, increment))
	}
	all.GroupByKey().
		Reduce("latest", func(_, next payment) payment { return next }).
		Filter(func(_ string, p payment) bool { return p.Seq%hiddenOneIn != 0 }).
		ToSink("latest-rows", postgres.Mirror[string, payment](pool, "latest", postgres.KeyColumns("account")))
	all.MapValues(func(p payment) total { return total{Payments: 1, Amount: p.Amount} }).
		GroupBy(func(_ string, t total) int64 { return t.Amount % branches }).
		Reduce("branches", func(a, b total) total { return total{Payments: a.Payments + b.Payments, Amount: a.Amount + b.Amount} }).
		ToSink("branch-rows", postgres.Mirror[int64, total](pool, "branches", postgres.KeyColumns("branch")))
	return b.Build()
}

// increment is not idempotent. Each payment has a counter of its own too, so that a duplicate cannot hide a loss.
func increment(ctx context.Context, tx pgx.Tx, records payments) error {
	batch := &pgx.Batch{}
	for _, r := range records {
		batch.Queue(`insert into counters values ($1, $2, 1) on conflict (account, seq) do update set times = counters.times + 1`,
			r.Key, r.Value.Seq)
		batch.Queue(`insert into balances as b values ($1, 1, $2)
			on conflict (account) do update set payments = b.payments + 1, amount = b.amount + $2`, r.Key, r.Value.Amount)
	}
	return tx.SendBatch(ctx, batch).Close()
}

// writeDirectly is as careful as a function can be that keeps no position: one transaction, tried until it passes.
func writeDirectly(ctx context.Context, pool *pgxpool.Pool, r streams.Record[string, payment]) error {
	for {
		err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, `insert into journal (account, seq, amount) values ($1, $2, $3)`, r.Key, r.Value.Seq, r.Value.Amount)
			if err != nil {
				return err
			}
			return increment(ctx, tx, payments{r})
		})
		if err == nil || ctx.Err() != nil {
			return err
		}
		fmt.Fprintln(os.Stderr, "trying again:", err)
		wake.Sleep(ctx, 200*time.Millisecond)
	}
}
