package parity

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// Tally is the outcome of a run.
type Tally struct {
	Topologies, Cases int
	// Differences counts the cases with a difference that no allowance covers.
	Differences int
	// Inputs counts events.
	Inputs int
	// Outputs and Changelog count Java's records, and Uncompared those of them that an allowance left out.
	Outputs, Changelog, Uncompared int
	// Coalesced counts the cases that also ran with coalescing, and Saved the records that they then did not write.
	Coalesced, Saved int
	// Allowed counts the cases in which each allowance applied.
	Allowed map[string]int
}

// Each sends cases to Java, and passes each on with its answer.
func (j *Java) Each(cases []Case, handle func(Case, Answer) error) error {
	go func() {
		for _, c := range cases {
			if j.Send(c) != nil {
				return // The JVM has ended, which Receive reports.
			}
		}
	}()
	for _, c := range cases {
		answer, err := j.Receive()
		if err == nil {
			err = handle(c, answer)
		}
		if err != nil {
			return fmt.Errorf("%v: %w", c, err)
		}
	}
	return nil
}

// Cases returns a topology's corner cases, and its first cases for each of some consecutive seeds.
func Cases(t Topology, firstSeed uint64, seeds, count int) []Case {
	cases := cornerCases(t)
	for seed := range uint64(seeds) {
		for number := range count {
			cases = append(cases, Generate(t, firstSeed+seed, number))
		}
	}
	return cases
}

// Check compares cases of one topology. It logs a line, and the shortest report of a difference.
func (tally *Tally) Check(java *Java, t Topology, cases []Case, log io.Writer) error {
	before, shortest := *tally, ""
	err := java.Each(cases, func(c Case, answer Answer) error {
		ours := Millrace(c)
		verdict := Compare(t, c, answer, ours)
		if verdict.Report == "" && c.CommitEvery > 0 {
			coalesced := Coalesced(c)
			verdict.Report = CompareCoalesced(t, c, ours, coalesced)
			tally.Coalesced++
			tally.Saved += ours.records() - coalesced.records()
		}
		tally.count(c, answer, verdict)
		if report := verdict.Report; report != "" {
			tally.Differences++
			if shortest == "" || len(report) < len(shortest) {
				shortest = report
			}
		}
		return nil
	})
	tally.Topologies++
	fmt.Fprintf(log, "%-32s %7d outputs %7d changelog records %4d differences\n%s", t.Name,
		tally.Outputs-before.Outputs, tally.Changelog-before.Changelog, tally.Differences-before.Differences, shortest)
	return err
}

func (tally *Tally) count(c Case, java Answer, verdict Verdict) {
	tally.Cases++
	tally.Inputs += len(c.Events)
	tally.Uncompared += verdict.Uncompared
	for _, m := range slices.Concat(java.Trace...) {
		if m.logged() {
			tally.Changelog++
		} else {
			tally.Outputs++
		}
	}
	for _, name := range verdict.Used {
		if tally.Allowed == nil {
			tally.Allowed = map[string]int{}
		}
		tally.Allowed[name]++
	}
}

func (m Message) logged() bool { return strings.HasSuffix(m.Topic, changelogSuffix) }

func (m Message) output() bool { return !m.logged() }

// String ends with the run's verdict.
func (tally *Tally) String() string {
	var out strings.Builder
	for _, name := range slices.Sorted(maps.Keys(tally.Allowed)) {
		fmt.Fprintf(&out, "deliberate difference %s: allowed in %d cases\n", name, tally.Allowed[name])
	}
	fmt.Fprintf(&out, "%d input events gave %d outputs and %d changelog records, of which %d were not compared\n",
		tally.Inputs, tally.Outputs, tally.Changelog, tally.Uncompared)
	fmt.Fprintf(&out, "%d long cases also ran with coalescing, which saved %d records\n", tally.Coalesced, tally.Saved)
	fmt.Fprintf(&out, "parity: %d topologies, %d cases, %d differences", tally.Topologies, tally.Cases, tally.Differences)
	return out.String()
}
