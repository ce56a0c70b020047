package oracle_test

import (
	"flag"
	"strconv"
	"testing"
	"time"

	"github.com/millrace/millrace/examples/nexmark/events"
	"github.com/millrace/millrace/examples/nexmark/queries"
	"github.com/millrace/millrace/internal/test/nexmark/oracle"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

var seed = flag.Uint64("seed", 1, "the seed of the events, and of the order of tasks")

const partitions = 3

type record = streams.Record[string, events.Event]

// input is generated once for all of a test's queries.
type input struct {
	events     []events.Event
	partitions []int32
}

func generate(spec events.Input) (in input) {
	for partition, e := range spec.All() {
		in.events = append(in.events, e)
		in.partitions = append(in.partitions, partition)
	}
	return in
}

func (in input) all(yield func(int32, events.Event) bool) {
	for i, e := range in.events {
		if !yield(in.partitions[i], e) {
			return
		}
	}
}

// check runs a query as a backlog, with a restart in the middle, and compares its output with the oracle's.
func check(t *testing.T, name string, in input) {
	t.Helper()
	topics := queries.Topics{Events: "events", Side: "side", Results: "results"}
	topology, err := queries.Build(name, topics)
	if err != nil {
		t.Fatal(err)
	}
	d := testutil.NewDriver(t, topology, testutil.Partitions(partitions), testutil.CommitEvery(200), testutil.ShuffleTasks(*seed))
	if name == "q13" {
		side := streams.NewTopic(topics.Side, serde.String(), serde.JSON[events.SideRow]())
		for row := range events.SideRows() {
			d.Queue(side, streams.Record[string, events.SideRow]{Key: strconv.FormatInt(row.Key, 10), Value: row})
		}
		d.Commit()
	}
	var partition int32
	topic := streams.NewTopic(topics.Events, serde.String(), serde.JSON[events.Event]()).
		WithRecordPartitioner(func(record, int) int { return int(partition) })
	for i, e := range in.events {
		partition = in.partitions[i]
		d.Queue(topic, record{NullKey: true, Value: e, Time: e.Time()})
		if i == len(in.events)/2 {
			d.Commit()
			d.Restart()
		}
	}
	d.Commit()
	d.Advance(10 * time.Second) // For q12.
	d.Commit()

	want, err := oracle.LoadEvents(in.all).Expect(name)
	if err != nil || want.Rows() == 0 {
		t.Fatalf("the oracle has no rows: %v", err)
	}
	verifier := want.NewVerifier()
	for _, r := range d.Read(streams.NewTopic(topics.Results, serde.Bytes(), serde.Bytes())) {
		verifier.Add(r.Key, r.Value)
	}
	if err := verifier.Err(); err != nil {
		t.Errorf("seed %d: %v", *seed, err)
	}
}

// The input spans 40 s, and a midnight.
func TestQueriesAgreeWithTheOracle(t *testing.T) {
	start := time.Date(2025, time.January, 15, 23, 59, 45, 0, time.UTC)
	in := generate(events.Input{Seed: *seed, Events: 4000, Partitions: partitions, Rate: 100, Start: start})
	for _, name := range queries.Names() {
		t.Run(name, func(t *testing.T) { check(t, name, in) })
	}
}

// Generated prices are seldom equal, so here there are four. Times are cut to half seconds, which puts
// many on the bounds of windows and auctions, and ids are spread over several of q15's blocks.
func TestTiesAndBounds(t *testing.T) {
	in := generate(events.Input{Seed: *seed, Events: 2500, Partitions: partitions, Rate: 100})
	for _, e := range in.events {
		switch {
		case e.Person != nil:
			e.Person.DateTime -= e.Person.DateTime % 500
		case e.Auction != nil:
			e.Auction.DateTime -= e.Auction.DateTime % 500
			e.Auction.Expires -= e.Auction.Expires % 500
		default:
			e.Bid.DateTime -= e.Bid.DateTime % 500
			e.Bid.Price = []int64{9_999, 10_000, 999_999, 1_000_000}[e.Bid.Price%4]
			e.Bid.Bidder *= 8192
		}
	}
	for _, name := range []string{"q5", "q6", "q7", "q8", "q9", "q11", "q15", "q18", "q19"} {
		t.Run(name, func(t *testing.T) { check(t, name, in) })
	}
}
