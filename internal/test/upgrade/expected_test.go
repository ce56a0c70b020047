package upgrade

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// The outputs that give each result once. The other, "regions", is a table.
var (
	windowOutputs = []string{"shops", "cities"}
	streamOutputs = []string{"shops", "cities", "pairs", "paid", "customers", "credit"}
)

// result is one output record. The input makes no two alike.
type result struct{ output, key, value string }

// expectation holds the results of some input, each with the time of the input that it
// stands for. It is worked out with no code of the library's.
type expectation map[result]int64

func expect(sent []event) expectation {
	want := expectation{}
	want.addWindows(sent, "shops", 4000, func(shop string) string { return shop })
	want.addWindows(sent, "cities", 8000, func(shop string) string { return strings.Split(shop, "/")[0] })
	want.addOrders(sent)
	return want
}

// addWindows leaves out the windows that the input has not passed, which must not close.
func (want expectation) addWindows(sent []event, output string, size int64, keyOf func(shop string) string) {
	type window struct {
		key   string
		start int64
	}
	sums := map[window]int64{}
	var latest int64
	for _, e := range sent {
		if e.topic == "sales" {
			sums[window{keyOf(e.value.Ref), e.time - e.time%size}] += e.value.Cents
			latest = e.time
		}
	}
	for w, sum := range sums {
		if w.start+size <= latest {
			want[result{output, fmt.Sprint(w.key, " ", w.start), fmt.Sprint(sum)}] = w.start
		}
	}
}

func (want expectation) addOrders(sent []event) {
	limits := map[string]int64{}
	payments := map[string][]int64{}
	var orders []event
	for _, e := range sent {
		switch {
		case e.topic == "signups":
			limits[e.value.Ref] = e.value.Cents
			want[result{"customers", e.value.Ref, fmt.Sprint(e.value.Cents)}] = e.time
		case e.topic == "events" && e.value.Payment:
			payments[e.key] = append(payments[e.key], e.value.Cents)
		case e.topic == "events":
			orders = append(orders, e)
		}
	}
	for _, order := range orders {
		want[result{"credit", order.value.Ref, fmt.Sprint(order.value.Cents, limits[order.value.Ref])}] = order.time
		var paid int64
		for _, cents := range payments[order.key] {
			paid += cents
			want[result{"pairs", order.key, fmt.Sprint(order.value.Cents, cents)}] = order.time
		}
		if paid == 0 {
			want[result{"pairs", order.key, fmt.Sprint(order.value.Cents, 0)}] = order.time
		} else {
			want[result{"paid", order.key, fmt.Sprint(paid)}] = order.time
		}
	}
}

// expectRegions returns the last row of each region: the sum of its branches' accounts.
func expectRegions(sent []event) map[string]string {
	rows := map[string]map[string]*entry{"accounts": {}, "branches": {}}
	for _, e := range sent {
		if table, ok := rows[e.topic]; ok {
			table[e.key] = e.value
		}
	}
	sums := map[string]int64{}
	for _, account := range rows["accounts"] {
		if account != nil {
			sums[rows["branches"][account.Ref].Ref] += account.Cents
		}
	}
	want := map[string]string{}
	for i := range regions {
		region := fmt.Sprint("region-", i)
		want[region] = fmt.Sprint(sums[region])
	}
	return want
}

// received holds, for each result, the build that wrote each copy of it.
type received map[result][]string

// wrong describes the results that came twice, or that the input does not give.
func (want expectation) wrong(got received) (problems []string) {
	for r, builds := range got {
		if _, ok := want[r]; !ok {
			problems = append(problems, fmt.Sprintf("wrong: %v from %v", r, builds))
		} else if len(builds) > 1 {
			problems = append(problems, fmt.Sprintf("doubled: %v from %v", r, builds))
		}
	}
	slices.Sort(problems)
	return problems
}

// missing describes the results of some outputs, for input before a time, that have not come.
func (want expectation) missing(got received, outputs []string, before int64) (problems []string) {
	for r, time := range want {
		if time < before && len(got[r]) == 0 && slices.Contains(outputs, r.output) {
			problems = append(problems, fmt.Sprintf("missing: %v", r))
		}
	}
	slices.Sort(problems)
	return problems
}

// writers returns the builds that wrote an output's results for input from a time on.
func (want expectation) writers(got received, output string, from int64) []string {
	writers := map[string]bool{}
	for r, builds := range got {
		if r.output == output && want[r] >= from {
			writers[builds[0]] = true
		}
	}
	return slices.Sorted(maps.Keys(writers))
}

func TestTheComparisonFindsLostDoubledAndWrongResults(t *testing.T) {
	in := newInput(1)
	for range 20 {
		in.step()
	}
	want := expect(in.sent)
	perfect := received{}
	samples := map[string]result{}
	for r := range want {
		perfect[r] = []string{oldBuild}
		samples[r.output] = r
	}
	problems := func(got received) []string {
		return append(want.wrong(got), want.missing(got, streamOutputs, in.now)...)
	}
	if found := problems(perfect); len(found) > 0 {
		t.Fatalf("the expected results have problems: %v", found)
	}
	for _, output := range streamOutputs {
		sample, ok := samples[output]
		if !ok {
			t.Fatalf("no result is expected of %s", output)
		}
		for problem, spoil := range map[string]func(received){
			"missing": func(got received) { delete(got, sample) },
			"doubled": func(got received) { got[sample] = []string{oldBuild, newBuild} },
			"wrong":   func(got received) { got[result{output, sample.key, sample.value + "0"}] = []string{newBuild} },
		} {
			got := maps.Clone(perfect)
			spoil(got)
			if found := problems(got); len(found) != 1 || !strings.HasPrefix(found[0], problem) {
				t.Errorf("a %s result of %s is reported as %v", problem, output, found)
			}
		}
	}
}
