package meta

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/engine/orders"
)

func TestVersionOneOfACutoverOpens(t *testing.T) {
	fixture, err := os.ReadFile("testdata/cutover-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	var control Control
	var order *Order
	for line := range strings.Lines(string(fixture)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if err := errors.Join(control.apply(key, []byte(value)), Empty().apply(key, []byte(value))); err != nil {
			t.Fatal(key, err)
		}
		if order == nil {
			order = control.Order
		}
	}
	cut := Cut{"orders": {7, 5}}
	want := []any{
		&Order{
			ID: "A", Number: 1, Purpose: ForCutover, Round: 3, Step: Drain, LeaseMillis: 5000, From: "blue", To: "green", Bound: cut,
			Clocks: orders.Clocks{"counts/counts:time": {90}},
		},
		&Verdict{
			ID: "A", Purpose: ForCutover, Outcome: Fenced, From: "blue", To: "green", Cut: cut, HeldAt: 1767225600000, At: 1767225600250,
			WriteOuts: []WriteOut{{Table: "counts"}}, Epoch: "E1",
		},
	}
	if diff := cmp.Diff(want, []any{order, control.Fence}); diff != "" {
		t.Fatal(diff)
	}
}

// The first release reads every key with this prefix as this one does any other.
func TestBarStopsAReaderThatDoesNotKnowIt(t *testing.T) {
	if err := Empty().apply(barKey+"-unknown", []byte(barValue)); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Fatal(err)
	}
}

func TestFirstInTheTopicCounts(t *testing.T) {
	type entry struct{ key, value string }
	order := func(id string, number, round int) entry {
		return entry{OrderPrefix + id, fmt.Sprintf(`{"number":%d,"round":%d,"purpose":"cutover"}`, number, round)}
	}
	verdict := func(id string, outcome Outcome) entry {
		return entry{VerdictPrefix + id, fmt.Sprintf(`{"outcome":%q,"purpose":"cutover"}`, outcome)}
	}
	for name, c := range map[string]struct {
		log  []entry
		want string
	}{
		"two begin together":     {[]entry{order("A", 1, 1), order("B", 1, 1), order("B", 1, 2)}, "A/1"},
		"a late renewal":         {[]entry{order("A", 1, 1), order("A", 1, 2), order("A", 1, 1)}, "A/2"},
		"an order after the end": {[]entry{order("A", 1, 1), verdict("A", Released), order("A", 1, 2)}, ""},
		"a verdict comes first":  {[]entry{verdict("A", Released), order("A", 1, 1)}, ""},
		"the loser gives up":     {[]entry{order("A", 1, 1), order("B", 1, 1), verdict("B", Released)}, "A/1"},
		"a late fence":           {[]entry{order("A", 1, 1), verdict("A", Released), order("B", 2, 1), verdict("A", Fenced)}, "B/1"},
		"a late release":         {[]entry{order("A", 1, 1), verdict("A", Fenced), verdict("A", Released), order("B", 2, 1)}, "fenced"},
	} {
		var control Control
		for i, e := range c.log {
			if err := control.apply(fmt.Sprint(e.key, "/", i), []byte(`{"version":1,"value":`+e.value+`}`)); err != nil {
				t.Fatal(err)
			}
		}
		got := ""
		if control.Order != nil {
			got = fmt.Sprint(control.Order.ID, "/", control.Order.Round)
		}
		if errors.Is(control.CheckNotFenced(), ErrFenced) {
			got += "fenced"
		}
		if got != c.want {
			t.Errorf("%s: got %q; want %q", name, got, c.want)
		}
	}
}
