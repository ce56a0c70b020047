package batch

import (
	"errors"
	"fmt"
	"go/build"
	"slices"
	"strings"
	"testing"
)

// input reads records written as source:key=value@time, where a value of 0 is a tombstone.
func input(t *testing.T, text string) []Input {
	t.Helper()
	var records []Input
	for field := range strings.FieldsSeq(text) {
		var in Input
		var key int64
		if _, err := fmt.Sscanf(field, "%d:k%d=%d@%d", &in.Source, &key, &in.Value, &in.Time); err != nil {
			t.Fatalf("%s: %v", field, err)
		}
		in.Key = Key(key)
		in.Deleted = in.Value == 0
		records = append(records, in)
	}
	return records
}

// The results are worked out by hand. A pair is 31*left + 17*right + 7, and a missing side counts as -1.
func TestWhatTheLastStepGives(t *testing.T) {
	stream := Step{Op: Stream}
	table := Step{Op: Table, Every: true}
	first := []int{0}
	both := []int{0, 1}
	window := func(kind Window, size, advance int64) []Step {
		return []Step{stream, {Op: Aggregate, In: first, Fold: Sum, Window: kind, Size: size, After: advance, Final: true}}
	}
	for _, c := range []struct {
		name  string
		steps []Step
		input string
		want  string
	}{
		{"a filter", []Step{stream, {Op: Filter, In: first, N: 2}}, "0:k0=1@1 0:k0=2@2", "[k0=1@1]"},
		{"a shift", []Step{stream, {Op: Shift, In: first, Size: -5}}, "0:k0=1@10", "[k0=1@5]"},
		{"new keys", []Step{stream, {Op: Rekey, In: first, N: 3}}, "0:k0=5@1", "[k2=5@1]"},
		{"tumbling windows leave out their end", window(Tumbling, 10, 0), "0:k0=1@10 0:k0=2@19 0:k0=4@20",
			"[k0[10,20]=3@19 k0[20,30]=4@20]"},
		{"hopping windows", window(Hopping, 10, 5), "0:k0=1@12 0:k0=2@15", "[k0[5,15]=1@12 k0[10,20]=3@15 k0[15,25]=2@15]"},
		{"sliding windows include both ends", window(Sliding, 10, 0), "0:k0=1@20 0:k0=2@30",
			"[k0[10,20]=1@20 k0[20,30]=3@30 k0[21,31]=2@30]"},
		{"sessions span a whole gap", window(Session, 10, 0), "0:k0=1@20 0:k0=2@30 0:k0=4@41", "[k0[20,30]=3@30 k0[41,41]=4@41]"},
		{"an outer join of streams", []Step{stream, stream, {Op: JoinStreams, In: both, Join: Outer, After: 5}},
			"1:k0=3@9 0:k0=1@10 0:k1=2@11 1:k0=2@15", "[k0=72@15 k1=52@11 k0=27@9]"},
		{"a lookup meets the row of its time", []Step{stream, table, {Op: JoinTable, In: both, Join: Left}},
			"0:k0=1@1 1:k0=2@2 0:k0=1@3 1:k0=0@4 0:k0=1@5", "[k0=21@1 k0=72@3 k0=21@5]"},
		{"a global lookup", []Step{stream, {Op: Global}, {Op: JoinGlobal, In: both, Join: Inner, N: 2}},
			"0:k0=1@1 0:k0=2@2 1:k1=2@9", "[k0=72@1]"},
		{"a join of tables", []Step{table, table, {Op: JoinTables, In: both, Join: Left, Every: true}},
			"0:k0=1@1 1:k0=2@2 0:k0=0@3", "[k0=21@1 k0=72@2 k0=null@3]"},
		{"a foreign key is dated by the later row", []Step{table, table, {Op: JoinForeign, In: both, Join: Inner, N: 2}},
			"0:k5=1@1 1:k1=2@2", "[k5=72@2]"},
		{"regrouping subtracts old rows", []Step{table, {Op: Regroup, In: first, Fold: Sum, N: 2}},
			"0:k0=1@1 0:k1=2@2 0:k0=4@3", "the last rows [k0=6]"},
		{"an expired aggregate starts afresh", []Step{stream, {Op: Aggregate, In: first, Fold: Sum, TTL: 10, Every: true}},
			"0:k0=1@1 0:k0=2@11", "[k0=1@1 k0=null@11 k0=2@11 k0=null@21]"},
		{"a duplicate does not extend the span", []Step{stream, {Op: Deduplicate, In: first, N: 1, Size: 10}},
			"0:k0=1@1 0:k0=2@11 0:k0=3@12", "[k0=1@1 k0=3@12]"},
		{"timers", []Step{stream, {Op: Timers, In: first, Size: 10, Grace: 1}}, "0:k0=1@1 0:k0=2@9 0:k0=4@10", "[k0=3@11 k0=4@21]"},
		{"a versioned table behind several writers is exact",
			[]Step{stream, {Op: Rekey, In: first, N: 1}, {Op: ToTable, In: []int{1}, History: Forever}},
			"0:k1=1@1 0:k2=2@2", "[k0=1@1 k0=2@2]"},
		{"a plain one is not", []Step{stream, {Op: Rekey, In: first, N: 1}, {Op: ToTable, In: []int{1}}},
			"0:k1=1@1 0:k2=2@2", "anything, since " + string(SeveralWriters)},
		{"a tie allows either row", []Step{stream, table, {Op: JoinTable, In: both, Join: Left}},
			"0:k0=1@1 1:k0=2@1", "one result of each of [{Key:k0 Time:1 Values:[21 72] Optional:false}], since " + string(Tie)},
		{"coalesced updates are no fixed stream", []Step{{Op: Table}, {Op: ToStream, In: first}},
			"0:k0=1@1 0:k0=2@2", "anything, since " + string(Intermediate)},
	} {
		t.Run(c.name, func(t *testing.T) {
			expected, err := Evaluate(Program{Steps: c.steps, Input: input(t, c.input)})
			if err != nil {
				t.Fatal(err)
			}
			if got := expected.Outputs[len(c.steps)-1].String(); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestDisorderMustBeLessThanTheGracePeriod(t *testing.T) {
	for grace, want := range map[int64]error{5: ErrLate, 6: nil} {
		steps := []Step{{Op: Stream}, {Op: Aggregate, In: []int{0}, Fold: Count, Window: Tumbling, Size: 10, Grace: grace}}
		if _, err := Evaluate(Program{Steps: steps, Input: input(t, "0:k0=1@15 0:k1=1@10")}); !errors.Is(err, want) {
			t.Errorf("with a grace period of %d: got %v, want %v", grace, err, want)
		}
	}
}

func TestEveryKindOfWrongOutputDiffers(t *testing.T) {
	a := Record{Key: "k0", Value: 1, Time: 1}
	b := Record{Key: "k0", Value: 2, Time: 2}
	stream := Output{Shape: AStream, Exact: true, Records: []Record{a, b}}
	table := Output{Shape: ATable, Rows: map[string]int64{"k0": 2}}
	lookup := Output{Shape: AStream, Open: Tie, Choices: []Choice{{Key: "k0", Time: 1, Values: []int64{1, 3}}}}
	for _, c := range []struct {
		name    string
		output  Output
		got     []Record
		differs bool
	}{
		{"a stream in another order", stream, []Record{b, a}, false},
		{"a lost record", stream, []Record{a}, true},
		{"a doubled record", stream, []Record{a, b, b}, true},
		{"another time", stream, []Record{a, {Key: "k0", Value: 2, Time: 3}}, true},
		{"a coalesced table", table, []Record{b}, false},
		{"a stale row", table, []Record{b, a}, true},
		{"a deleted row", table, []Record{b, {Key: "k0", Deleted: true}}, true},
		{"one of the choices", lookup, []Record{a}, false},
		{"none of the choices", lookup, []Record{{Key: "k0", Value: 2, Time: 1}}, true},
		{"no choice made", lookup, nil, true},
		{"two choices made", lookup, []Record{a, a}, true},
	} {
		if text := c.output.Differs(c.got); (text != "") != c.differs {
			t.Errorf("%s: the difference is %q", c.name, text)
		}
	}
}

func TestItImportsOnlyTheStandardLibrary(t *testing.T) {
	p, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	if slices.ContainsFunc(p.Imports, func(path string) bool { return strings.Contains(path, ".") }) {
		t.Errorf("it imports %v", p.Imports)
	}
}
