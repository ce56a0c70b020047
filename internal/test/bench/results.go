package bench

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// The systems.
const (
	Millrace     = "millrace"
	KafkaStreams = "kafka-streams"
	FranzGo      = "franz-go"
	// FromSnapshot is Millrace, restoring from a bucket that is a directory.
	FromSnapshot = "from-snapshot"
)

// Result holds the medians of one system's runs of one workload. One that is not verified has no figures.
type Result struct {
	Workload  string  `json:"workload"`
	System    string  `json:"system"`
	PerSecond float64 `json:"records_per_s"`
	PerCPU    float64 `json:"records_per_cpu_s"`
	PeakMiB   float64 `json:"peak_rss_mib"`
	Verified  bool    `json:"verified"`

	// Slowest and Fastest are the range of PerCPU.
	Slowest float64 `json:"records_per_cpu_s_min"`
	Fastest float64 `json:"records_per_cpu_s_max"`
	// Scale is that of the workload, and Records and Written are the sizes of its input and its output.
	Scale      float64 `json:"scale"`
	Records    int64   `json:"records"`
	Written    int     `json:"records_written"`
	CPUSeconds float64 `json:"cpu_s"`
	// BrokerCPUSeconds is zero if the broker's process is not known.
	BrokerCPUSeconds float64 `json:"broker_cpu_s"`
	Variant          string  `json:"variant,omitempty"`
	// Trials are those that chose the variant, best first.
	Trials []Trial `json:"trials,omitempty"`
	// Problem says why the result is not verified.
	Problem string `json:"problem,omitempty"`

	runs []usage
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

// rate is in records a second. A run too short for the clock counts as one of a millisecond.
func rate(records int64, took time.Duration) float64 {
	return math.Round(float64(records) / max(took, time.Millisecond).Seconds())
}

func summarize(workload string, e *entrant, records int64) Result {
	r := Result{Workload: workload, System: e.System, Variant: e.Variant, Records: records}
	if e.failure != nil {
		r.Problem = e.failure.Error()
		return r
	}
	each := func(figure func(usage) float64) (values []float64) {
		for _, run := range e.runs {
			values = append(values, figure(run))
		}
		return values
	}
	perCPU := each(func(u usage) float64 { return rate(records, u.CPU) })
	r.Verified = true
	r.runs = e.runs
	r.PerCPU = median(perCPU)
	r.Slowest = slices.Min(perCPU)
	r.Fastest = slices.Max(perCPU)
	r.PerSecond = median(each(func(u usage) float64 { return rate(records, u.Wall) }))
	r.PeakMiB = median(each(func(u usage) float64 { return math.Round(u.PeakMiB) }))
	r.Written = int(median(each(func(u usage) float64 { return float64(u.outputs) })))
	r.CPUSeconds = median(each(func(u usage) float64 { return u.CPU.Seconds() }))
	r.BrokerCPUSeconds = median(each(func(u usage) float64 { return u.BrokerCPU.Seconds() }))
	return r
}

// Merge returns the stored results, with those of one workload that has just been measured in place of its own. A ratio thus
// always comes from interleaved runs. Results of another scale are dropped, since a mean over both would say nothing.
func Merge(stored, measured []Result) []Result {
	merged := slices.DeleteFunc(slices.Clone(stored), func(old Result) bool {
		return slices.ContainsFunc(measured, func(r Result) bool { return r.Workload == old.Workload || r.Scale != old.Scale })
	})
	merged = append(merged, measured...)
	places := map[string]int{}
	for i, w := range Workloads(1) {
		places[w.Name] = i
	}
	slices.SortStableFunc(merged, func(a, b Result) int { return places[a.Workload] - places[b.Workload] })
	return merged
}
