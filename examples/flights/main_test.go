package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/testutil"
)

func want[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestDaysCloseAfterTheGraceAndTheLastWhenIdle(t *testing.T) {
	topics := newTopics("test")
	topology, err := newTopology(topics)
	check(t, err)
	d := testutil.NewDriver(t, topology)
	printed := func() string {
		var out strings.Builder
		check(t, printRows(&out, d.Read(topics.daily)))
		return out.String()
	}
	midnight := time.Date(2024, time.March, 15, 0, 0, 0, 0, time.UTC)
	d.PipeAt(topics.airports, "QMA", "OR", epoch)
	d.PipeAt(topics.flights, "QMA", 10, midnight.Add(-time.Hour))
	d.PipeAt(topics.flights, "QMA", 1, midnight.Add(59*time.Minute))
	d.PipeAt(topics.flights, "QMA", -3, midnight.Add(-time.Minute))
	want(t, printed(), "")
	d.PipeAt(topics.flights, "QMA", 2, midnight.Add(time.Hour))
	want(t, printed(), "2024-03-14\tOR\t2\t7\n")
	d.PipeAt(topics.flights, "QMA", 99, midnight.Add(-time.Minute))
	d.PipeAt(topics.flights, "QMX", 99, midnight.Add(time.Hour))
	d.Advance(idleTimeout)
	want(t, printed(), "2024-03-15\tOR\t2\t3\n")
	want(t, []int64{dropped(d.Counts(), late), dropped(d.Counts(), unmatched)}, []int64{1, 1})
}

func TestSampleRunsOnTheEmbeddedBroker(t *testing.T) {
	var out, progress strings.Builder
	check(t, run(t.Context(), nil, &out, &progress))
	want(t, out.String(),
		"2024-03-14\tOR\t3\t55\n2024-03-14\tVT\t1\t-4\n2024-03-15\tNM\t1\t61\n2024-03-15\tOR\t1\t0\n2024-03-16\tVT\t2\t12\n")
	if !strings.Contains(progress.String(), "9 flights: 0 late, 1 unmatched") {
		t.Fatalf("the counts are missing from:\n%s", progress.String())
	}
}

func TestAirportsAreReadAsSpreadsheetsSaveThem(t *testing.T) {
	for _, file := range []string{
		"iata,name,state\nQMA,\"Weir,\nUpper\",OR\nQMC,,VT",
		"\ufeffAirports\r\n\r\nState; IATA ;name\r\nOR;qma;Caf\xe9\r\n;;\r\n VT ;QMC;b;\r\nVT;QMC;again\r\n",
		"iata\tname\tstate\rQMA\t\tOR\riata\tname\tstate\rQMC\t\tVT\r",
		"iata,state\nＱＭＡ,ＯＲ\nQMA,or\nqmc.,V.T.",
	} {
		got := ""
		check(t, readAirports(strings.NewReader(file), func(code, state string) error {
			got += fmt.Sprintf("%s=%s ", code, state)
			return nil
		}))
		want(t, got, "QMA=OR QMC=VT ")
	}
}

func TestABadAirportNamesTheLineAndTheCause(t *testing.T) {
	for file, cause := range map[string]string{
		"code,state\nQMA,OR":                   "no line names the columns",
		"iata,name,state\n\nQMA,Weir,Upper,OR": "line 3: it has 4 fields",
		"iata,state\nQMA,OR\nQMA,VT":           "line 3: airport QMA is in VT here and in OR",
		"iata,state\n":                         "there are no airports",
		"iata,state\nQMA,":                     "line 2: the state is missing",
	} {
		err := readAirports(strings.NewReader(file), func(string, string) error { return nil })
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want an error with %q", err, cause)
		}
	}
}
