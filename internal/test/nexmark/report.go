package nexmark

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/test/bench/chart"
)

// pair holds both systems' results for a query. A missing one is zero.
type pair struct {
	query           string
	millrace, flink Result
}

func pairsOf(results []Result) (pairs []pair) {
	for _, query := range Queries() {
		p := pair{query: query}
		for _, r := range results {
			if r.Query == query && r.System == Millrace {
				p.millrace = r
			} else if r.Query == query {
				p.flink = r
			}
		}
		if p.millrace.Query != "" || p.flink.Query != "" {
			pairs = append(pairs, p)
		}
	}
	return pairs
}

// comparable reports whether both results are right, and from the same input.
func (p pair) comparable() bool {
	return p.millrace.Verified && p.flink.Verified && p.millrace.Events == p.flink.Events
}

func (p pair) speed() float64  { return p.millrace.PerCPU / p.flink.PerCPU }
func (p pair) memory() float64 { return p.millrace.PeakMiB / p.flink.PeakMiB }

// speedWithBroker is the ratio of speeds if each system pays for the broker's CPU as well.
func (p pair) speedWithBroker() float64 {
	return (p.flink.CPU + p.flink.BrokerCPU) / (p.millrace.CPU + p.millrace.BrokerCPU)
}

func geometricMean(pairs []pair, ratio func(pair) float64) float64 {
	sum := 0.0
	for _, p := range pairs {
		sum += math.Log(ratio(p))
	}
	return math.Exp(sum / float64(len(pairs)))
}

// WriteTable prints results as Markdown, with rates in thousands.
func WriteTable(w io.Writer, results []Result) {
	fmt.Fprint(w, "\n| Query | A CPU-second: Millrace | Flink | Ratio | Flink's state | Peak MiB | Broker's CPU-s |\n"+
		"| --- | --- | --- | --- | --- | --- | --- |\n")
	var compared []pair
	var notes []string
	for _, p := range pairsOf(results) {
		ratio, flinkRate, backend := "", rateCell(p.flink), p.flink.Backend
		sql, _ := sqlOf(p.query) // A test reads the SQL of every query.
		switch {
		case p.comparable():
			compared = append(compared, p)
			ratio = fmt.Sprintf("%.2f", p.speed())
		case sql.unsupported != "":
			flinkRate = "cannot run"
			notes = append(notes, fmt.Sprintf("Flink cannot run %s, which is left out of the means: %s.", p.query, sql.unsupported))
		case p.millrace.Verified && p.flink.Verified:
			notes = append(notes, fmt.Sprintf("The runs of %s read different numbers of events, so they are not compared.", p.query))
		}
		if sql.stateless {
			backend = "none"
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s | %s | %s and %s | %s and %s |\n", p.query, rateCell(p.millrace), flinkRate, ratio, backend,
			cell("%.0f", p.millrace.PeakMiB), cell("%.0f", p.flink.PeakMiB),
			cell("%.1f", p.millrace.BrokerCPU), cell("%.1f", p.flink.BrokerCPU))
	}
	if len(compared) > 0 {
		fmt.Fprintf(w, "| Geometric mean of %d ratios | | | %.2f | | %.2f | |\n",
			len(compared), geometricMean(compared, pair.speed), geometricMean(compared, pair.memory))
		least := slices.MinFunc(compared, func(a, b pair) int { return cmp.Compare(a.speed(), b.speed()) })
		notes = append(notes, fmt.Sprintf("The least ratio is %.2f, on %s.", least.speed(), least.query))
		if !slices.ContainsFunc(compared, func(p pair) bool { return p.millrace.BrokerCPU == 0 || p.flink.BrokerCPU == 0 }) {
			mean := geometricMean(compared, pair.speedWithBroker)
			notes = append(notes, fmt.Sprintf("With the broker's CPU added to each system's, the mean is %.2f.", mean))
		}
	}
	fmt.Fprintln(w)
	for _, note := range notes {
		fmt.Fprintln(w, "-", note)
	}
}

func cell(format string, value float64) string {
	if value == 0 {
		return "–"
	}
	return fmt.Sprintf(format, value)
}

func rateCell(r Result) string {
	switch {
	case r.Query == "":
		return "not run"
	case !r.Verified:
		return "failed"
	case len(r.Runs) < 2:
		return fmt.Sprintf("%.0f", r.PerCPU/1000)
	}
	return fmt.Sprintf("%.0f (%.0f–%.0f)", r.PerCPU/1000, slices.Min(r.Runs)/1000, slices.Max(r.Runs)/1000)
}

func svg(results []Result) string {
	speed := chart.Panel{Title: "Thousands of events a CPU-second"}
	memory := chart.Panel{Title: "Peak resident memory, MiB", LowerIsBetter: true}
	var rows []string
	for _, p := range pairsOf(results) {
		rows = append(rows, p.query)
		speed.Values = append(speed.Values, [2]float64{p.millrace.PerCPU / 1000, p.flink.PerCPU / 1000})
		memory.Values = append(memory.Values, [2]float64{p.millrace.PeakMiB, p.flink.PeakMiB})
	}
	return chart.Chart{Systems: [2]string{"Millrace", "Flink"}, Rows: rows, Panels: []chart.Panel{speed, memory}}.SVG()
}
