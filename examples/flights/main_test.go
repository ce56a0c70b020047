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

func TestTimesAreReadAsPeopleSpellThem(t *testing.T) {
	for _, text := range []string{
		"2001-02-13T18:05:00Z", "2001-02-13 18:05", "2001/02/13 18:05:00.000", "2001-02-13t13:05:00-05:00", "2001-02-13 23:35:00 +0530",
		"13.02.2001 18:05", "2/13/2001 6:05 PM", "13/02/2001 18:05", "Tue, 13 Feb 2001 18:05:00 GMT",
		"February 13, 2001 6:05pm", "982087500", "982087500000",
	} {
		at, err := parseTime(text, "")
		check(t, err)
		want(t, text+" "+at.UTC().Format(time.RFC3339), text+" 2001-02-13T18:05:00Z")
	}
	at, err := parseTime("01/02/2001", "dmy")
	check(t, err)
	want(t, at.Format(time.DateOnly), "2001-02-01")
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

func TestAnOriginIsSpeltAsItsAirportIs(t *testing.T) {
	for origin, code := range map[string]string{"qma": "QMA", "QMA.": "QMA", "ＱＭＡ": "QMA", "qme\u0301": "QM\u00c9"} {
		f, err := parseFlight(`{"time":"2001-02-03","delay":1,"origin":"`+origin+`"}`, "")
		check(t, err)
		want(t, f.origin, code)
	}
}

func TestBadInputNamesTheLineAndTheCause(t *testing.T) {
	mentions := func(err error, text string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want an error with %q", err, text)
		}
	}
	for file, cause := range map[string]string{
		"code,state\nQMA,OR":                   "no line names the columns",
		"iata,name,state\n\nQMA,Weir,Upper,OR": "line 3: it has 4 fields",
		"iata,state\nQMA,OR\nQMA,VT":           "line 3: airport QMA is in VT here and in OR",
		"iata,state\n":                         "there are no airports",
		"iata,state\nQMA,":                     "line 2: the state is missing",
	} {
		mentions(readAirports(strings.NewReader(file), func(string, string) error { return nil }), cause)
	}
	mentions(readFlights(strings.NewReader("\n"), "", func(flight) error { return nil }), "there are no flights")
	for line, cause := range map[string]string{
		`{"time":"01/02/2001 10:00","origin":"QMA","delay":1}`:     "pass -dates dmy or -dates mdy",
		`{"time":"2001-02-30","origin":"QMA","delay":1}`:           "is not understood",
		`{"time":"2001-02-03 10:00 EST","origin":"QMA","delay":1}`: "is not understood",
		`{"time":"2201-02-03","origin":"QMA","delay":1}`:           "check the year",
		`{"time":"2001-02-03","origin":"QMA","delay":null}`:        "the delay is missing",
		`{"time":"2001-02-03","origin":"QMA","delay":1.5}`:         "use whole minutes",
		`{"time":"2001-02-03","delay":1}`:                          "the origin is missing",
		`{"time":"2001-02-03",`:                                    "not one JSON object",
	} {
		err := readFlights(strings.NewReader("\r\n"+line), "", func(flight) error { return nil })
		mentions(err, "line 2: ")
		mentions(err, cause)
	}
}
