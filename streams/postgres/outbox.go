package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/outbox"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/streams"
)

// Outbox returns a copy of a topic that is fed by a table. An application that reads the copy, as a stream or as a
// table, also moves each committed row into the topic exactly once, and then deletes the row. The topic must exist.
//
//	create table outbox (
//	    id bigint generated always as identity primary key,
//	    key text,
//	    value jsonb,
//	    headers jsonb,                       -- optional: an object of strings
//	    created_at timestamptz default now() -- optional: the record's timestamp
//	);
//
// The key and the value may each be text, varchar, uuid, json, jsonb or bytea. Their bytes
// become the record's, for the topic's serdes to read, and a null stays null.
//
// Rows of one key keep their order within a transaction, and between two transactions if the first had
// committed before the second inserted. A row that commits late is sent late, and never missed.
//
// The table's name is written as in SQL. The test driver uses no database: pass a nil pool, and write to the
// topic. docs/guide/outbox.md has the rest.
func Outbox[K, V any](pool *pgxpool.Pool, table string, topic streams.Topic[K, V], options ...OutboxOption) streams.Topic[K, V] {
	spec := withOutbox(operator.SpecOf(operator.Topic[K, V](topic)), pool, table, options)
	return streams.Topic[K, V](operator.TopicOf[K, V](spec))
}

// OutboxOption is a setting of an [Outbox].
type OutboxOption struct{ apply func(*outboxConfig) }

// OutboxColumns names the columns that hold a record's key and its value, as the catalog spells them.
// The defaults are "key" and "value".
func OutboxColumns(key, value string) OutboxOption {
	return OutboxOption{func(c *outboxConfig) { c.key, c.value = key, value }}
}

type outboxConfig struct {
	pool         *pgxpool.Pool
	table, topic string
	key, value   string
}

func withOutbox(topic *operator.TopicSpec, pool *pgxpool.Pool, table string, options []OutboxOption) *operator.TopicSpec {
	config := outboxConfig{pool: pool, table: table, topic: topic.Name, key: "key", value: "value"}
	for _, option := range options {
		if option.apply != nil {
			option.apply(&config)
		}
	}
	source := &outbox.Source{Table: table, Topic: topic.Name, Open: config.open}
	switch {
	case table == "":
		source.Mistake = errors.New("the outbox has no name: give that of its table")
	case config.key == "" || config.value == "":
		source.Mistake = errors.New("OutboxColumns was given an empty name: name the key's column and the value's")
	case topic.Outbox != nil:
		source.Mistake = fmt.Errorf("topic %q is fed by outbox %s already: give each outbox a topic of its own",
			topic.Name, topic.Outbox.Table)
	}
	fed := *topic
	fed.Outbox = source
	return &fed
}

func (c outboxConfig) open(ctx context.Context) (outbox.Table, error) {
	if c.pool == nil {
		return nil, fatal.Mark(errors.New("it was given no pool, which only the test driver can do without"))
	}
	table, err := openOutbox(ctx, c)
	if err != nil {
		return nil, forRelay("check the table", err)
	}
	return table, nil
}

// forRelay says what has failed, and marks an error that no retry can cure.
func forRelay(what string, err error) error {
	if err == nil {
		return nil
	}
	described := fmt.Errorf("%s: %w", what, withoutConfig(err))
	if transient(err) {
		return described
	}
	return fatal.Mark(described)
}
