package bench

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/test/bench/chart"
)

// match is Millrace's result of a workload, and another system's.
type match struct{ ours, theirs Result }

func matches(results []Result, system string) (found []match) {
	for _, ours := range results {
		theirs := slices.IndexFunc(results, func(r Result) bool { return r.Workload == ours.Workload && r.System == system })
		if ours.System == Millrace && theirs >= 0 {
			found = append(found, match{ours, results[theirs]})
		}
	}
	return found
}

func (m match) verified() bool  { return m.ours.Verified && m.theirs.Verified }
func (m match) speed() float64  { return m.ours.PerCPU / m.theirs.PerCPU }
func (m match) rate() float64   { return m.ours.PerSecond / m.theirs.PerSecond }
func (m match) memory() float64 { return m.ours.PeakMiB / m.theirs.PeakMiB }

func (m match) speedWithBroker() float64 {
	return (m.theirs.CPUSeconds + m.theirs.BrokerCPUSeconds) / (m.ours.CPUSeconds + m.ours.BrokerCPUSeconds)
}

// speedRange is in thousands of records a CPU-second.
func (r Result) speedRange() string {
	if !r.Verified {
		return "failed"
	}
	return fmt.Sprintf("%s (%s–%s)", thousands(r.PerCPU), thousands(r.Slowest), thousands(r.Fastest))
}

// brokerCPU is the broker's CPU time as a share of the application's.
func (r Result) brokerCPU() string {
	if r.BrokerCPUSeconds == 0 {
		return "–"
	}
	return fmt.Sprintf("%.1f s (%.0f%%)", r.BrokerCPUSeconds, 100*r.BrokerCPUSeconds/r.CPUSeconds)
}

func thousands(value float64) string {
	digits := fmt.Sprintf("%.0f", value/1000)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func writeRow(w io.Writer, cells ...string) { fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | ")) }

func writeHeader(w io.Writer, titles ...string) {
	fmt.Fprintln(w)
	writeRow(w, titles...)
	writeRow(w, slices.Repeat([]string{"---"}, len(titles))...)
}

// WriteReport prints results as Markdown, with records in thousands.
func WriteReport(w io.Writer, results []Result) {
	if found := matches(results, KafkaStreams); len(found) > 0 {
		writeTrials(w, results)
		writeSpeeds(w, found)
		writeCosts(w, found)
		writeSummary(w, found)
	} else {
		writeResults(w, results)
	}
	writeSnapshotRestore(w, results)
	for _, m := range matches(results, FranzGo) {
		if m.verified() {
			fmt.Fprintf(w, "- A bare franz-go loop copies %s thousand records a CPU-second, so Millrace reaches %.0f%% of it.\n",
				m.theirs.speedRange(), 100*m.speed())
		}
	}
	for _, r := range results {
		if !r.Verified {
			fmt.Fprintf(w, "- **%s failed `%s`:** %s\n", r.System, r.Workload, r.Problem)
		}
		for _, t := range r.Trials {
			if t.Problem != "" {
				fmt.Fprintf(w, "- The variant %s was ruled out of `%s`: %s\n", t.Variant, r.Workload, t.Problem)
			}
		}
	}
}

// writeResults is for results that have no counterpart in Kafka Streams.
func writeResults(w io.Writer, results []Result) {
	writeHeader(w, "Workload", "System", "A CPU-second", "A second", "Broker's CPU", "Peak MiB", "Written")
	for _, r := range results {
		writeRow(w, "`"+r.Workload+"`", strings.TrimSpace(r.System+" "+r.Variant), r.speedRange(), thousands(r.PerSecond),
			r.brokerCPU(), fmt.Sprint(r.PeakMiB), thousands(float64(r.Written)))
	}
	fmt.Fprintln(w)
}

func writeTrials(w io.Writer, results []Result) {
	tried := slices.DeleteFunc(slices.Clone(results), func(r Result) bool { return len(r.Trials) == 0 })
	if len(tried) == 0 {
		return
	}
	writeHeader(w, "Workload", "Kafka Streams' variants in their trials: the median a CPU-second, and the number of runs")
	for _, r := range tried {
		var cells []string
		for _, t := range r.Trials {
			outcome := fmt.Sprintf("%s (%d)", thousands(median(t.PerCPU)), len(t.PerCPU))
			if t.Problem != "" {
				outcome = "failed"
			} else if median(t.PerCPU) == 0 {
				outcome = "too slow to finish"
			}
			cells = append(cells, t.Variant+" "+outcome)
		}
		writeRow(w, "`"+r.Workload+"`", strings.Join(cells, "; "))
	}
}

func writeSpeeds(w io.Writer, found []match) {
	writeHeader(w, "Workload", "A CPU-second: Millrace", "Broker's CPU", "Kafka Streams", "Broker's CPU", "Its variant", "Ratio")
	for _, m := range found {
		writeRow(w, "`"+m.ours.Workload+"`", m.ours.speedRange(), m.ours.brokerCPU(), m.theirs.speedRange(), m.theirs.brokerCPU(),
			cmp.Or(m.theirs.Variant, "–"), meanRatio(match.speed, m))
	}
	writeRow(w, "Geometric mean", "", "", "", "", "", meanRatio(match.speed, found...))
}

func writeCosts(w io.Writer, found []match) {
	writeHeader(w, "Workload", "A second: Millrace and Kafka Streams", "Ratio", "Peak MiB", "Ratio", "Written")
	for _, m := range found {
		writeRow(w, "`"+m.ours.Workload+"`", thousands(m.ours.PerSecond)+" and "+thousands(m.theirs.PerSecond), meanRatio(match.rate, m),
			fmt.Sprint(m.ours.PeakMiB, " and ", m.theirs.PeakMiB), meanRatio(match.memory, m),
			thousands(float64(m.ours.Written))+" and "+thousands(float64(m.theirs.Written)))
	}
	writeRow(w, "Geometric mean", "", meanRatio(match.rate, found...), "", meanRatio(match.memory, found...), "")
	fmt.Fprintln(w)
}

// meanRatio gives no mean if a workload failed, since one without it could flatter.
func meanRatio(ratio func(match) float64, found ...match) string {
	var ratios []float64
	for _, m := range found {
		if !m.verified() {
			return "–"
		}
		ratios = append(ratios, ratio(m))
	}
	_, mean, _ := geometricMean(ratios)
	return fmt.Sprintf("%.2f", mean)
}

func writeSummary(w io.Writer, found []match) {
	if slices.ContainsFunc(found, func(m match) bool { return !m.verified() }) {
		return
	}
	least := slices.MinFunc(found, func(a, b match) int { return cmp.Compare(a.speed(), b.speed()) })
	fmt.Fprintf(w, "- Over %d of the %d workloads, Millrace does %s times the records a CPU-second, in %s of the memory. "+
		"The least ratio is %.2f, on `%s`.\n", len(found), len(Workloads(1)),
		meanRatio(match.speed, found...), meanRatio(match.memory, found...), least.speed(), least.ours.Workload)
	if least.ours.BrokerCPUSeconds > 0 {
		fmt.Fprintf(w, "- With the broker's CPU counted for both, the mean is %s.\n", meanRatio(match.speedWithBroker, found...))
	}
}

// WriteLatencies prints the medians of the runs' percentiles, and the range of the 99th.
func WriteLatencies(w io.Writer, results []Latency) {
	if len(results) == 0 {
		return
	}
	writeHeader(w, "Latency", "p50", "p99")
	for _, r := range results {
		writeRow(w, strings.TrimSpace(r.System+" "+r.Variant), fmt.Sprint(median(r.P50), " ms"),
			fmt.Sprintf("%d ms (%d–%d)", median(r.P99), slices.Min(r.P99), slices.Max(r.P99)))
	}
}

// Chart draws both systems' records a CPU-second and peak memory as SVG.
func Chart(results []Result) string {
	speed := chart.Panel{Title: "Thousands of records a CPU-second"}
	memory := chart.Panel{Title: "Peak resident memory, MiB", LowerIsBetter: true}
	var rows []string
	for _, m := range matches(results, KafkaStreams) {
		rows = append(rows, m.ours.Workload)
		speed.Values = append(speed.Values, [2]float64{m.ours.PerCPU / 1000, m.theirs.PerCPU / 1000})
		memory.Values = append(memory.Values, [2]float64{m.ours.PeakMiB, m.theirs.PeakMiB})
	}
	return chart.Chart{Systems: [2]string{"Millrace", "Kafka Streams"}, Rows: rows, Panels: []chart.Panel{speed, memory}}.SVG()
}
