// Flights totals the delays of each state's departures, day by day.
//
//	flights [-flights FILE.jsonl -airports FILE.csv] [-brokers HOST:PORT] [-dates dmy|mdy]
//
// It joins each flight to its airport, regroups by state, and keeps only the final
// result of each UTC day, with an hour of grace. It prints the day, the state, the
// number of flights and their total delay. With no -brokers it starts an embedded
// broker, and with no files it uses a made-up sample.
//
// Each line of the flights is a JSON object with a time, an origin and a delay in
// whole minutes. The airports need the columns iata and state. Codes and states are
// read in capitals, with no dots.
package main

import (
	"bufio"
	"cmp"
	"context"
	"embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/millrace/millrace/examples/flights/flightfile"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

const partitions = 4

var epoch = time.Unix(0, 0)

//go:embed sample
var sample embed.FS

// input says where the files are, and how to read them.
type input struct {
	flights, airports string
	dates             flightfile.DateOrder
	open              func(name string) (fs.File, error)
}

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	in := input{open: func(name string) (fs.File, error) { return os.Open(name) }}
	flags := flag.NewFlagSet("flights", flag.ExitOnError)
	flags.StringVar(&in.flights, "flights", "", "the flights, a `file` of JSON lines in order of time")
	flags.StringVar(&in.airports, "airports", "", "the airports, a CSV `file`")
	flags.Func("dates", "the `order` of dates such as 01/02/2001: dmy or mdy", in.dates.Set)
	brokers := flags.String("brokers", "", "Kafka's `HOST:PORT`; without it, an embedded broker")
	switch err := flags.Parse(args); {
	case err != nil:
		return err
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q: name the files with -flights and -airports", flags.Arg(0))
	case in.flights == "" && in.airports == "":
		in.flights = "sample/flights.jsonl"
		in.airports = "sample/airports.csv"
		in.open = sample.Open
	case in.flights == "" || in.airports == "":
		return errors.New("give both -flights and -airports, or neither for the sample")
	}
	box, err := startSandbox(ctx, *brokers, progress)
	if err != nil {
		return err
	}
	defer closeSandbox(box, progress)
	t := newTopics(box.ID())
	topology, err := newTopology(t)
	if err != nil {
		return err
	}
	if err := box.CreateTopics(ctx, partitions, t.airports.Name(), t.flights.Name(), t.daily.Name()); err != nil {
		return err
	}
	flights, err := send(ctx, box, t, in)
	if err != nil {
		return err
	}
	counts, err := runToEnd(ctx, box, topology, progress)
	if err != nil {
		return err
	}
	fmt.Fprintf(progress, "%d flights: %d late, %d unmatched\n", flights, dropped(counts, late), dropped(counts, unmatched))
	var rows []dailyRow
	if err := box.Read(ctx, t.daily, func(r dailyRow) { rows = append(rows, r) }); err != nil {
		return err
	}
	return printRows(out, rows)
}

// The reasons for which the topology drops a flight.
const (
	late      = "late"
	unmatched = "no matching row"
)

func dropped(counts streams.Counts, reason string) (total int64) {
	for _, drop := range counts.Dropped {
		if drop.Reason == reason {
			total += drop.Count
		}
	}
	return total
}

// send dates the airports before any flight, so that each task takes them first.
func send(ctx context.Context, box *testutil.Sandbox, t topics, in input) (flights int64, err error) {
	err = in.read(in.airports, func(text io.Reader) error {
		return readAirports(text, func(code, state string) error {
			return box.Send(ctx, t.airports, streams.Record[string, string]{Key: code, Value: state, Time: epoch})
		})
	})
	if err != nil {
		return 0, err
	}
	err = in.read(in.flights, func(text io.Reader) error {
		return flightfile.Read(text, in.dates, flightfile.Delay, func(f flightfile.Flight) error {
			flights++
			return box.Send(ctx, t.flights, streams.Record[string, int64]{Key: f.Origin, Value: f.Delay, Time: f.Time})
		})
	})
	return flights, err
}

func (in input) read(name string, parse func(io.Reader) error) error {
	file, err := in.open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := parse(file); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

type dailyRow = streams.Record[streams.Windowed[string], totals]

func printRows(out io.Writer, rows []dailyRow) error {
	slices.SortFunc(rows, func(a, b dailyRow) int {
		return cmp.Or(a.Key.Start.Compare(b.Key.Start), cmp.Compare(a.Key.Key, b.Key.Key))
	})
	buffered := bufio.NewWriter(out)
	for _, r := range rows {
		fmt.Fprintf(buffered, "%s\t%s\t%d\t%d\n", r.Key.Start.Format(time.DateOnly), r.Key.Key, r.Value.Flights, r.Value.Delay)
	}
	return buffered.Flush()
}
