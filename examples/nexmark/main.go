// Nexmark runs one query of the Nexmark benchmark on generated events, and prints its first results.
//
//	nexmark [-query q5] [-events 50000] [-seed 1] [-n 10] [-describe] [-brokers HOST:PORT]
//
// Package queries has the 23 queries, each with a comment on what it computes and how. Package events
// has their input. With no -brokers the program starts an embedded broker. With -describe it prints
// the query's topology, and runs nothing. `make nexmark` measures the same queries beside Flink.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"

	"github.com/millrace/millrace/examples/nexmark/events"
	"github.com/millrace/millrace/examples/nexmark/queries"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// partitions is one, as the closing events must reach every partition, and Send cannot choose that of a record with no key.
const partitions = 1

type settings struct {
	query    string
	input    events.Input
	n        int
	describe bool
	brokers  string
}

func parse(args []string) (s settings, err error) {
	s.input.Partitions = partitions
	flags := flag.NewFlagSet("nexmark", flag.ExitOnError)
	flags.StringVar(&s.query, "query", "q5", "the query's `name`, from q0 to q22")
	flags.IntVar(&s.input.Events, "events", 50_000, "how many events to generate; 10,000 are a second of event time")
	flags.Uint64Var(&s.input.Seed, "seed", 1, "the seed of the events")
	flags.IntVar(&s.n, "n", 10, "how many results to print")
	flags.BoolVar(&s.describe, "describe", false, "print the topology, and run nothing")
	flags.StringVar(&s.brokers, "brokers", "", "Kafka's `HOST:PORT`; without it, an embedded broker")
	switch err := flags.Parse(args); {
	case err != nil:
		return s, err
	case flags.NArg() > 0:
		return s, fmt.Errorf("unexpected argument %q: name the query with -query", flags.Arg(0))
	case s.input.Events < 1:
		return s, fmt.Errorf("-events is %d: use at least 1", s.input.Events)
	}
	return s, nil
}

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	s, err := parse(args)
	if err != nil {
		return err
	}
	// This also finds a wrong name before anything is started.
	topology, err := queries.Build(s.query, queries.Topics{Events: "events", Side: "side", Results: "results"})
	if err != nil {
		return err
	}
	if s.describe {
		_, err := io.WriteString(out, topology.Describe())
		return err
	}
	box, err := startSandbox(ctx, s.brokers, progress)
	if err != nil {
		return err
	}
	defer closeSandbox(box, progress)
	topics := queries.Topics{Events: box.Name("events"), Side: box.Name("side"), Results: box.Name("results")}
	if err := load(ctx, box, topics, s.input); err != nil {
		return err
	}
	topology, err = queries.Build(s.query, topics)
	if err != nil {
		return err
	}
	// The closing events end the windows of all other queries. Those of q12 go by the wall clock.
	var options []streams.Option
	if s.query == "q12" {
		options = append(options, streams.CloseWindowsAtStop())
	}
	if _, err := runToEnd(ctx, box, topology, progress, options...); err != nil {
		return err
	}
	results := 0
	err = box.Read(ctx, streams.NewTopic(topics.Results, serde.Bytes(), serde.String()), func(r streams.Record[[]byte, string]) {
		results++
		if results <= s.n {
			fmt.Fprintln(out, r.Value)
		}
	})
	fmt.Fprintf(progress, "%s wrote %d records for %d events\n", s.query, results, s.input.Len())
	return err
}

func load(ctx context.Context, box *testutil.Sandbox, topics queries.Topics, input events.Input) error {
	if err := box.CreateTopics(ctx, partitions, topics.Events, topics.Side, topics.Results); err != nil {
		return err
	}
	side := streams.NewTopic(topics.Side, serde.JSON[int64](), serde.JSON[events.SideRow]())
	for row := range events.SideRows() {
		if err := box.Send(ctx, side, streams.Record[int64, events.SideRow]{Key: row.Key, Value: row}); err != nil {
			return err
		}
	}
	topic := streams.NewTopic(topics.Events, serde.String(), serde.JSON[events.Event]())
	for _, e := range input.All() {
		if err := box.Send(ctx, topic, streams.Record[string, events.Event]{NullKey: true, Value: e, Time: e.Time()}); err != nil {
			return err
		}
	}
	return nil
}
