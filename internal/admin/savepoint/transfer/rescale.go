package transfer

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/engine/watermark"
	"github.com/millrace/millrace/internal/topology"
)

const (
	rebuild = "keep the number of partitions, or reset the application"
	drain   = "stop the input, let the application finish its work, and make a new savepoint; or make a live one with --drain"
)

var (
	errCustom = errors.New("a custom partitioner or a foreign-key join places its keys: " + rebuild)
	errUneven = errors.New("its tasks read topics of different sizes, which have changed: " + rebuild)
)

func (p *Plan) planStore(g *subtopologyPlan, s storePlan, meter *operation.Meter) (*Load, error) {
	load := &Load{Topic: topology.Changelog(p.request.App.ID, s.def), Log: s.saved.Log, To: g.to, Count: s.saved.Records(), route: stay}
	spread, changed := p.spread(s.def)
	bootstrapped := s.saved.Partitions == 0
	switch {
	case load.Count == 0 || !bootstrapped && !g.resized() && !changed:
		return load, nil
	case savepoint.CustomPlaced(s.def) || s.kind.Rescaling == topology.RescaleNever:
		return load, errCustom
	case s.kind.Rescaling == topology.RescaleWhenDrained:
		return load, fmt.Errorf("it is a %s store with %d records that are pending in their tasks: %s", s.saved.Kind, load.Count, drain)
	}
	placer := savepoint.StorePlacer(s.def, s.kind)
	load.route = func(_ int32, r *record.Raw) (int32, error) { return placer.Place(r.Key, spread) }
	if bootstrapped {
		return load, nil
	}
	if !g.resized() || spread != g.to {
		return load, errUneven
	}
	if err := p.checkKeys(s, placer, meter); err != nil {
		return load, err
	}
	return load, p.planFinals(g, s, load, meter)
}

// spread returns over how many partitions a store's keys arrive, and whether the
// savepoint has another size for a topic that brings them.
func (p *Plan) spread(def *topology.Store) (count int32, changed bool) {
	drivers := savepoint.Drivers(def)
	for _, input := range p.catalog.Layout.Task(def.Owner.Subtopology, 0).Inputs {
		if !slices.ContainsFunc(input.Sources, func(n *topology.Node) bool { return slices.Contains(drivers, n) }) {
			continue
		}
		size := p.catalog.Layout.Partitions(input.Topic)
		saved, known := p.savedInput(input.Topic)
		changed = changed || known && saved.Partitions != size ||
			slices.ContainsFunc(p.Saved.Repartitions, func(r savepoint.Repartition) bool {
				return p.topicNow(p.Saved.RepartitionTopic(r)) == input.Topic && r.Partitions != size
			})
		count = max(count, size)
	}
	return count, changed
}

// checkKeys makes sure that rows can follow their records by the hash of their keys.
func (p *Plan) checkKeys(s storePlan, placer *savepoint.Placer, meter *operation.Meter) error {
	for _, file := range s.saved.Files {
		err := p.Saved.Each(file, func(r *record.Raw) error {
			home, err := placer.Place(r.Key, s.saved.Partitions)
			if err == nil && home != file.Partition {
				err = fmt.Errorf("the key %.40q is in partition %d and hashes to %d, so the store's keys are not its records', "+
					"or their producer has another partitioner: %s", r.Key, file.Partition, home, rebuild)
			}
			return cmp.Or(err, meter.Add(1))
		})
		if err != nil {
			return err
		}
	}
	// Only a declared store is outside the plan. A few of its keys may pass by chance.
	if declarer := s.def.Declarer; declarer.Subtopology == nil && !s.def.KeyedByRecord {
		return fmt.Errorf("a processor chooses its keys: if each is the key of the current record, "+
			"declare %q with streams.KeyedByRecord; if not, %s", declarer.Name, rebuild)
	}
	return nil
}

// planFinals keeps final results from being emitted twice, or never. A task knows what
// has left only as a time, so a new one takes its donors' earliest, and loses the rows
// that have left after that.
func (p *Plan) planFinals(g *subtopologyPlan, s storePlan, load *Load, meter *operation.Meter) error {
	emitted := window.EmittedNumber(s.def.Name)
	hasEmitted := func(numbers taskNumbers) bool {
		_, has := numbers[emitted]
		return has
	}
	if !s.kind.Windowed() || !slices.ContainsFunc(g.merged, hasEmitted) {
		return nil
	}
	through, err := p.emittedThrough(g, s, meter)
	if err != nil {
		return err
	}
	for task, merged := range g.merged {
		merged[emitted] = math.MaxInt64
		merged[window.EmittedRowsNumber(s.def.Name)] = math.MaxInt32
		for _, donor := range g.donors(int32(task)) {
			merged[emitted] = min(merged[emitted], through[donor])
		}
	}
	byKey := load.route
	load.route = func(from int32, r *record.Raw) (int32, error) {
		to, err := byKey(from, r)
		if err != nil {
			return 0, err
		}
		if place := s.kind.WindowPlace(r.Key); place > g.merged[to][emitted] && place <= through[from] {
			return leftOut, nil
		}
		return to, nil
	}
	var closed int64
	err = p.each(load, func(from int32, r *record.Raw) error {
		to, err := load.route(from, r)
		if to == leftOut {
			closed++
		}
		return cmp.Or(err, meter.Add(0))
	})
	if err != nil || closed == 0 {
		return err
	}
	if window.IsSliding(s.saved.Shape) {
		return errors.New("its tasks have emitted final results up to different times, and open sliding windows build on closed ones: " +
			"multiply the number of partitions by a whole number, or reset the application")
	}
	load.Count -= closed
	p.note("%d closed windows of store %q are left out, so that their final results are not emitted again.", closed, s.def.Name)
	return nil
}

// emittedThrough returns, for each old task, the place up to which all rows have left.
func (p *Plan) emittedThrough(g *subtopologyPlan, s storePlan, meter *operation.Meter) ([]int64, error) {
	through := slices.Repeat([]int64{record.NoTime}, int(g.from))
	for task := range g.from {
		if place, has := g.saved[task][window.EmittedNumber(s.def.Name)]; has {
			through[task] = place
		}
	}
	for _, file := range s.saved.Files {
		var rows int64
		err := p.Saved.Each(file, func(r *record.Raw) error {
			if s.kind.WindowPlace(r.Key) == through[file.Partition] {
				rows++
			}
			return meter.Add(0)
		})
		switch left := g.saved[file.Partition][window.EmittedRowsNumber(s.def.Name)]; {
		case err != nil:
			return nil, err
		case rows > left && left > 0:
			return nil, fmt.Errorf("partition %d stopped half way through the final results of a window: %s", file.Partition, drain)
		case rows > left:
			through[file.Partition]--
		}
	}
	return through, nil
}

func (p *Plan) planTopic(g *subtopologyPlan, t topicPlan, meter *operation.Meter) (*Load, error) {
	topic := topology.RepartitionTopic(p.request.App.ID, t.def)
	load := &Load{Topic: topic, Log: t.saved.Log, To: p.catalog.Layout.Partitions(topic), Count: t.saved.Waiting, route: stay}
	source, moved := t.def.Reader.Source, load.To != load.Partitions
	if moved && (t.def.Reply || source.CustomPartitioned && load.Count > 0) {
		return load, errCustom
	}
	if !moved && !slices.ContainsFunc(p.subtopologies, (*subtopologyPlan).resized) {
		return load, nil
	}
	placer := savepoint.TopicPlacer(source)
	load.route = func(from int32, r *record.Raw) (int32, error) {
		switch {
		case watermark.IsRecord(r): // It speaks for a task that is no more.
			return leftOut, nil
		case r.Key == nil || !moved:
			return from % load.To, nil
		}
		return placer.Place(r.Key, load.To)
	}
	load.interleave = moved
	if !g.resized() {
		return load, nil
	}
	return load, p.each(load, func(from int32, r *record.Raw) error {
		to, err := load.route(from, r)
		if err != nil || to == leftOut {
			return err
		}
		return cmp.Or(g.checkNotOvertaken(from, to, r.Time), meter.Add(0))
	})
}

// checkNotOvertaken refuses a waiting record that merged clocks could make late.
func (g *subtopologyPlan) checkNotOvertaken(from, to int32, time int64) error {
	for name, now := range g.merged[to] {
		if was, has := g.saved[from][name]; time < now && (!has || was < now) && g.declared[name].EventTime {
			return fmt.Errorf("a record that waits in partition %d would meet the clock %q %d ms past its time, "+
				"and could be dropped as late: %s", from, name, now-time, drain)
		}
	}
	return nil
}
