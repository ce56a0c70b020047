// Package audit compares what the releases of `make live` wrote with a batch computation over their input.
// It does no I/O, and shares only the records' types with the application.
package audit

import (
	"fmt"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/test/live/release"
)

// Payment is a record of the input, with its place. Times rise within each partition.
type Payment struct {
	release.Payment
	Partition int32
	Offset    int64
	Time      time.Time
}

// Output is a record of an output topic. Those of one key are in the topic's order.
type Output struct {
	Key string
	release.Result
}

// Cut is the next offset of each input partition. The zero cut is the start of the input.
type Cut [release.InputPartitions]int64

func (c Cut) follows(p Payment) bool { return p.Offset < c[p.Partition] }

// Span is the part of the input for which one release writes the results.
type Span struct {
	Release  release.Release
	From, To Cut
	// Since is where each added store began to count.
	Since map[string]Cut
}

func (s Span) holds(p Payment) bool { return !s.From.follows(p) && s.To.follows(p) }

// Report is what the checks have found. A result with a wrong value counts as duplicated if it holds too
// many payments, and otherwise as lost.
type Report struct {
	Checked, Lost, Duplicated int
	// Findings describes the first few faults.
	Findings []string
}

const mostFindings = 30

// Auditor checks outputs against the whole input.
type Auditor struct {
	Report
	input []Payment
	// subject starts each finding.
	subject string
}

// New returns an auditor that has found nothing.
func New(input []Payment) *Auditor { return &Auditor{input: input} }

// CheckSeries checks the output that a series of releases shared. Each took over where the one before ended,
// and wrote its added stores out.
func (a *Auditor) CheckSeries(spans []Span, output []Output) {
	a.subject = "the output"
	a.checkBalances(spans, output, false)
	a.checkWindows(spans, output)
	for _, span := range spans {
		a.checkAddedStores(span, output)
	}
}

// CheckCopy checks the output of a savepoint that was taken at span.From, restored, and run to the end. Every account
// and every shop must have a payment after the savepoint, since only then does the output show its row.
func (a *Auditor) CheckCopy(name string, span Span, output []Output) {
	a.subject = name
	a.checkBalances([]Span{span}, output, true)
	a.checkWindows([]Span{span}, output)
	a.checkAddedStores(span, output)
}

func (a *Auditor) find(counter *int, format string, args ...any) {
	*counter++
	if len(a.Findings) < mostFindings {
		a.Findings = append(a.Findings, a.subject+": "+fmt.Sprintf(format, args...))
	}
}

func (a *Auditor) compare(what string, got, want release.Tally) {
	a.Checked++
	if got.Count == want.Count && got.Sum == want.Sum {
		return
	}
	counter := &a.Lost
	if got.Count > want.Count {
		counter = &a.Duplicated
	}
	a.find(counter, "%s is %d from %d payments, and should be %d from %d", what, got.Sum, got.Count, want.Sum, want.Count)
}

// tallies is the batch computation: the tally of each key, over the payments that have one.
func (a *Auditor) tallies(key func(Payment) (string, bool)) map[string]release.Tally {
	all := map[string]release.Tally{}
	for _, p := range a.input {
		if k, ok := key(p); ok {
			t := all[k]
			t.Count++
			t.Sum += p.Amount
			all[k] = t
		}
	}
	return all
}

// of returns the records that a step wrote.
func of(step string, output []Output) (own []Output) {
	for _, o := range output {
		if strings.HasPrefix(o.Key, release.Key(step, "")) {
			own = append(own, o)
		}
	}
	return own
}
