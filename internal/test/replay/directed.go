package replay

import (
	"cmp"
	"slices"

	"github.com/millrace/millrace/internal/test/replay/batch"
)

// Directed is a program that is written by hand, for a path on which time is easily lost.
type Directed struct {
	Name string
	batch.Program
}

// series returns records for a source, one every so often from a time on, with each key in turn.
func series(source, count int, from, every int64) []batch.Input {
	var input []batch.Input
	for i := range int64(count) {
		r := batch.Record{Key: batch.Key(i), Value: 1 + i, Time: firstTime + from + i*every}
		input = append(input, batch.Input{Source: source, Record: r})
	}
	return input
}

func inOrder(inputs ...[]batch.Input) []batch.Input {
	return slices.SortedStableFunc(slices.Values(slices.Concat(inputs...)), func(a, b batch.Input) int {
		return cmp.Compare(a.Time, b.Time)
	})
}

func windowedCount(from int, size int64, final bool) batch.Step {
	return batch.Step{Op: batch.Aggregate, In: []int{from}, Fold: batch.Count, Window: batch.Tumbling, Size: size, Final: final}
}

// DirectedPrograms returns those that run before the random ones.
func DirectedPrograms() []Directed {
	source := batch.Step{Op: batch.Stream}
	rekey := func(from int, keys int64) batch.Step { return batch.Step{Op: batch.Rekey, In: []int{from}, N: keys} }
	shifted := func(by int64) batch.Program {
		return batch.Program{
			Steps: []batch.Step{source, {Op: batch.Shift, In: []int{0}, Size: by}, rekey(1, 5), windowedCount(2, 50, true)},
			Input: series(0, 60, 0, 10),
		}
	}
	sharingName := windowedCount(2, 60, false)
	sharingName.Name = "x"
	return []Directed{
		{"rekeyed-table", batch.Program{
			Steps: []batch.Step{
				source, rekey(0, 0), {Op: batch.ToTable, In: []int{1}}, source, {Op: batch.JoinTable, In: []int{3, 2}, Join: batch.Left},
			},
			Input: inOrder(series(0, batch.Keys, 0, 1), series(3, 8, 3600, 1)),
		}},
		{"foreign-key-then-window", batch.Program{
			Steps: []batch.Step{
				{Op: batch.Table}, {Op: batch.Table}, {Op: batch.JoinForeign, In: []int{1, 0}, Join: batch.Inner, N: 8},
				{Op: batch.ToStream, In: []int{2}}, rekey(3, 3), windowedCount(4, 20, false),
			},
			Input: inOrder(series(0, 8, 0, 1), series(1, batch.Keys, 100, 10)),
		}},
		{"unmatched-then-window", batch.Program{
			Steps: []batch.Step{
				source, source, {Op: batch.JoinStreams, In: []int{0, 1}, Join: batch.Left, Size: 300, After: 300},
				windowedCount(2, 60, false),
			},
			Input: inOrder(series(0, 12, 10, 110), series(1, 12, 121, 110)[1:]),
		}},
		{"sparse-keys", batch.Program{
			Steps: []batch.Step{source, rekey(0, 8), windowedCount(1, 1000, true)},
			Input: series(0, 8, 0, 1),
		}},
		{"shift-back", shifted(-3600)},
		{"shift-forward", shifted(3600)},
		{"shared-name", batch.Program{
			Steps: []batch.Step{
				source, source, {Op: batch.JoinStreams, Name: "x", In: []int{0, 1}, Join: batch.Inner, Size: 10, After: 10}, sharingName,
			},
			Input: inOrder(series(0, 2, 18, 3), series(1, 1, 19, 0)),
		}},
	}
}
