package oracle

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/examples/nexmark/events"
)

type record struct{ key, value string }

func verify(e *Expected, records ...record) error {
	v := e.NewVerifier()
	for _, r := range records {
		if r.value == "" {
			v.Add([]byte(r.key), nil)
		} else {
			v.Add([]byte(r.key), []byte(r.value))
		}
	}
	return v.Err()
}

func rowsOf(e *Expected) (rows [][]string) {
	e.eachRow(func(r row) {
		values := strings.Split(strings.TrimSuffix(string(r), "\t"), "\t")
		if e.query.form == wallClockCounts {
			values = append(values, "10000", "20000")
		}
		rows = append(rows, values)
	})
	return rows
}

func write(e *Expected, key int, values []string) record {
	if e.query.form == lines {
		return record{value: strings.Join(values, ",")}
	}
	var members []string
	for i, value := range values {
		members = append(members, fmt.Sprintf("%q:%q", e.columns[i], value))
	}
	return record{strconv.Itoa(key), "{" + strings.Join(members, ",") + "}"}
}

func TestALostDoubledOrWrongRowIsCaught(t *testing.T) {
	batch := Load(events.Input{Seed: 1, Events: 2500, Partitions: 2, Rate: 100})
	for name := range queries {
		e, err := batch.Expect(name)
		if err != nil || e.Rows() == 0 {
			t.Fatalf("%s has no rows: %v", name, err)
		}
		rows := rowsOf(e)
		var right []record
		for i, values := range rows {
			right = append(right, write(e, i, values))
		}
		if err := verify(e, right...); err != nil {
			t.Errorf("%s: the right output: %v", name, err)
		}
		faults := map[string][]record{"a lost row": right[1:], "a doubled row": append(slices.Clone(right), write(e, -1, rows[0]))}
		for i, column := range e.columns {
			wrong := slices.Clone(rows[0])
			wrong[i] += "1"
			faults["a wrong "+column] = append([]record{write(e, 0, wrong)}, right[1:]...)
		}
		for fault, records := range faults {
			if verify(e, records...) == nil {
				t.Errorf("%s: %s is not caught", name, fault)
			}
		}
	}
}

func expectOfBids(t *testing.T, name string, bids ...events.Bid) *Expected {
	t.Helper()
	e, err := LoadEvents(func(yield func(int32, events.Event) bool) {
		for _, b := range bids {
			yield(0, events.Event{Type: events.NewBid, Bid: &b})
		}
	}).Expect(name)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestSpellingsOfARow(t *testing.T) {
	e := expectOfBids(t, "q1", events.Bid{Auction: 1, Bidder: 2, Price: 100_000, DateTime: 61_500, Extra: "x"})
	for value, right := range map[string]bool{
		`{"auction":1,"bidder":2,"price":90800.000,"dateTime":61500,"extra":"x"}`:                       true,
		`{"extra":"\u0078","auction":1,"bidder":2,"price":9.08E+4,"dateTime":"1970-01-01 00:01:01.5Z"}`: true,
		`{"auction":1,"bidder":2,"price":908,"dateTime":61500,"extra":"x"}`:                             false,
		`{"auction":1,"bidder":2,"price":90800.0001,"dateTime":61500,"extra":"x"}`:                      false,
		`{"auction":1,"bidder":2,"price":90800,"dateTime":"1970-01-01 00:01:01","extra":"x"}`:           false,
		`{"auction":1,"bidder":2,"price":90800,"dateTime":61500}`:                                       false,
		`{"auction":1,"bidder":2,"price":90800,"dateTime":61500,"extra":null}`:                          false,
		`{"auction":1,"bidder":2,"price":90800,"dateTime":61500,"extra":"x","seq":0}`:                   false,
		`{"auction":1,"bidder":2,"price":90800,"dateTime":61500,"extra":"x"}{}`:                         false,
		``: false,
	} {
		if err := verify(e, record{value: value}); (err == nil) != right {
			t.Errorf("%s: got %v", value, err)
		}
	}
}

func TestOnlyAKeysLastValueCounts(t *testing.T) {
	e := expectOfBids(t, "q19", events.Bid{Price: 5}, events.Bid{Price: 7, Seq: 1})
	ranked := func(price, rank int) string {
		const format = `{"auction":0,"bidder":0,"price":%d,"channel":"","url":"","dateTime":0,"extra":"","rank_number":%d}`
		return fmt.Sprintf(format, price, rank)
	}
	v := e.NewVerifier()
	for i, step := range []struct {
		key   string
		value []byte
		right bool
	}{
		{"first", []byte(ranked(5, 1)), false},
		{"second", []byte(ranked(5, 2)), false},
		{"first", []byte(ranked(7, 1)), true},
		{"first", []byte(ranked(5, 1)), false},
		{"first", []byte("[" + ranked(7, 1) + "," + ranked(5, 2) + "]"), false},
		{"second", nil, true},
	} {
		v.Add([]byte(step.key), step.value)
		if err := v.Err(); (err == nil) != step.right {
			t.Errorf("after record %d: got %v", i, err)
		}
	}
}

func TestWallClockWindowsAreAddedUp(t *testing.T) {
	e := expectOfBids(t, "q12", events.Bid{Bidder: 7}, events.Bid{Bidder: 7})
	first := record{value: `{"bidder":7,"bid_count":1,"starttime":0,"endtime":10000}`}
	second := record{value: `{"bidder":7,"bid_count":1,"starttime":10000,"endtime":20000}`}
	if err := verify(e, first, second); err != nil {
		t.Error(err)
	}
	if verify(e, first, first) == nil {
		t.Error("a repeated window made up for a lost one")
	}
}

func TestTheErrorShowsBothRows(t *testing.T) {
	err := verify(expectOfBids(t, "q2", events.Bid{Auction: 123, Price: 5}), record{value: `{"auction":123,"price":6}`})
	const want = `of 1 rows, 1 are missing, and 1 others are wrong or repeated
missing: auction="123" price="5"
wrong or repeated: auction="123" price="6"`
	if err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
