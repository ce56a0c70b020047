package app

import (
	"slices"

	"github.com/millrace/millrace/internal/test/replay/batch"
)

// keys is how many keys a Rekey gives. It is odd, so that it does not depend on the branch.
const keys = 23

// plan is a program in the making. Its fields are the indexes of the ledger's steps, for the families to read.
type plan struct {
	steps       []batch.Step
	atLeastOnce bool
	// entries is the input, in the first stage of tasks.
	entries int
	// payments and approvals are its two halves behind repartition topics, in the second stage.
	payments, approvals int
	// postings is their join behind another, and balances counts them, in the third stage.
	postings, balances int
}

// add appends a step that reads the given ones, and returns its index.
func (p *plan) add(s batch.Step, in ...int) int {
	s.In = in
	p.steps = append(p.steps, s)
	return len(p.steps) - 1
}

func (p *plan) repartitioned(in int) int {
	return p.add(batch.Step{Op: batch.Repartition}, p.add(batch.Step{Op: batch.Rekey, N: keys}, in))
}

// ledger is the part that every run has. Its aggregates count, so that a wrong one tells a loss from a duplicate.
func (p *plan) ledger() {
	p.entries = p.add(batch.Step{Op: batch.Stream})
	p.payments = p.repartitioned(p.add(batch.Step{Op: batch.Branch, N: 0}, p.entries))
	p.approvals = p.repartitioned(p.add(batch.Step{Op: batch.Branch, N: 1}, p.entries))
	p.postings = p.repartitioned(p.add(batch.Step{Op: batch.JoinStreams, Join: batch.Inner, After: 2000}, p.payments, p.approvals))
	p.balances = p.add(batch.Step{Op: batch.Aggregate, Fold: batch.Count}, p.postings)
	p.add(batch.Step{Op: batch.Aggregate, Fold: batch.Count, Window: batch.Tumbling, Size: 2000, Final: true}, p.postings)
}

// addition is what a changed topology has as well: a store in tasks that exist, and a stage of its own.
func (p *plan) addition() {
	p.add(batch.Step{Op: batch.Aggregate, Fold: batch.Count, Name: addedPrefix + "store"}, p.payments)
	rekeyed := p.add(batch.Step{Op: batch.Rekey, N: keys}, p.approvals)
	p.add(batch.Step{Op: batch.Aggregate, Fold: batch.Count, Name: addedPrefix + "stage"}, rekeyed)
}

// family is some steps that a run may add to the ledger.
type family struct {
	name string
	add  func(*plan)
}

// families holds every operator that has state. To add one, add its step to a family. A step that reads the ledger's
// steps adds no task. Two topics of users must not meet in a step that depends on time: a task does not wait
// for a topic that it has read to its end, and a broker that is out of reach makes it seem so.
func families() []family {
	return []family{
		{"windows", (*plan).windows},
		{"regrouped-windows", (*plan).regroupedWindows},
		{"joins", (*plan).joins},
		{"tables", (*plan).tables},
		{"processors", (*plan).processors},
		{"calls", (*plan).calls},
		{"rankings", (*plan).rankings},
		{"order", (*plan).order},
	}
}

// Families names the families.
func Families() (names []string) {
	for _, f := range families() {
		names = append(names, f.name)
	}
	return names
}

func newPlan(m Mode) *plan {
	p := &plan{atLeastOnce: m.AtLeastOnce}
	p.ledger()
	for _, f := range families() {
		if slices.Contains(m.Families, f.name) {
			f.add(p)
		}
	}
	return p
}

func (p *plan) windows() {
	hopping := p.add(batch.Step{Op: batch.Aggregate, Fold: batch.Sum, Window: batch.Hopping, Size: 3000, After: 1500}, p.payments)
	p.add(batch.Step{Op: batch.Suppress, Size: 1000}, hopping)
	p.add(batch.Step{Op: batch.Aggregate, Fold: batch.Reduce, Window: batch.Sliding, Size: 1500, Final: true}, p.approvals)
	p.add(batch.Step{Op: batch.Aggregate, Fold: batch.Sum, Window: batch.Session, Size: 1000, Grace: 250, Final: true},
		p.payments, p.approvals)
}

func (p *plan) regroupedWindows() {
	grid := batch.Step{Op: batch.OffsetWindows, Fold: batch.Sum, Window: batch.Tumbling, Size: 2000, N: 300}
	p.add(batch.Step{Op: batch.RegroupWindows, Fold: batch.Sum, Window: batch.Tumbling, N: 5, Final: true}, p.add(grid, p.payments))
	grid.Combine = true
	grid.Final = true
	p.add(grid, p.add(batch.Step{Op: batch.Rekey, N: keys}, p.entries))
	p.add(batch.Step{Op: batch.EarlyWindows, Fold: batch.Sum, Window: batch.Tumbling, Size: 2500}, p.postings)
}

func (p *plan) joins() {
	p.add(batch.Step{Op: batch.JoinStreams, Join: batch.Outer, Size: 500, After: 500}, p.payments, p.approvals)
	versions := p.add(batch.Step{Op: batch.ToTable, History: batch.Forever}, p.approvals)
	p.add(batch.Step{Op: batch.JoinTable, Join: batch.Left, Grace: 500}, p.payments, versions)
	p.add(batch.Step{Op: batch.JoinWait, Join: batch.Left, Size: 1500}, p.payments, versions)
	p.add(batch.Step{Op: batch.JoinGlobal, Join: batch.Left, N: keys}, p.entries, p.add(batch.Step{Op: batch.Global}))
}

func (p *plan) tables() {
	accounts := p.add(batch.Step{Op: batch.Table})
	latest := p.add(batch.Step{Op: batch.ToTable}, p.entries)
	p.add(batch.Step{Op: batch.JoinForeign, Join: batch.Left, N: keys}, latest, accounts)
	kept := p.add(batch.Step{Op: batch.Materialize}, p.add(batch.Step{Op: batch.Filter, N: 5}, latest))
	regrouped := p.add(batch.Step{Op: batch.Regroup, Fold: batch.Sum, N: keys}, kept)
	rekeyed := p.add(batch.Step{Op: batch.Rekey, N: keys}, p.entries)
	combined := p.add(batch.Step{Op: batch.Aggregate, Fold: batch.Count, Combine: true}, rekeyed)
	// These two also put the aggregates in the tasks of the balances.
	both := p.add(batch.Step{Op: batch.JoinTables, Join: batch.Outer}, regrouped, combined)
	p.add(batch.Step{Op: batch.JoinTables, Join: batch.Inner}, both, p.balances)
}

func (p *plan) processors() {
	p.add(batch.Step{Op: batch.Deduplicate, N: 2, Size: 3000}, p.entries)
	p.add(batch.Step{Op: batch.Aggregate, Fold: batch.Sum, TTL: 2500, Every: true}, p.entries)
	// What a task has learnt of a shift is state too.
	p.add(batch.Step{Op: batch.Timers, Size: 1500}, p.add(batch.Step{Op: batch.Shift, Size: 700}, p.payments))
}

func (p *plan) calls() {
	p.add(batch.Step{Op: batch.Async}, p.approvals)
	p.add(batch.Step{Op: batch.Batches, N: 3}, p.entries)
	both := batch.Step{Op: batch.CoProcess}
	if p.atLeastOnce {
		both.Grace = batch.Forever // The step fails on a record that is behind the watermark, as a repeated one is.
	}
	p.add(both, p.payments, p.approvals)
}

func (p *plan) rankings() {
	p.add(batch.Step{Op: batch.TopValues, Window: batch.Tumbling, Size: 8000, Final: true}, p.payments)
	p.add(batch.Step{Op: batch.TopRows, N: 5}, p.balances)
	p.add(batch.Step{Op: batch.TopWindows, Window: batch.Tumbling, Size: 2000, N: 3}, p.approvals)
	p.add(batch.Step{Op: batch.CountDistinct, N: 100}, p.approvals)
}

func (p *plan) order() {
	p.add(batch.Step{Op: batch.InOrder, Grace: 500}, p.postings)
	p.add(batch.Step{Op: batch.Rolling, N: 4, Size: 8000}, p.payments)
	p.add(batch.Step{Op: batch.Pattern, N: batch.FollowedBy, Size: 5000}, p.approvals)
}
