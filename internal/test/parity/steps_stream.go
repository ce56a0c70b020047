package parity

import (
	"context"
	"strings"
	"time"

	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

func (p *program) streamStep(step string) bool {
	switch step {
	case "stream":
		p.push(p.b.Stream(textTopic(p.args[0])))
	case "streamAll":
		p.push(p.b.StreamAll([]streams.Topic[string, string]{textTopic(p.args[0]), textTopic(p.args[1])}))
	case "streamPattern":
		p.push(p.b.Stream(streams.NewTopicPattern(p.args[0]+"|"+p.args[1], serde.String(), serde.String())))
	case "streamDated":
		p.push(p.b.Stream(textTopic(p.args[0]).
			WithTimestamp(func(r record) (time.Time, error) { return r.Time.Add(-7 * time.Millisecond), nil })))
	case "to":
		p.stream().To(textTopic(p.output(p.args[0])))
	case "toEach":
		topics := map[bool]string{true: p.output("out"), false: p.output("out-b")}
		p.stream().ToEach(func(r record) streams.Topic[string, string] { return textTopic(topics[keep(r.Key, r.Value)]) })
	case "merge":
		second := p.stream()
		p.push(p.stream().Merge(second))
	case "repartition":
		p.push(p.stream().Repartition(p.name))
	case "peek":
		p.push(p.stream().Peek(func(_, _ string) {}))
	default:
		return p.recordStep(step) || p.valueStep(step)
	}
	return true
}

func swapped(r record) record {
	r.Key, r.NullKey, r.Value, r.NullValue = r.Value, r.NullValue, r.Key, r.NullKey
	return r
}

// recordStep adds the forms that see nulls, as all of Java's do.
func (p *program) recordStep(step string) bool {
	switch step {
	case "filterRecords":
		p.push(p.stream().FilterRecords(func(_ context.Context, r record) (bool, error) {
			return r.NullKey || !r.NullValue && keep(r.Key, r.Value), nil
		}))
	case "withKeys":
		p.push(p.stream().FilterRecords(func(_ context.Context, r record) (bool, error) { return !r.NullKey, nil }))
	case "mapRecords":
		p.push(p.stream().MapRecords(func(_ context.Context, r record) (record, error) { return swapped(r), nil }))
	case "mapRecordValues":
		p.push(p.stream().MapRecordValues(func(_ context.Context, r record) (record, error) {
			if r.NullValue {
				r.Value = "none"
				r.NullValue = false
			} else {
				r.Value, r.NullValue = orNull(r.Key, !r.NullKey)+"."+r.Value, erases(r.Value)
			}
			return r, nil
		}))
	case "flatMapRecords":
		p.push(p.stream().FlatMapRecords(func(_ context.Context, r record) ([]record, error) { return []record{r, swapped(r)}, nil }))
	default:
		return false
	}
	return true
}

// valueStep adds the forms whose functions never see a tombstone.
func (p *program) valueStep(step string) bool {
	switch step {
	case "filter":
		p.push(p.stream().Filter(keep))
	case "mapValues":
		p.push(p.stream().MapValues(prime))
	case "mapValuesOrNull":
		p.push(p.stream().TryMapValues(func(_ context.Context, k, v string) (string, error) { return nullIf(erases(v), v+k) }))
	case "flatMapValues":
		p.push(p.stream().FlatMapValues(func(v string) []string { return strings.Split(v, "") }))
	case "selectKey":
		p.push(p.stream().SelectKey(func(_, v string) string { return letter(v) }))
	case "map":
		p.push(p.stream().Map(func(k, v string) (string, string) { return letter(v), v + k }))
	case "flatMap":
		p.push(p.stream().FlatMap(func(_, v string) (pairs []streams.Pair[string, string]) {
			for _, c := range v {
				pairs = append(pairs, streams.Pair[string, string]{Key: string(c), Value: v})
			}
			return pairs
		}))
	case "groupValues":
		p.push(p.stream().GroupByKey())
	case "groupBy":
		p.push(p.stream().GroupBy(func(_, v string) string { return letter(v) }))
	case "branch":
		for _, branch := range p.stream().Branch(func(_, v string) bool {
			return letter(v) == "a"
		}, func(_, v string) bool { return len(v) < 3 }) {
			p.push(branch)
		}
	default:
		return false
	}
	return true
}

func (p *program) aggregateStep(step string) bool {
	if step == "groupByKey" {
		p.push(p.stream().GroupByKey())
		return true
	}
	if len(p.stack) == 0 {
		return false
	} else if _, ok := p.top().(grouped); !ok {
		return false
	}
	switch step {
	case "count":
		p.push(p.pop[grouped]().Count(p.store()).MapValues(decimal))
	case "reduce":
		p.push(p.pop[grouped]().Reduce(p.store(), reduce))
	case "reduceOrNull":
		p.push(p.pop[grouped]().TryReduce(p.store(), func(_ context.Context, _, acc, v string) (string, error) {
			return nullIf(erases(v), reduce(acc, v))
		}))
	case "aggregate":
		p.push(p.pop[grouped]().Aggregate(p.store(), initial, add))
	case "aggregateOrNull":
		p.push(p.pop[grouped]().TryAggregate(p.store(), initial, addOrNull))
	default:
		return false
	}
	return true
}

func addOrNull(_ context.Context, key, value, acc string) (string, error) {
	return nullIf(erases(value), add(key, value, acc))
}
