package nexmark

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
)

// Result is one system's figures for one query: those of Millrace's median run, or of Flink's best.
type Result struct {
	Query    string  `json:"query"`
	System   string  `json:"system"`
	PerCPU   float64 `json:"records_per_cpu_s"`
	PeakMiB  float64 `json:"peak_rss_mib"`
	Verified bool    `json:"verified"`

	Backend   string  `json:"backend,omitzero"`
	Events    int     `json:"events"`
	Outputs   int     `json:"outputs"`
	CPU       float64 `json:"cpu_s"`
	BrokerCPU float64 `json:"broker_cpu_s,omitzero"`
	// Runs holds the records a CPU-second of each run with that backend, in order.
	Runs []float64 `json:"runs,omitempty"`
	// Error says why the result is not verified.
	Error string `json:"error,omitzero"`
}

func (h *Harness) summarize(query, system string, runs []sample, failure error) Result {
	result := Result{Query: query, System: system, Events: h.Events}
	if failure != nil {
		result.Error = failure.Error()
		fmt.Fprintf(h.Progress, "%-4s %-8s failed: %s\n", query, system, result.Error)
		return result
	}
	sorted := slices.SortedFunc(slices.Values(runs), byCPU)
	chosen := sorted[len(sorted)/2]
	if system == Flink {
		// Flink gets faster as it warms up, so a median would count a colder run against it.
		chosen = sorted[0]
	}
	perCPU := func(s sample) float64 { return math.Round(float64(h.input().Len()) / s.CPU.Seconds()) }
	result.PerCPU = perCPU(chosen)
	result.PeakMiB = math.Round(chosen.PeakMiB)
	result.Verified = true
	result.Backend = chosen.backend
	result.Outputs = chosen.outputs
	result.CPU = chosen.CPU.Seconds()
	result.BrokerCPU = chosen.BrokerCPU.Seconds()
	for _, run := range runs {
		if run.backend == chosen.backend {
			result.Runs = append(result.Runs, perCPU(run))
		}
	}
	return result
}

// Save adds results to nexmark.json in a directory, in place of those for the same
// query and system, and draws nexmark.svg again. It returns all that the file then holds.
func Save(dir string, results []Result) (all []Result, _ error) {
	file := filepath.Join(dir, "nexmark.json")
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &all)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the earlier results in %s, which you may delete: %w", file, err)
	}
	for _, result := range results {
		all = slices.DeleteFunc(all, func(old Result) bool { return old.Query == result.Query && old.System == result.System })
		all = append(all, result)
	}
	queries := Queries()
	slices.SortFunc(all, func(a, b Result) int {
		return cmp.Or(cmp.Compare(slices.Index(queries, a.Query), slices.Index(queries, b.Query)), cmp.Compare(b.System, a.System))
	})
	data, err = json.Marshal(all, jsontext.Multiline(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	// The file gets its name last, so that an interrupted write loses no result.
	if err := os.WriteFile(file+".partial", append(data, '\n'), 0o644); err != nil {
		return nil, err
	}
	return all, errors.Join(os.Rename(file+".partial", file), os.WriteFile(filepath.Join(dir, "nexmark.svg"), []byte(svg(all)), 0o644))
}
