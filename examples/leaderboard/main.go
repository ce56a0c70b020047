// Leaderboard ranks the airports with most departures on each calendar day.
//
//	leaderboard [-flights FILE.jsonl] [-zone NAME] [-n 3] [-brokers HOST:PORT] [-dates dmy|mdy]
//
// For each day in the zone it prints the n origins with most flights, ties by origin: the
// day, the rank, the origin, its flights and its distinct destinations. With no -brokers it
// starts an embedded broker, and with no file it uses a made-up sample.
//
// Each line of the flights is a JSON object with a time, an origin and a destination, in any
// order of time. A time with no offset is in UTC. Codes are read in capitals, with no dots.
package main

import (
	"context"
	"embed"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"
	_ "time/tzdata" // The host may have no zone database.

	"github.com/millrace/millrace/examples/flights/flightfile"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

const (
	partitions = 4
	// maxN is that of TopN.
	maxN = 10_000
)

//go:embed sample
var sample embed.FS

type settings struct {
	flights string
	open    func(name string) (fs.File, error)
	dates   flightfile.DateOrder
	zone    *time.Location
	n       int
	brokers string
}

func parse(args []string) (s settings, err error) {
	flags := flag.NewFlagSet("leaderboard", flag.ExitOnError)
	flags.StringVar(&s.flights, "flights", "", "the flights, a `file` of JSON lines; without it, a sample")
	zone := flags.String("zone", "UTC", "the IANA `name` of the zone whose days are counted")
	flags.IntVar(&s.n, "n", 3, "how many origins to print for each day")
	flags.StringVar(&s.brokers, "brokers", "", "Kafka's `HOST:PORT`; without it, an embedded broker")
	flags.Func("dates", "the `order` of dates such as 01/02/2001: dmy or mdy", s.dates.Set)
	switch err := flags.Parse(args); {
	case err != nil:
		return s, err
	case flags.NArg() > 0:
		return s, fmt.Errorf("unexpected argument %q: name the file with -flights", flags.Arg(0))
	case s.n < 1 || s.n > maxN:
		return s, fmt.Errorf("-n is %d: use 1 to %d", s.n, maxN)
	}
	s.zone, err = time.LoadLocation(*zone)
	// LoadLocation also takes these two, which are not names of zones.
	if err != nil || *zone == "" || *zone == "Local" {
		return s, fmt.Errorf("-zone is %q, which is no time zone: use an IANA name, such as UTC or Europe/London", *zone)
	}
	s.open = func(name string) (fs.File, error) { return os.Open(name) }
	if s.flights == "" {
		s.flights = "sample/flights.jsonl"
		s.open = sample.Open
	}
	return s, nil
}

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	s, err := parse(args)
	if err != nil {
		return err
	}
	file, err := s.open(s.flights)
	if err != nil {
		return err
	}
	defer file.Close()
	box, err := startSandbox(ctx, s.brokers, progress)
	if err != nil {
		return err
	}
	defer closeSandbox(box, progress)
	days := streams.CalendarWindows(streams.Days, s.zone)
	t := newTopics(box.ID(), days)
	if err := box.CreateTopics(ctx, partitions, t.flights.Name(), t.leaders.Name(), t.destinations.Name()); err != nil {
		return err
	}
	flights, disorder, err := send(ctx, box, t, file, s.dates)
	if err != nil {
		return fmt.Errorf("%s: %w", s.flights, err)
	}
	// The whole file has been seen, so the grace period can be just long enough that no flight is late.
	topology, err := newTopology(t, days.WithGrace(disorder+time.Millisecond), s.n)
	if err != nil {
		return err
	}
	if _, err := runToEnd(ctx, box, topology, progress); err != nil {
		return err
	}
	results, err := readBoard(ctx, box, t)
	if err != nil {
		return err
	}
	fmt.Fprintf(progress, "%d flights on %d days\n", flights, len(results.leaders))
	return results.print(out, s.zone)
}

// send loads a file. Disorder is the most by which a flight is older than one before it.
func send(
	ctx context.Context, box *testutil.Sandbox, t topics, file io.Reader, dates flightfile.DateOrder,
) (flights int, disorder time.Duration, err error) {
	var newest int64
	err = flightfile.Read(file, dates, flightfile.Destination, func(f flightfile.Flight) error {
		flights++
		newest = max(newest, f.Time.UnixMilli())
		disorder = max(disorder, time.Duration(newest-f.Time.UnixMilli())*time.Millisecond)
		return box.Send(ctx, t.flights, streams.Record[string, string]{Key: f.Origin, Value: f.Destination, Time: f.Time})
	})
	return flights, disorder, err
}
