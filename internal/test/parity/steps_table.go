package parity

import (
	"context"

	"github.com/millrace/millrace/streams"
)

type groupedTable = streams.GroupedTable[string, string]

func subtract(_, value, acc string) string { return acc + "-" + value }

func (p *program) tableStep(step string) bool {
	switch step {
	case "table":
		p.push(p.b.Table(p.tableStore(1), textTopic(p.args[0]), p.versioned(1)...))
	case "global":
		p.push(p.b.GlobalTable(p.name, textTopic(p.args[0])))
	case "toTable":
		p.push(p.stream().ToTable(p.tableStore(0), p.versioned(0)...))
	case "toStream":
		p.push(p.table().ToStream())
	case "filterRows":
		p.push(p.table().Filter(keep))
	case "filterRowsStored":
		p.push(p.table().Filter(keep).Materialize(p.store()))
	case "mapRows":
		p.push(p.table().MapValues(prime))
	case "mapRowsStored":
		p.push(p.table().MapValues(prime).Materialize(p.store()))
	case "mapRowsOrNull":
		p.push(p.table().TryMapValues(func(_ context.Context, k, v string) (string, error) { return nullIf(erases(v), v+k) }))
	case "regroup":
		p.push(p.table().TryGroupBy(func(_ context.Context, k, v string) (string, string, error) {
			value, err := nullIf(erases(v), v+k)
			return letter(v), value, err
		}))
	case "countRows":
		p.push(p.pop[groupedTable]().Count(p.store()).MapValues(decimal))
	case "reduceRows":
		p.push(p.pop[groupedTable]().Reduce(p.store(), reduce, func(acc, v string) string { return subtract("", v, acc) }))
	case "aggregateRows":
		p.push(p.pop[groupedTable]().Aggregate(p.store(), initial, add, subtract))
	case "aggregateRowsOrNull":
		p.push(p.pop[groupedTable]().TryAggregate(p.store(), initial,
			func(_ context.Context, k, v, acc string) (string, error) {
				return nullIf(letter(v) == "c", add(k, v, acc))
			},
			func(_ context.Context, k, v, acc string) (string, error) { return subtract(k, v, acc), nil }))
	default:
		return false
	}
	return true
}

// versioned makes a table versioned if the step has a history as the given argument.
func (p *program) versioned(history int) []streams.StepOption {
	if history >= len(p.args) {
		return nil
	}
	return []streams.StepOption{streams.Versioned(p.span(history))}
}

// tableStore leaves out a versioned store's changelog, whose format is Millrace's own.
func (p *program) tableStore(history int) string {
	if p.versioned(history) != nil {
		return p.name
	}
	return p.store()
}
