package flightfile

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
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

func TestAnOriginIsSpeltAsItsAirportIs(t *testing.T) {
	for origin, code := range map[string]string{"qma": "QMA", "QMA.": "QMA", "ＱＭＡ": "QMA", "qme\u0301": "QM\u00c9"} {
		f, err := parseFlight(`{"time":"2001-02-03","delay":1,"origin":"`+origin+`"}`, "", Delay)
		check(t, err)
		want(t, f.Origin, code)
	}
}

func TestOnlyTheDetailThatIsAskedForMustBeThere(t *testing.T) {
	at := time.Date(2001, time.February, 3, 0, 0, 0, 0, time.UTC)
	f, err := parseFlight(`{"time":"2001-02-03","origin":"QMA","delay":-3,"destination":{"code":"QMB"}}`, "", Delay)
	check(t, err)
	want(t, f, Flight{Time: at, Origin: "QMA", Delay: -3})
	f, err = parseFlight(`{"time":"2001-02-03","origin":"QMA","delay":"cancelled","Destination":" q.m.b "}`, "", Destination)
	check(t, err)
	want(t, f, Flight{Time: at, Origin: "QMA", Destination: "QMB"})
}

func TestBadInputNamesTheLineAndTheCause(t *testing.T) {
	mentions := func(err error, text string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want an error with %q", err, text)
		}
	}
	_, err := parseFlight(`{"time":"2001-02-03","origin":"QMA","destination":null}`, "", Destination)
	mentions(err, "the destination is missing")
	mentions(Read(strings.NewReader("\n"), "", Delay, func(Flight) error { return nil }), "there are no flights")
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
		err := Read(strings.NewReader("\r\n"+line), "", Delay, func(Flight) error { return nil })
		mentions(err, "line 2: ")
		mentions(err, cause)
	}
}
