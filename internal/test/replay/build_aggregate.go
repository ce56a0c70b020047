package replay

import (
	"cmp"

	"github.com/millrace/millrace/internal/test/replay/batch"
	"github.com/millrace/millrace/streams"
)

func zero() int64 { return 0 }

func plus(a, b int64) int64 { return a + b }

func minus(a, b int64) int64 { return a - b }

func add(_ string, value, sum int64) int64 { return sum + value }

func subtract(_ string, value, sum int64) int64 { return sum - value }

// folds is what a grouped stream has in common with its windowed form.
type folds[T any] interface {
	Count(name string, options ...streams.StepOption) T
	Reduce(name string, reduce func(acc, value int64) int64, options ...streams.StepOption) T
}

// countOrReduce is for the folds other than [batch.Sum], whose method has a type parameter and so fits no interface.
func countOrReduce[T any](name string, s batch.Step, grouped folds[T]) T {
	if s.Fold == batch.Count {
		return grouped.Count(name, storeOptions(s)...)
	}
	return grouped.Reduce(name, plus, storeOptions(s)...)
}

func windowsOf(s batch.Step) streams.Windows {
	if s.Window == batch.Sliding {
		return streams.SlidingWindows(millis(s.Size)).WithGrace(millis(s.Grace))
	}
	return streams.HoppingWindows(millis(s.Size), millis(cmp.Or(s.After, s.Size))).WithGrace(millis(s.Grace))
}

func sessionsOf(s batch.Step) streams.Sessions {
	return streams.SessionWindows(millis(s.Size)).WithGrace(millis(s.Grace))
}

func (a *application) aggregate(name string, s batch.Step, in []built) built {
	var out built
	if len(in) == 2 {
		out = cogroup(name, s, in[0].stream, in[1].stream)
	} else {
		out = group(name, s, in[0].stream.GroupByKey())
	}
	switch s.Window {
	case "":
		out.shape = batch.ATable
	case batch.Session:
		out.shape = batch.AWindowed
		out.windowKeys = streams.SessionSerde(a.strings)
	default:
		out.shape = batch.AWindowed
		out.windowKeys = streams.WindowedSerde(a.strings, windowsOf(s))
	}
	return out
}

func group(name string, s batch.Step, grouped streams.GroupedStream[string, int64]) built {
	sum := s.Fold == batch.Sum
	switch {
	case s.Window == "" && sum:
		return built{table: grouped.Aggregate(name, zero, add, storeOptions(s)...)}
	case s.Window == "":
		return built{table: countOrReduce[table](name, s, grouped)}
	case s.Window == batch.Session && sum:
		return built{windowed: grouped.SessionedBy(sessionsOf(s)).Aggregate(name, zero, add, add, storeOptions(s)...)}
	case s.Window == batch.Session:
		return built{windowed: countOrReduce[windowedTable](name, s, grouped.SessionedBy(sessionsOf(s)))}
	}
	return built{windowed: foldWindows(name, s, grouped.WindowedBy(windowsOf(s)))}
}

func foldWindows(name string, s batch.Step, windowed streams.WindowedStream[string, int64]) windowedTable {
	if s.Fold == batch.Sum {
		return windowed.Aggregate(name, zero, add, storeOptions(s)...)
	}
	return countOrReduce[windowedTable](name, s, windowed)
}

func cogroup(name string, s batch.Step, first, second stream) built {
	both := first.GroupByKey().
		Cogroup("first", func(_ string, value, sum int64) int64 { return sum + s.Fold.Weight(value) }).
		With("second", second.GroupByKey(), func(_ string, value, sum int64) int64 { return sum + s.Fold.Weight(batch.Mapped(value)) })
	switch s.Window {
	case "":
		return built{table: both.Aggregate(name, zero, storeOptions(s)...)}
	case batch.Session:
		return built{windowed: both.SessionedBy(sessionsOf(s)).Aggregate(name, zero, add, storeOptions(s)...)}
	}
	return built{windowed: both.WindowedBy(windowsOf(s)).Aggregate(name, zero, storeOptions(s)...)}
}

func regroup(name string, s batch.Step, from table) table {
	grouped := from.GroupBy(rekeys(s))
	switch s.Fold {
	case batch.Count:
		return grouped.Count(name, storeOptions(s)...)
	case batch.Reduce:
		return grouped.Reduce(name, plus, minus, storeOptions(s)...)
	}
	return grouped.Aggregate(name, zero, add, subtract, storeOptions(s)...)
}
