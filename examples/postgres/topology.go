package main

import (
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/postgres"
)

const createTable = "create table origin_totals (origin text primary key, flights bigint, delay bigint)"

// totals is a row of origin_totals, less its key. Each field goes to the column of its name.
type totals struct {
	Flights int64
	Delay   int64
}

// newTopology reads a topic that is keyed by origin, and whose values are delays in minutes.
func newTopology(flights streams.Topic[string, int64], pool *pgxpool.Pool) (*streams.Topology, error) {
	b := streams.NewBuilder()
	b.Use(serde.JSON[totals]())
	b.Stream(flights).
		GroupByKey().
		Aggregate("totals", func() totals { return totals{} }, func(_ string, delay int64, sum totals) totals {
			return totals{Flights: sum.Flights + 1, Delay: sum.Delay + delay}
		}).
		ToSink("origin-totals", postgres.Mirror[string, totals](pool, "origin_totals", postgres.KeyColumns("origin")))
	return b.Build()
}
