package main

import (
	"io"
	"maps"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/testutil"
)

// The driver runs no relay, so the test writes to the topic what the bank would insert.
func TestEntriesAddUp(t *testing.T) {
	topics := newTopics("test")
	topology, err := newTopology(nil, topics)
	if err != nil {
		t.Fatal(err)
	}
	d := testutil.NewDriver(t, topology)
	d.Pipe(topics.entries, "rent", entry{Cents: 100})
	d.Pipe(topics.entries, "fees", entry{Cents: 30})
	d.Pipe(topics.entries, "rent", entry{Cents: -30})
	want := map[string]int64{"rent": 70, "fees": 30}
	if got := d.Contents[string, int64]("balances"); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTheStreamHasTheDatabasesBalances(t *testing.T) {
	database := os.Getenv("MILLRACE_TEST_POSTGRES")
	if database == "" {
		t.Skip("needs PostgreSQL: run `make test-postgres`")
	}
	var out strings.Builder
	args := []string{"-database", database, "-brokers", os.Getenv("MILLRACE_TEST_BROKERS"), "-transfers", "200"}
	if err := run(t.Context(), args, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	total := 0
	for _, line := range strings.Split(strings.TrimSpace(out.String()), "\n")[1:] {
		cents, _ := strconv.Atoi(strings.Fields(line)[2])
		total += cents
	}
	if total != len(accountNames())*openingCents {
		t.Errorf("money has come or gone:\n%s", &out)
	}
}
