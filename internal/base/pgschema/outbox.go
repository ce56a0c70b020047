package pgschema

// OutboxesName is the name of the table that [Outboxes] creates.
const OutboxesName = "millrace_outboxes"

// Outboxes creates the table that holds each outbox's lease, and the rows that are on their way to Kafka. It is a stored format.
const Outboxes = `create table if not exists ` + OutboxesName + ` (
    topic text primary key,
    outbox text not null unique,
    holder text not null default '',
    fence text not null default '',
    lease_until timestamptz not null default '-infinity',
    batch bigint not null default 0,
    token text not null default '',
    claimed_token text,
    claimed_ids bigint[]
);
`
