// Package postgres connects an application to PostgreSQL, exactly once.
//
// [Mirror] keeps a database table equal to a streams table, [Append] adds a row for
// each record of a stream, and [Func] hands each batch to a function, with the
// transaction. Each commits its rows together with its position in Kafka, so that no
// crash, rebalance or lost reply can lose a row or write one twice.
//
// [Outbox] goes the other way: it makes a stream of the rows that a service inserts.
//
// The caller opens the pool of connections, and closes it after the application has
// stopped. Only programs that import this package link pgx.
package postgres
