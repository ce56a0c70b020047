package postgres_test

import (
	"fmt"
	"log"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/postgres"
)

func ExampleOutbox() {
	var pool *pgxpool.Pool // From pgxpool.New. It is not used until the application runs.

	// A service inserts into outbox (key, value) in its own transactions.
	signups := postgres.Outbox(pool, "outbox", streams.NewTopic("signups", serde.String(), serde.String()))

	b := streams.NewBuilder()
	b.Stream(signups).To(streams.NewTopic("welcome-mails", serde.String(), serde.String()))
	if _, err := b.Build(); err != nil {
		log.Fatal(err)
	}
	fmt.Println("the rows go through the topic", signups.Name())
	// Output: the rows go through the topic signups
}
