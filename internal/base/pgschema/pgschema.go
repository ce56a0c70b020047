// Package pgschema holds the SQL that creates Millrace's own tables in PostgreSQL.
// It imports no driver, so that the command line can print the SQL without linking one.
//
// Packages streams/postgres and streams/cli call it.
package pgschema

// SinkPositionsName is the name of the table that [SinkPositions] creates.
const SinkPositionsName = "millrace_sink_positions"

// SinkPositions creates the table that says how far each sink has written each partition. It is a stored format.
const SinkPositions = `create table if not exists ` + SinkPositionsName + ` (
    application text not null,
    sink text not null,
    topic_id text not null,
    partition integer not null,
    fence bigint not null,
    next_offset bigint not null default 0,
    checkpoint bytea not null default '',
    updated_at timestamptz not null default now(),
    primary key (application, sink, topic_id, partition)
);
`
