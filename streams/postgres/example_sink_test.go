package postgres_test

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/postgres"
)

func ExampleMirror() {
	// The pool connects only once the application runs.
	pool, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	defer pool.Close()

	// create table page_views (page text primary key, views bigint)
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("views", serde.String(), serde.String())).
		GroupByKey().
		Count("counts").
		ToSink("page-views", postgres.Mirror[string, int64](pool, "page_views", postgres.KeyColumns("page"), postgres.ValueColumn("views")))
	_, err = b.Build()
	fmt.Println(err)
	// Output: <nil>
}

func ExampleAppend() {
	pool, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	defer pool.Close()

	// create table payments (account text, cents bigint, paid_at timestamptz, memo text)
	type Payment struct {
		Cents  int64
		PaidAt time.Time
		Note   *string `db:"memo"`
	}
	b := streams.NewBuilder(streams.OnProduceError(streams.DeadLetter("payments-refused")))
	b.Stream(streams.NewTopic("payments", serde.String(), serde.JSON[Payment]())).
		ToSink("payments", postgres.Append[string, Payment](pool, "payments", postgres.KeyColumns("account")))
	_, err = b.Build()
	fmt.Println(err)
	// Output: <nil>
}

func ExampleFunc() {
	pool, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	defer pool.Close()

	// An increment is not idempotent, yet each takes effect once.
	credit := func(ctx context.Context, tx pgx.Tx, deposits []streams.Record[string, int64]) error {
		var batch pgx.Batch
		for _, d := range deposits {
			batch.Queue("update accounts set balance = balance + $2 where id = $1", d.Key, d.Value)
		}
		return tx.SendBatch(ctx, &batch).Close()
	}
	b := streams.NewBuilder()
	b.Stream(streams.NewTopic("deposits", serde.String(), serde.Int64())).ToSink("balances", postgres.Func(pool, credit))
	_, err = b.Build()
	fmt.Println(err)
	// Output: <nil>
}
