package bench

import (
	"fmt"
	"io"
	"math"
)

// WriteCost prints how much more CPU and time one contender took than another. It
// pairs their runs by round, since the machine's speed drifts by more than a small cost.
func WriteCost(w io.Writer, base, other Result) {
	fmt.Fprintf(w, "\n%s against %s, in %d pairs of runs, with a 95%% interval:\n", other.System, base.System, len(base.runs))
	for _, measure := range []struct {
		name string
		of   func(usage) float64
	}{{"CPU", func(u usage) float64 { return u.CPU.Seconds() }}, {"time", func(u usage) float64 { return u.Wall.Seconds() }}} {
		var ratios []float64
		for i, run := range base.runs {
			ratios = append(ratios, measure.of(other.runs[i])/measure.of(run))
		}
		low, mean, high := geometricMean(ratios)
		fmt.Fprintf(w, "%-4s %+.1f%% (%+.1f%% to %+.1f%%)\n", measure.name, 100*(mean-1), 100*(low-1), 100*(high-1))
	}
}

// geometricMean has two standard errors on each side, which is 95% for some dozens of values.
func geometricMean(values []float64) (low, mean, high float64) {
	n, centre, squares := float64(len(values)), 0.0, 0.0
	for _, v := range values {
		centre += math.Log(v) / n
	}
	for _, v := range values {
		squares += (math.Log(v) - centre) * (math.Log(v) - centre)
	}
	margin := 2 * math.Sqrt(squares/(n-1)/n)
	return math.Exp(centre - margin), math.Exp(centre), math.Exp(centre + margin)
}
