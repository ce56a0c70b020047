package postgres

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/base/pgschema"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

func TestBuildRefusesAnOutboxThatCannotWork(t *testing.T) {
	type topic = streams.Topic[string, string]
	plain := streams.NewTopic("events", serde.String(), serde.String())
	for want, topics := range map[string][]topic{
		"has no name":           {Outbox(nil, "", plain)},
		"an empty name":         {Outbox(nil, "outbox", plain, OutboxColumns("", "value"))},
		"not a pattern":         {Outbox(nil, "outbox", streams.NewTopicPattern("e.*", serde.String(), serde.String()))},
		"no partitioner":        {Outbox(nil, "outbox", plain).WithPartitioner(func(string, int) int { return 0 })},
		"a topic of its own":    {Outbox(nil, "second", Outbox(nil, "first", plain))},
		"given an outbox twice": {Outbox(nil, "first", plain), Outbox(nil, "second", plain)},
		"position topic":        {Outbox(nil, "outbox", streams.NewTopic(strings.Repeat("e", 240), serde.String(), serde.String()))},
	} {
		b := streams.NewBuilder()
		b.StreamAll(topics).To(streams.NewTopic("out", serde.String(), serde.String()))
		if _, err := b.Build(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q in: %v", want, err)
		}
	}
}

func TestTheTableOfOutboxesKeepsItsColumns(t *testing.T) {
	const golden = "create table if not exists millrace_outboxes ( topic text primary key, outbox text not null unique, " +
		"holder text not null default '', fence text not null default '', lease_until timestamptz not null default '-infinity', " +
		"batch bigint not null default 0, token text not null default '', claimed_token text, claimed_ids bigint[] );"
	if got := strings.Join(strings.Fields(pgschema.Outboxes), " "); got != golden {
		t.Errorf("a stored format has changed: %s", got)
	}
}
