package parity

import (
	"context"

	"github.com/millrace/millrace/streams"
)

type (
	optional    = streams.Optional[string]
	globalTable = streams.GlobalTable[string, string]
)

func pair(left, right string) string { return left + "&" + right }

func leftPair(left string, right optional) string { return pair(left, right.Or("null")) }

func outerPair(left, right optional) string { return leftPair(left.Or("null"), right) }

func reference(_, value string) (string, bool) { return letter(value), !erases(value) }

// joinStep takes the right side of a join from the top of the stack.
func (p *program) joinStep(step string) bool {
	switch step {
	case "joinTable":
		right := p.table()
		p.push(p.stream().JoinTable(p.name, right, pair, p.joinGrace()...))
	case "leftJoinTable":
		right := p.table()
		p.push(p.stream().LeftJoinTable(p.name, right, leftPair, p.joinGrace()...))
	case "join":
		right := p.stream()
		p.push(p.stream().Join(p.joinStores("this", "other"), right, p.joinWindow(), pair))
	case "leftJoin":
		right := p.stream()
		p.push(p.stream().LeftJoin(p.joinStores("this", "outer-other"), right, p.joinWindow(), leftPair))
	case "outerJoin":
		right := p.stream()
		p.push(p.stream().OuterJoin(p.joinStores("outer-this", "outer-other"), right, p.joinWindow(), outerPair))
	case "joinGlobal":
		right := p.pop[globalTable]()
		p.push(p.stream().JoinGlobal(right, reference, pair))
	case "leftJoinGlobal":
		right := p.pop[globalTable]()
		p.push(p.stream().LeftJoinGlobal(right, reference, leftPair))
	case "joinRows":
		right := p.table()
		p.push(p.table().Join(p.store(), right, pair))
	case "joinRowsOrNull":
		right := p.table()
		p.push(p.table().TryJoin(p.store(), right, func(_ context.Context, _, l, r string) (string, error) {
			return nullIf(erases(r), pair(l, r))
		}))
	case "leftJoinRows":
		right := p.table()
		p.push(p.table().LeftJoin(p.store(), right, leftPair))
	case "outerJoinRows":
		right := p.table()
		p.push(p.table().OuterJoin(p.store(), right, outerPair))
	case "joinForeign":
		right := p.table()
		p.push(p.table().JoinForeign(p.store(), right, reference, pair))
	case "leftJoinForeign":
		right := p.table()
		p.push(p.table().LeftJoinForeign(p.store(), right, reference, leftPair))
	default:
		return false
	}
	return true
}

func (p *program) joinGrace() []streams.StepOption {
	if len(p.args) == 0 {
		return nil
	}
	return []streams.StepOption{streams.JoinGrace(p.span(0))}
}

func (p *program) joinWindow() streams.JoinWindow {
	return streams.JoinBetween(p.span(0), p.span(1)).WithGrace(p.span(2))
}

// joinStores returns the step's name, and has the changelogs of both its sides compared.
func (p *program) joinStores(sides ...string) string {
	for _, side := range sides {
		p.watch = append(p.watch, "test-"+p.name+"-"+side+"-join-store"+changelogSuffix)
	}
	return p.name
}
