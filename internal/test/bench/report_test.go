package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
)

func result(workload, system string, perCPU, peakMiB float64) Result {
	return Result{
		Workload: workload, System: system, PerSecond: perCPU, PerCPU: perCPU, Slowest: perCPU, Fastest: perCPU, PeakMiB: peakMiB,
		CPUSeconds: 1e6 / perCPU, BrokerCPUSeconds: 1, Scale: 1, Verified: true,
	}
}

func wantInReport(t *testing.T, results []Result, parts ...string) {
	t.Helper()
	var report strings.Builder
	WriteReport(&report, results)
	for _, part := range parts {
		if !strings.Contains(report.String(), part) {
			t.Errorf("no %q in:\n%s", part, &report)
		}
	}
}

func TestTheReportGivesMeansAndTheLeastRatioButNoMeanWithoutAFailedWorkload(t *testing.T) {
	results := []Result{
		result("copy", Millrace, 1e6, 100), result("copy", FranzGo, 1.25e6, 50), result("copy", KafkaStreams, 125e3, 200),
		result("count", Millrace, 1e5, 100), result("count", KafkaStreams, 2e5, 800),
	}
	wantInReport(t, results, "| `copy` | 1,000 (1,000–1,000) | 1.0 s (100%) | 125 (125–125) |",
		"2.00 times the records a CPU-second, in 0.25 of the memory", "0.50, on `count`", "reaches 80%", "for both, the mean is 1.57")
	results[3] = Result{Workload: "count", System: Millrace, Problem: "wrong output"}
	wantInReport(t, results, "| Geometric mean |  |  |  |  |  | – |", "**millrace failed `count`:** wrong output")
}

func TestARestoreFromSnapshotsIsInNoMean(t *testing.T) {
	results := []Result{
		result("restore", Millrace, 2e5, 1), result("restore", FromSnapshot, 1e6, 1), result("restore", KafkaStreams, 1e5, 1),
	}
	for i := range results {
		results[i].Records = 1e6
	}
	wantInReport(t, results, "2.00 times the records a CPU-second", "| kafka-streams | 10.00 | 0.100 | 10.00 | 0.100 |")
}

func TestARerunReplacesOnlyItsWorkloadUnlessTheScaleDiffers(t *testing.T) {
	stored := []Result{result("copy", Millrace, 1, 1), result("copy", KafkaStreams, 1, 1), result("session", Millrace, 1, 1)}
	again := result("copy", Millrace, 2, 2)
	merged := func() (rows []string) {
		for _, r := range Merge(stored, []Result{again}) {
			rows = append(rows, fmt.Sprint(r.Workload, " ", r.System, " ", r.PerCPU))
		}
		return rows
	}
	apptest.Equal(t, merged(), []string{"copy millrace 2", "session millrace 1"})
	again.Scale = 0.1
	apptest.Equal(t, merged(), []string{"copy millrace 2"})
}
