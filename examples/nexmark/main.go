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
	"reflect"
	"time"

	"github.com/millrace/millrace/examples/internal/demo"
	"github.com/millrace/millrace/examples/nexmark/events"
	"github.com/millrace/millrace/examples/nexmark/queries"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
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

func main() { demo.Main(run) }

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
	d, err := demo.Start(ctx, "nexmark", s.brokers, progress)
	if err != nil {
		return err
	}
	defer d.Close()
	topics := queries.Topics{Events: d.Name("events"), Side: d.Name("side"), Results: d.Name("results")}
	if err := load(ctx, d, topics, s.input); err != nil {
		return err
	}
	topology, err = queries.Build(s.query, topics)
	if err != nil {
		return err
	}
	if _, err := d.Run(ctx, topology, settled(s.query)); err != nil {
		return err
	}
	results := 0
	err = d.Read(ctx, streams.NewTopic(topics.Results, serde.Bytes(), serde.String()), func(r streams.Record[[]byte, string]) {
		results++
		if results <= s.n {
			fmt.Fprintln(out, r.Value)
		}
	})
	fmt.Fprintf(progress, "%s wrote %d records for %d events\n", s.query, results, s.input.Len())
	return err
}

func load(ctx context.Context, d *demo.Demo, topics queries.Topics, input events.Input) error {
	if err := d.Create(ctx, partitions, topics.Events, topics.Side, topics.Results); err != nil {
		return err
	}
	side := streams.NewTopic(topics.Side, serde.JSON[int64](), serde.JSON[events.SideRow]())
	for row := range events.SideRows() {
		if err := d.Send(ctx, side, streams.Record[int64, events.SideRow]{Key: row.Key, Value: row}); err != nil {
			return err
		}
	}
	topic := streams.NewTopic(topics.Events, serde.String(), serde.JSON[events.Event]())
	for _, e := range input.All() {
		if err := d.Send(ctx, topic, streams.Record[string, events.Event]{NullKey: true, Value: e, Time: e.Time()}); err != nil {
			return err
		}
	}
	return nil
}

// settled returns the test of whether a query that has read all its input has also written all its results.
// The windows of the closing events stay open, so it cannot wait until nothing is held.
// It waits until the counts have stood still for longer than a watermark takes to arrive.
func settled(query string) func(streams.Counts) bool {
	const quiet = 2 * time.Second
	var last streams.Counts
	changedAt := time.Now()
	return func(counts streams.Counts) bool {
		if !reflect.DeepEqual(counts, last) {
			last, changedAt = counts, time.Now()
		}
		// The windows of q12 close on the wall clock.
		return !demo.Holding(counts) || query != "q12" && time.Since(changedAt) > quiet
	}
}
