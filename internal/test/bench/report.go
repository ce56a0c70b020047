package bench

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

// The systems.
const (
	Millrace     = "millrace"
	KafkaStreams = "kafka-streams"
	FranzGo      = "franz-go"
)

// Result holds the medians of one system's runs of one workload.
type Result struct {
	Workload  string  `json:"workload"`
	System    string  `json:"system"`
	PerSecond float64 `json:"records_per_s"`
	PerCPU    float64 `json:"records_per_cpu_s"`
	PeakMiB   float64 `json:"peak_rss_mib"`
	Verified  bool    `json:"verified"`

	variant string
	outputs int
	runs    []usage
	// slowest and fastest are the range of PerCPU.
	slowest, fastest float64
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func summarize(workload string, e *entrant, records int64) Result {
	var perSecond, perCPU, peaks []float64
	var outputs []int
	for _, run := range e.runs {
		outputs = append(outputs, run.outputs)
		perSecond = append(perSecond, math.Round(float64(records)/run.wall.Seconds()))
		perCPU = append(perCPU, math.Round(float64(records)/run.cpu.Seconds()))
		peaks = append(peaks, math.Round(run.peakMiB))
	}
	return Result{
		Workload: workload, System: e.System, PerSecond: median(perSecond), PerCPU: median(perCPU),
		PeakMiB: median(peaks), Verified: e.correct,
		variant: e.Variant, runs: e.runs, outputs: median(outputs), slowest: slices.Min(perCPU), fastest: slices.Max(perCPU),
	}
}

// WriteTable prints results as Markdown, with rates in thousands.
func WriteTable(w io.Writer, results []Result) {
	fmt.Fprint(w, "\n| Workload | System | k records/CPU-s (range) | k records/s | Peak "+
		"MiB | k written | Verified |\n| --- | --- | --- | --- | --- | --- | --- |\n")
	for _, r := range results {
		fmt.Fprintf(w, "| %s | %s | %.0f (%.0f–%.0f) | %.0f | %.0f | %d | %t |\n", r.Workload, strings.TrimSpace(r.System+" "+r.variant),
			r.PerCPU/1000, r.slowest/1000, r.fastest/1000, r.PerSecond/1000, r.PeakMiB, r.outputs/1000, r.Verified)
	}
}

// matches pairs each of Millrace's results with that of Kafka Streams.
func matches(results []Result) (pairs [][2]Result) {
	for _, ours := range results {
		theirs := slices.IndexFunc(results, func(r Result) bool { return r.Workload == ours.Workload && r.System == KafkaStreams })
		if ours.System == Millrace && theirs >= 0 {
			pairs = append(pairs, [2]Result{ours, results[theirs]})
		}
	}
	return pairs
}

// WriteRatios prints Millrace's figures as multiples of those of Kafka Streams.
func WriteRatios(w io.Writer, results []Result) {
	pairs := matches(results)
	if len(pairs) == 0 {
		return
	}
	fmt.Fprint(w, "\n| Millrace ÷ Kafka Streams | Records/CPU-s | Records/s | Peak memory |\n| --- | --- | --- | --- |\n")
	const row = "| %s | %.2f | %.2f | %.2f |\n"
	var columns [3][]float64
	for _, p := range pairs {
		ratios := [3]float64{p[0].PerCPU / p[1].PerCPU, p[0].PerSecond / p[1].PerSecond, p[0].PeakMiB / p[1].PeakMiB}
		fmt.Fprintf(w, row, p[0].Workload, ratios[0], ratios[1], ratios[2])
		for i, ratio := range ratios {
			columns[i] = append(columns[i], ratio)
		}
	}
	var mean [3]float64
	for i, column := range columns {
		_, mean[i], _ = geometricMean(column)
	}
	fmt.Fprintf(w, row, "Geometric mean", mean[0], mean[1], mean[2])
}

// WriteLatencies prints the medians of the runs' percentiles, and the range of the 99th.
func WriteLatencies(w io.Writer, results []Latency) {
	fmt.Fprint(w, "\n| Latency | p50 | p99 (range) |\n| --- | --- | --- |\n")
	for _, r := range results {
		fmt.Fprintf(w, "| %s | %v | %v (%v–%v) |\n", r.System, median(r.P50), median(r.P99), slices.Min(r.P99), slices.Max(r.P99))
	}
}

// Chart draws both systems' records a CPU-second and peak memory as SVG.
func Chart(results []Result) string {
	const rowHeight, barHeight, top, longest = 44, 16, 64, 250
	colours, pairs := [2]string{"#0b6e99", "#b8bcc4"}, matches(results)
	var svg strings.Builder
	label := func(x, y float64, text string) {
		fmt.Fprintf(&svg, "<text x=\"%.0f\" y=\"%.0f\">%s</text>\n", x, y, text)
	}
	bar := func(x, y, width float64, system int) {
		fmt.Fprintf(&svg, "<rect x=\"%.0f\" y=\"%.0f\" width=\"%.0f\" height=\"%d\" fill=\"%s\"/>\n",
			x, y, width, barHeight, colours[system])
	}
	fmt.Fprintf(&svg, "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"760\" height=\"%d\" "+
		"font-family=\"sans-serif\" font-size=\"13\">\n", top+rowHeight*len(pairs))
	svg.WriteString("<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n")
	for system, name := range []string{"Millrace", "Kafka Streams"} {
		bar(float64(110+110*system), 8, barHeight, system)
		label(float64(132+110*system), 21, name)
	}
	panel := func(x float64, title string, value func(Result) float64) {
		most := 0.0
		for _, p := range pairs {
			most = max(most, value(p[0]), value(p[1]))
		}
		label(x, top-12, title)
		for i, p := range pairs {
			for system, r := range p {
				y, width := float64(top+rowHeight*i+barHeight*system), longest*value(r)/most
				bar(x, y, width, system)
				label(x+width+5, y+13, fmt.Sprintf("%.0f", value(r)))
			}
		}
	}
	panel(110, "Thousands of records a CPU-second", func(r Result) float64 { return r.PerCPU / 1000 })
	panel(450, "Peak resident memory, MiB", func(r Result) float64 { return r.PeakMiB })
	for i, p := range pairs {
		label(10, float64(top+rowHeight*i+20), p[0].Workload)
	}
	return svg.String() + "</svg>\n"
}
