package bench

import "github.com/millrace/millrace/internal/test/bench/subject"

// Study is a workload that only Millrace runs, in one or more ways.
type Study struct {
	Workload   Workload
	Contenders []Contender
}

// Studies vary one thing at a time. Ours and cgo are Millrace built without cgo and with it.
func Studies(scale float64, ours, cgo Contender) []Study {
	records := int(1_500_000 * scale)
	vary := func(system, variant string, workers int) Contender {
		c := ours
		c.System = system
		c.Variant = variant
		c.Workers = workers
		return c
	}
	wide := counting("partitions-x10", records, keys)
	wide.Partitions *= 10
	hot := Workload{Name: "hot-key", Topology: "regroup", Table: true, Hops: 2, Fill: hotKey(records, 1000)}.withDefaults()
	all := Workloads(scale)
	return []Study{
		{counting("count", records, keys), []Contender{ours, vary("one worker", "", 1), cgo}},
		{counting("input-x10", 10*records, keys), []Contender{ours}},
		{counting("keys-x10", records, 10*keys), []Contender{ours}},
		{wide, []Contender{ours}},
		{all[2], []Contender{ours, cgo}},
		{hot, []Contender{ours, vary("with Combine", subject.Combined, ours.Workers)}},
	}
}

// MetricsStudy is the count workload, without metrics and with them.
func MetricsStudy(scale float64, ours Contender) Study {
	metered := ours
	metered.System = "with metrics"
	metered.Variant = subject.Metered
	return Study{Workloads(scale)[1], []Contender{ours, metered}}
}
