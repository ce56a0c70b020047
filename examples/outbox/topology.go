package main

import (
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/postgres"
)

// entry is a change of one account's balance.
type entry struct {
	Cents int64 `json:"cents"`
}

type topics struct {
	entries  streams.Topic[string, entry]
	balances streams.Topic[string, int64]
}

func newTopics(prefix string) topics {
	return topics{
		entries:  streams.NewTopic(prefix+"-entries", serde.String(), serde.JSON[entry]()),
		balances: streams.NewTopic(prefix+"-balances", serde.String(), serde.Int64()),
	}
}

// newTopology adds up the entries that the bank puts in its outbox.
func newTopology(pool *pgxpool.Pool, t topics) (*streams.Topology, error) {
	b := streams.NewBuilder()
	b.Stream(postgres.Outbox(pool, "outbox", t.entries)).
		MapValues(func(e entry) int64 { return e.Cents }).
		GroupByKey().
		Reduce("balances", func(balance, cents int64) int64 { return balance + cents }).
		ToStream().
		To(t.balances)
	return b.Build()
}
