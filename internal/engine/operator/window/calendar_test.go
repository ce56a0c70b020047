package window_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/state"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

var sales = streams.NewTopic("sales", serde.String(), serde.Int64())

type resultTopic = streams.Topic[streams.Windowed[string], int64]

func results(name string, windows streams.Windows) resultTopic {
	return streams.NewTopic(name, streams.WindowedSerde(serde.String(), windows), serde.Int64())
}

func zone(t testing.TB, name string) *time.Location {
	t.Helper()
	location, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return location
}

func instant(text string) time.Time {
	at, err := time.Parse("2006-01-02T15:04Z07:00", text)
	if err != nil {
		panic(err)
	}
	return at.UTC()
}

func build(t testing.TB, b *streams.Builder) *streams.Topology {
	t.Helper()
	topo, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	return topo
}

// counting counts sales in windows, into the store and the topic "counts".
func counting(windows streams.Windows, options ...streams.StepOption) (*streams.Builder, resultTopic) {
	b, out := streams.NewBuilder(), results("counts", windows)
	b.Stream(sales).GroupByKey().WindowedBy(windows).Count("counts", options...).To(out)
	return b, out
}

// wantResults reads a topic, and compares its records as "key start-end value", in Unix milliseconds.
func wantResults(t *testing.T, d *testutil.Driver, topic resultTopic, want ...string) {
	t.Helper()
	var got []string
	for _, r := range d.Read(topic) {
		got = append(got, result(r.Key.Key, r.Key.Start, r.Key.End, r.Value))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("results (-want +got):\n%s", diff)
	}
}

func result(key string, start, end time.Time, value int64) string {
	return fmt.Sprintf("%s %d-%d %d", key, start.UnixMilli(), end.UnixMilli(), value)
}

func wantMistake(t *testing.T, b *streams.Builder, want string) {
	t.Helper()
	if _, err := b.Build(); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("Build returned %v, want an error with %q", err, want)
	}
}

func TestCalendarWindowsHaveTheirZonesBounds(t *testing.T) {
	for _, c := range []struct {
		name, zone string
		unit       streams.CalendarUnit
		offset     time.Duration
		start, end string
	}{
		{"23 hours", "Europe/London", streams.Days, 0, "2024-03-31T00:00Z", "2024-04-01T00:00+01:00"},
		{"25 hours", "Europe/London", streams.Days, 0, "2024-10-27T00:00+01:00", "2024-10-28T00:00Z"},
		{"24 and a half hours", "Australia/Lord_Howe", streams.Days, 0, "2024-04-07T00:00+11:00", "2024-04-08T00:00+10:30"},
		{"no midnight", "America/Sao_Paulo", streams.Days, 0, "2018-11-04T01:00-02:00", "2018-11-05T00:00-02:00"},
		{"before no midnight", "America/Sao_Paulo", streams.Days, 0, "2018-11-03T00:00-03:00", "2018-11-04T01:00-02:00"},
		{"last hour twice", "America/Sao_Paulo", streams.Days, 0, "2018-02-17T00:00-02:00", "2018-02-18T00:00-03:00"},
		{"two midnights", "America/Havana", streams.Days, 0, "2023-11-05T00:00-04:00", "2023-11-06T00:00-05:00"},
		{"back into yesterday", "America/St_Johns", streams.Days, 0, "2006-10-29T00:00-02:30", "2006-10-30T00:00-03:30"},
		{"before a skipped day", "Pacific/Apia", streams.Days, 0, "2011-12-29T00:00-10:00", "2011-12-31T00:00+14:00"},
		{"after a skipped day", "Pacific/Apia", streams.Days, 0, "2011-12-31T00:00+14:00", "2012-01-01T00:00+14:00"},
		{"end of a far leap year", "Europe/London", streams.Days, 0, "2040-12-31T00:00Z", "2041-01-01T00:00Z"},
		{"cut at the epoch", "Asia/Kolkata", streams.Days, 0, "1970-01-01T00:00Z", "1970-01-02T00:00+05:30"},
		{"week over new year", "Asia/Kolkata", streams.Weeks, 0, "2024-12-30T00:00+05:30", "2025-01-06T00:00+05:30"},
		{"leap February", "Asia/Kathmandu", streams.Months, 0, "2024-02-01T00:00+05:45", "2024-03-01T00:00+05:45"},
		{"month with no midnight", "America/Asuncion", streams.Months, 0, "2017-10-01T01:00-03:00", "2017-11-01T00:00-03:00"},
		{"quarter", "America/New_York", streams.Quarters, 0, "2024-10-01T00:00-04:00", "2025-01-01T00:00-05:00"},
		{"year", "Pacific/Auckland", streams.Years, 0, "2024-01-01T00:00+13:00", "2025-01-01T00:00+13:00"},
		{"from six", "Europe/London", streams.Days, 6 * time.Hour, "2024-03-30T06:00Z", "2024-03-31T06:00+01:00"},
		{"from a skipped time", "Europe/London", streams.Days, 90 * time.Minute, "2024-03-31T02:00+01:00", "2024-04-01T01:30+01:00"},
		{"from Sunday", "America/New_York", streams.Weeks, -24 * time.Hour, "2024-03-10T00:00-05:00", "2024-03-17T00:00-04:00"},
	} {
		t.Run(c.name, func(t *testing.T) {
			start, end := instant(c.start), instant(c.end)
			b, out := counting(streams.CalendarWindows(c.unit, zone(t, c.zone)).WithOffset(c.offset), streams.FinalResults())
			d := testutil.NewDriver(t, build(t, b))
			for _, at := range []time.Time{start, start.Add(30 * time.Minute), start.Add(70 * time.Minute), end.Add(-time.Millisecond)} {
				d.PipeAt(sales, "a", 1, at)
			}
			d.Restart()
			wantResults(t, d, out)

			store, err := d.Stores().Window[string, int64]("counts")
			must(t, err)
			page, err := store.Fetch(t.Context(), "a", start, end, state.Ascending)
			must(t, err)
			if len(page.Entries) != 1 || page.Entries[0].Key != (streams.Windowed[string]{Key: "a", Start: start, End: end}) {
				t.Errorf("a query found %v, want the window from %v to %v", page.Entries, start, end)
			}

			d.PipeAt(sales, "a", 1, end)
			wantResults(t, d, out, result("a", start, end, 4))
		})
	}
}

// The reference walks the clock forward, and starts a day whenever it shows a date later than any before.
func TestDaysAgreeWithAWalkOfTheClock(t *testing.T) {
	for _, name := range []string{"America/Havana", "America/St_Johns", "Pacific/Apia", "Asia/Beirut", "Africa/Casablanca"} {
		location := zone(t, name)
		keys := streams.WindowedSerde(serde.String(), streams.CalendarWindows(streams.Days, location))
		var latest int
		var start time.Time
		for at := instant("2009-01-01T00:00Z"); at.Year() < 2013; at = at.Add(30 * time.Minute) {
			local := at.In(location)
			if date := local.Year()*1000 + local.YearDay(); date > latest {
				if got := roundTrip(t, keys, start).End; latest > 0 && !got.Equal(at) {
					t.Fatalf("%s: the day from %v ends at %v, want %v", name, start, got, at)
				}
				latest, start = date, at
			}
		}
	}
}

func roundTrip(t *testing.T, keys serde.Serde[streams.Windowed[string]], start time.Time) streams.Windowed[string] {
	t.Helper()
	data, err := keys.Encode(serde.Context{}, nil, streams.Windowed[string]{Key: "a", Start: start})
	must(t, err)
	key, err := keys.Decode(serde.Context{}, data)
	must(t, err)
	return key
}

func TestCalendarKeysWithAnImpossibleStartDecode(t *testing.T) {
	keys := streams.WindowedSerde(serde.String(), streams.CalendarWindows(streams.Years, zone(t, "Europe/London")))
	for _, start := range []int64{math.MinInt64, -1, math.MaxInt64} {
		if key := roundTrip(t, keys, ms(start)); key.End.UnixMilli() < start {
			t.Errorf("the window from %d ends at %d", start, key.End.UnixMilli())
		}
	}
	if _, err := streams.WindowedSerde(serde.String(), streams.CalendarWindows(streams.Days, nil)).
		Decode(serde.Context{}, make([]byte, 9)); err == nil {
		t.Error("a serde with no zone decoded a key")
	}
}

func TestALongDayKeepsItsGraceAndThenExpires(t *testing.T) {
	start, end := instant("2024-10-27T00:00+01:00"), instant("2024-10-28T00:00Z")
	b, out := counting(streams.CalendarWindows(streams.Days, zone(t, "Europe/London")).WithGrace(time.Hour), streams.FinalResults())
	d := testutil.NewDriver(t, build(t, b))
	for _, at := range []time.Time{start, end.Add(time.Hour - time.Millisecond), start, end.Add(time.Hour), start} {
		d.PipeAt(sales, "a", 1, at)
	}
	wantResults(t, d, out, result("a", start, end, 2))
	if late := d.Dropped("late"); late != 1 {
		t.Errorf("%d records were late, want 1", late)
	}
	for day := range 50 {
		d.PipeAt(sales, "a", 1, end.AddDate(0, 0, day+1))
	}
	if rows := storedRows(t, d, "counts", 0); rows != 2 {
		t.Errorf("the store has %d windows, want today's and yesterday's", rows)
	}
}

func storedRows(t *testing.T, d *testutil.Driver, store string, partition int32) (rows int) {
	t.Helper()
	for _, err := range d.Window[string, int64](store, partition).All(state.Ascending) {
		must(t, err)
		rows++
	}
	return rows
}

func TestAnIdleTimeoutWaitsForTheDayToEnd(t *testing.T) {
	yesterday, today, tomorrow := instant("2024-06-01T00:00Z"), instant("2024-06-02T00:00Z"), instant("2024-06-03T00:00Z")
	days := streams.CalendarWindows(streams.Days, time.UTC).WithGrace(time.Hour)
	b, out := counting(days, streams.FinalResults(), streams.IdleTimeout(time.Minute))
	d := testutil.NewDriver(t, build(t, b), testutil.ClockAt(today.Add(12*time.Hour)))
	d.PipeAt(sales, "a", 1, yesterday)
	d.PipeAt(sales, "a", 1, today)
	d.Advance(time.Hour)
	wantResults(t, d, out, result("a", yesterday, today, 1))

	d.Pipe(sales, "a", 1)
	d.Advance(12*time.Hour - time.Second)
	wantResults(t, d, out)
	d.Advance(time.Second)
	wantResults(t, d, out, result("a", today, tomorrow, 2))
}

// The shape is recorded in the meta topic and in savepoints, and a change refuses the start.
func TestShapesNameTheZoneAndTheOffset(t *testing.T) {
	for shape, windows := range map[string]streams.Windows{
		"calendar=days zone=Europe/London":          streams.CalendarWindows(streams.Days, zone(t, "Europe/London")),
		"calendar=months zone=Asia/Kolkata":         streams.CalendarWindows(streams.Months, zone(t, "Asia/Kolkata")),
		"calendar=weeks zone=UTC offset=-3600000ms": streams.CalendarWindows(streams.Weeks, time.UTC).WithOffset(-time.Hour),
		"calendar=quarters zone=here(+3600s)":       streams.CalendarWindows(streams.Quarters, time.FixedZone("here", 3600)),
		"calendar=years zone=UTC":                   streams.CalendarWindows(streams.Years, time.UTC),
		"size=1000ms advance=1000ms offset=999ms":   streams.TumblingWindows(time.Second).WithOffset(-time.Millisecond),
		"size=1000ms advance=1000ms":                streams.TumblingWindows(time.Second).WithOffset(time.Minute),
	} {
		b, _ := counting(windows)
		if got := (*topology.Handle)(build(t, b)).Plan().Subtopologies[0].Stores[0].Shape; got != shape {
			t.Errorf("the shape is %q, want %q", got, shape)
		}
	}
}

func TestAnOffsetMovesFixedWindows(t *testing.T) {
	shifted := streams.HoppingWindows(25*time.Millisecond, 10*time.Millisecond).WithOffset(3 * time.Millisecond)
	b, out := counting(shifted, streams.FinalResults())
	d := testutil.NewDriver(t, build(t, b))
	for _, at := range []int64{0, 2, 3, 17} {
		d.PipeAt(sales, "a", 1, ms(at))
	}
	wantResults(t, d, out)
	d.PipeAt(sales, "a", 1, ms(18))
	wantResults(t, d, out, "a 0-18 4")
	d.PipeAt(sales, "a", 1, ms(28))
	d.PipeAt(sales, "a", 1, ms(100))
	wantResults(t, d, out, "a 3-28 3", "a 13-38 3", "a 23-48 1")
}

func TestBadCalendarsAndOffsetsAreMistakes(t *testing.T) {
	for want, windows := range map[string]streams.Windows{
		"the calendar unit is 0":  streams.CalendarWindows(0, time.UTC),
		"the location is nil":     streams.CalendarWindows(streams.Days, nil),
		"is time.Local":           streams.CalendarWindows(streams.Days, time.Local),
		"use less than 24h0m0s":   streams.CalendarWindows(streams.Days, time.UTC).WithOffset(-24 * time.Hour),
		"use whole milliseconds":  streams.TumblingWindows(time.Hour).WithOffset(time.Microsecond),
		"an offset has no effect": streams.SlidingWindows(time.Hour).WithOffset(time.Second),
	} {
		b, _ := counting(windows)
		wantMistake(t, b, want)
	}
}
