// Postgres keeps each airport's number of departures and total delay in a PostgreSQL table, exactly once.
//
//	postgres -database URL [-flights FILE.jsonl] [-brokers HOST:PORT] [-dates dmy|mdy]
//
// It sends the flights to a topic, totals them by origin, mirrors the totals into
// origin_totals, which it creates if need be, and prints that table. Afterwards the
// table holds the totals of this file alone, whatever an earlier run left there. With
// no -brokers it starts an embedded broker, and with no file it uses a made-up sample.
//
// Each line of the flights is a JSON object with a time, an origin and a delay in whole minutes.
package main

import (
	"context"
	"embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/millrace/millrace/examples/flights/flightfile"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

const partitions = 4

//go:embed sample
var sample embed.FS

// input says where the file is, and how to read it.
type input struct {
	name  string
	dates flightfile.DateOrder
	open  func(name string) (fs.File, error)
}

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	in := input{open: func(name string) (fs.File, error) { return os.Open(name) }}
	flags := flag.NewFlagSet("postgres", flag.ExitOnError)
	address := flags.String("database", "", "PostgreSQL's `URL`, as in postgres://USER@HOST/NAME; the password may be in PGPASSWORD")
	flags.StringVar(&in.name, "flights", "", "the flights, a `file` of JSON lines; without it, a sample")
	flags.Func("dates", "the `order` of dates such as 01/02/2001: dmy or mdy", in.dates.Set)
	brokers := flags.String("brokers", "", "Kafka's `HOST:PORT`; without it, an embedded broker")
	switch err := flags.Parse(args); {
	case err != nil:
		return err
	case flags.NArg() > 0: // It is not printed, as it may be the URL.
		return errors.New("unexpected argument: name the database with -database, and the file with -flights")
	case in.name == "":
		in.name = "sample/flights.jsonl"
		in.open = sample.Open
	}
	db, err := openDatabase(ctx, *address)
	if err != nil {
		return err
	}
	defer db.close()
	box, err := startSandbox(ctx, *brokers, progress)
	if err != nil {
		return err
	}
	defer closeSandbox(box, progress)

	flights := streams.NewTopic(box.Name("flights"), serde.String(), serde.Int64())
	topology, err := newTopology(flights, db.pool)
	if err != nil {
		return err
	}
	if err := box.CreateTopics(ctx, partitions, flights.Name()); err != nil {
		return err
	}
	origins, err := send(ctx, box, flights, in)
	if err != nil {
		return fmt.Errorf("%s: %w", in.name, err)
	}
	if err := db.begin(ctx); err != nil {
		return err
	}
	if err := runToEnd(ctx, box, topology, progress); err != nil {
		return err
	}
	if err := db.finish(ctx, box.ID(), origins); err != nil {
		return err
	}
	return db.print(ctx, out)
}

// send returns the origins that the file has.
func send(ctx context.Context, box *testutil.Sandbox, flights streams.Topic[string, int64], in input) ([]string, error) {
	file, err := in.open(in.name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	origins := map[string]bool{}
	err = flightfile.Read(file, in.dates, flightfile.Delay, func(f flightfile.Flight) error {
		origins[f.Origin] = true
		return box.Send(ctx, flights, streams.Record[string, int64]{Key: f.Origin, Value: f.Delay})
	})
	return slices.Collect(maps.Keys(origins)), err
}
