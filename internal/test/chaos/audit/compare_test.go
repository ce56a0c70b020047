package audit

import (
	"slices"
	"testing"

	"github.com/millrace/millrace/internal/test/replay/batch"
)

func TestMistakesAreCounted(t *testing.T) {
	const stream, count, windows, table, added = 0, 1, 2, 3, 4
	subject := Subject{Compared: added, FirstAdded: added, Steps: []batch.Step{
		stream:  {Op: batch.Stream},
		count:   {Op: batch.Aggregate, Fold: batch.Count, In: []int{stream}},
		windows: {Op: batch.Aggregate, Fold: batch.Count, In: []int{stream}, Window: batch.Tumbling, Size: 10, Final: true},
		table:   {Op: batch.ToTable, In: []int{stream}},
		added:   {Op: batch.Aggregate, Fold: batch.Count, In: []int{stream}},
	}}
	record := func(key string, value, time int64) batch.Record {
		return batch.Record{Key: key, Value: value, Time: time}
	}
	first, second, third := record("a", 7, 1), record("a", 8, 2), record("a", 9, 3)
	input := []batch.Input{{Record: first}, {Record: second}, {Record: third}}
	expected, err := batch.Evaluate(batch.Program{Steps: subject.Steps, Input: input})
	if err != nil {
		t.Fatal(err)
	}
	window := record("a[0,10]", 3, 3)
	right := [][]batch.Record{
		stream: {first, second, third}, count: {record("a", 1, 1), record("a", 3, 3)}, windows: {window}, table: {third}, added: nil,
	}
	for _, c := range []struct {
		name             string
		step             int
		got              []batch.Record
		lost, duplicated int64
	}{
		{"nothing wrong", stream, right[stream], 0, 0},
		{"lost records", stream, []batch.Record{second}, 2, 0},
		{"a repeated record", stream, []batch.Record{first, second, second, third}, 0, 1},
		{"a low count", count, []batch.Record{record("a", 1, 3)}, 2, 0},
		{"a high count", count, []batch.Record{record("a", 5, 3)}, 0, 2},
		{"a repeated count", count, []batch.Record{record("a", 3, 3), record("a", 3, 3)}, 0, 1},
		{"a missing window", windows, nil, 3, 0},
		{"a repeated window", windows, []batch.Record{window, window}, 0, 1},
		{"a window with the wrong time", windows, []batch.Record{record(window.Key, 3, 2)}, 1, 0},
		{"an old row", table, []batch.Record{second}, 1, 1},
		{"a stray row", table, []batch.Record{third, record("b", 1, 3)}, 0, 1},
		{"an added step that has missed input", added, []batch.Record{record("a", 2, 3)}, 0, 0},
		{"an added step that has counted twice", added, []batch.Record{record("a", 4, 3)}, 0, 1},
	} {
		got := slices.Clone(right)
		got[c.step] = c.got
		report := compare(subject, expected, got)
		if report.Lost != c.lost || report.Duplicated != c.duplicated || len(report.Findings) > 0 != (c.lost+c.duplicated > 0) {
			t.Errorf("%s: got %+v, want %d lost and %d duplicated", c.name, report, c.lost, c.duplicated)
		}
	}
}
