package streams_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/testutil"
)

// joinInput is a record for the left topic or the right one.
type joinInput struct {
	right bool
	text
}

func (in joinInput) topic() streams.Topic[string, string] {
	if in.right {
		return joinRight
	}
	return joinLeft
}

// joinRun is one way to run a topology.
type joinRun struct {
	steps  []streams.StepOption
	driver []testutil.DriverOption
	// restartEvery and backlog count input records. Zero is never.
	restartEvery, backlog int
}

func (run joinRun) play(t *testing.T, define func(*streams.Builder), inputs []joinInput) *testutil.Driver {
	t.Helper()
	b := streams.NewBuilder(streams.StepDefaults(run.steps...))
	define(b)
	d := drive(t, b, run.driver...)
	for i, in := range inputs {
		if run.backlog > 0 && i%run.backlog != 0 {
			d.Queue(in.topic(), in.text)
		} else {
			d.PipeRecords(in.topic(), in.text)
		}
		if run.restartEvery > 0 && i%run.restartEvery == 0 {
			if run.backlog == 0 {
				d.Commit() // Or a replay would merge the two topics in another order.
			}
			d.Restart()
		}
	}
	d.Commit()
	return d
}

var joinEveryUpdate = joinRun{steps: []streams.StepOption{streams.EmitEveryUpdate()}}

// joinEquivalentRuns must give the same records as joinEveryUpdate, in the same order.
var joinEquivalentRuns = map[string]joinRun{
	"in memory":    {steps: []streams.StepOption{streams.EmitEveryUpdate(), streams.InMemory()}},
	"no cache":     {steps: joinEveryUpdate.steps, driver: []testutil.DriverOption{testutil.CacheBytes(0)}},
	"rare commits": {steps: joinEveryUpdate.steps, driver: []testutil.DriverOption{testutil.CommitEvery(7)}},
	"restarts":     {steps: joinEveryUpdate.steps, restartEvery: 9},
}

type tableRows = map[string]string

// A value is the key of a right row, or "0" for none, and then a serial number.
func tableInputs(seed uint64, count int) (inputs []joinInput) {
	random := rand.New(rand.NewPCG(seed, 1))
	for i := range count {
		value := fmt.Sprintf("%c%d", "abc0"[random.IntN(4)], i)
		if random.IntN(4) == 0 {
			value = ""
		}
		key := string("abcd"[random.IntN(4)])
		inputs = append(inputs, joinInput{right: random.IntN(2) == 0, text: joinRecord(key, value, int64(2*i+random.IntN(20)))})
	}
	return inputs
}

func tableReference(_, value string) (string, bool) { return value[:1], value[0] != '0' }

func tableEven(_, value string) bool { return value[len(value)-1]%2 == 0 }

func joinEither(l, r streams.Optional[string]) string { return l.Or("-") + "+" + r.Or("-") }

func tableApply(rows tableRows, records ...text) tableRows {
	for _, r := range records {
		rows[r.Key] = r.Value
		if r.NullValue {
			delete(rows, r.Key)
		}
	}
	return rows
}

func modelFilter(rows tableRows) tableRows {
	rows = maps.Clone(rows)
	maps.DeleteFunc(rows, func(k, v string) bool { return !tableEven(k, v) })
	return rows
}

func modelJoin(left, right tableRows, keepLeft, keepRight bool) tableRows {
	out := tableRows{}
	for _, key := range []string{"a", "b", "c", "d"} {
		l, hasL := left[key]
		r, hasR := right[key]
		if hasL && (hasR || keepLeft) || hasR && keepRight {
			out[key] = joinEither(streams.Optional[string]{Value: l, Present: hasL}, streams.Optional[string]{Value: r, Present: hasR})
		}
	}
	return out
}

func modelForeign(left, right tableRows, keepLeft bool) tableRows {
	out := tableRows{}
	for key, l := range left {
		if r, found := right[l[:1]]; found || keepLeft {
			out[key] = joinMaybe(l, streams.Optional[string]{Value: r, Present: found})
		}
	}
	return out
}

// tableMembers lists each group's values. A wrong subtraction leaves a mark.
func tableMembers(rows streams.Table[string, string]) streams.Table[string, string] {
	return rows.GroupBy(func(_, v string) (string, string) { return v[:1], v }).
		Aggregate("members", func() []string { return nil },
			func(_, v string, all []string) []string { return append(all, v) },
			func(_, v string, all []string) []string {
				if i := slices.Index(all, v); i >= 0 {
					return slices.Delete(all, i, i+1)
				}
				return append(all, "never added: "+v)
			}, streams.ValueSerde(serde.JSON[[]string]())).
		Filter(func(_ string, all []string) bool { return len(all) > 0 }).
		MapValues(func(all []string) string { return strings.Join(slices.Sorted(slices.Values(all)), " ") })
}

func modelMembers(rows tableRows) tableRows {
	out := tableRows{}
	for _, v := range slices.Sorted(maps.Values(rows)) {
		out[v[:1]] = strings.TrimSpace(out[v[:1]] + " " + v)
	}
	return out
}

type textTable = streams.Table[string, string]

var tableCases = map[string]struct {
	define func(l, r textTable) textTable
	model  func(l, r tableRows) tableRows
}{
	"filter and materialize": {
		define: func(l, _ textTable) textTable { return l.Filter(tableEven).Materialize("even") },
		model:  func(l, _ tableRows) tableRows { return modelFilter(l) }},
	"inner": {
		define: func(l, r textTable) textTable { return l.Join("j", r.Filter(tableEven), joinBoth) },
		model:  func(l, r tableRows) tableRows { return modelJoin(l, modelFilter(r), false, false) }},
	"left": {
		define: func(l, r textTable) textTable { return l.Filter(tableEven).LeftJoin("j", r, joinMaybe) },
		model:  func(l, r tableRows) tableRows { return modelJoin(modelFilter(l), r, true, false) }},
	"outer of outer": {
		define: func(l, r textTable) textTable { return l.OuterJoin("j", r, joinEither).OuterJoin("k", l, joinEither) },
		model:  func(l, r tableRows) tableRows { return modelJoin(modelJoin(l, r, true, true), l, true, true) }},
	"regroup": {
		define: func(l, _ textTable) textTable { return tableMembers(l) },
		model:  func(l, _ tableRows) tableRows { return modelMembers(l) }},
	"regroup of a join with itself": {
		define: func(l, _ textTable) textTable { return tableMembers(l.Join("j", l.Filter(tableEven), joinBoth)) },
		model:  func(l, _ tableRows) tableRows { return modelMembers(modelJoin(l, modelFilter(l), false, false)) }},
	"foreign": {
		define: func(l, r textTable) textTable { return l.JoinForeign("j", r, tableReference, joinBoth) },
		model:  func(l, r tableRows) tableRows { return modelForeign(l, r, false) }},
	"left foreign of filters": {
		define: func(l, r textTable) textTable {
			return l.Filter(tableEven).LeftJoinForeign("j", r.Filter(tableEven), tableReference, joinMaybe)
		},
		model: func(l, r tableRows) tableRows { return modelForeign(modelFilter(l), modelFilter(r), true) }},
	"regroup of a foreign join with itself": {
		define: func(l, _ textTable) textTable { return tableMembers(l.JoinForeign("j", l, tableReference, joinBoth)) },
		model:  func(l, _ tableRows) tableRows { return modelMembers(modelForeign(l, l, false)) }},
}

func TestTableResultsMatchAModelHoweverTheyAreRun(t *testing.T) {
	memory := []streams.StepOption{streams.InMemory()}
	for name, c := range tableCases {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(30) {
				versioned, inputs := seed%3 == 0 && name != "filter and materialize", tableInputs(seed, 10+2*int(seed))
				var options []streams.StepOption
				ordered := slices.Clone(inputs)
				if versioned {
					options = append(options, streams.Versioned(time.Hour))
					slices.SortStableFunc(ordered, func(a, b joinInput) int { return a.Time.Compare(b.Time) })
				}
				sides := map[bool]tableRows{false: {}, true: {}}
				for _, in := range ordered {
					tableApply(sides[in.right], in.text)
				}
				want := c.model(sides[false], sides[true])
				define := func(b *streams.Builder) {
					c.define(b.Table("l", joinLeft, options...), b.Table("r", joinRight, options...)).ToStream().To(joinOut)
				}
				for how, run := range map[string]joinRun{
					"lock step": {steps: memory},
					"coalesced": {steps: memory, driver: []testutil.DriverOption{testutil.CommitEvery(11)}},
					"shuffled": {
						steps:   memory,
						backlog: 25,
						driver:  []testutil.DriverOption{testutil.Partitions(3), testutil.ShuffleTasks(seed)},
					},
					"all at once": {steps: memory, backlog: 6, restartEvery: 17,
						driver: []testutil.DriverOption{
							testutil.Partitions(2), testutil.ShuffleTasks(seed), testutil.CommitEvery(5), testutil.CacheBytes(0),
						}},
				} {
					d := run.play(t, define, inputs)
					if got := tableApply(tableRows{}, d.Read(joinOut)...); !maps.Equal(got, want) {
						t.Fatalf("seed %d, %s: got %v, want %v", seed, how, got, want)
					}
					d.Close()
				}
			}
		})
	}
}

func TestTableUpdatesDoNotDependOnStoresCommitsOrRestarts(t *testing.T) {
	for name, c := range tableCases {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(2) {
				define := func(b *streams.Builder) {
					var options []streams.StepOption
					if seed == 1 {
						options = append(options, streams.Versioned(10*time.Millisecond))
					}
					c.define(b.Table("l", joinLeft, options...), b.Table("r", joinRight, options...)).ToStream().To(joinOut)
				}
				inputs := tableInputs(seed, 50)
				want := joinResults(joinEveryUpdate.play(t, define, inputs).Read(joinOut))
				if len(want) == 0 {
					t.Fatalf("seed %d gives no results to compare", seed)
				}
				for how, run := range joinEquivalentRuns {
					// Rare commits delay a foreign key's answers, which then meet newer rows.
					if how == "rare commits" && strings.Contains(name, "foreign") {
						continue
					}
					if got := joinResults(run.play(t, define, inputs).Read(joinOut)); !slices.Equal(got, want) {
						t.Fatalf("seed %d, %s:\n got %v\nwant %v", seed, how, got, want)
					}
				}
			}
		})
	}
}
