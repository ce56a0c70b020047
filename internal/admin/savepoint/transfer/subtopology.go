package transfer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/admin/operation"
	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/topology"
)

// taskNumbers are the numbers that one task has committed, by name.
type taskNumbers = map[string]int64

// subtopologyPlan is the restore of one sub-topology.
type subtopologyPlan struct {
	*topology.Subtopology
	// from and to are its numbers of tasks.
	from, to int32
	stores   []storePlan
	topics   []topicPlan
	// saved and merged hold the numbers of each old and each new task.
	saved  map[int32]taskNumbers
	merged []taskNumbers
	// declared has the declaration of each saved number.
	declared map[string]topology.Number
}

type storePlan struct {
	def   *topology.Store
	saved savepoint.Store
	// kind is the kind that the store was saved as.
	kind topology.StoreKind
}

type topicPlan struct {
	def   *topology.Repartition
	saved savepoint.Repartition
}

func (g *subtopologyPlan) resized() bool { return g.from != g.to }

// donors lists the old tasks whose keys can go to a new one. Both take a remainder
// of the same hash, so they must agree modulo the counts' greatest common divisor.
func (g *subtopologyPlan) donors(task int32) (donors []int32) {
	divisor := gcd(g.from, g.to)
	for donor := task % divisor; donor < g.from; donor += divisor {
		donors = append(donors, donor)
	}
	return donors
}

func gcd(a, b int32) int32 {
	if b == 0 {
		return a
	}
	return gcd(b, a%b)
}

func (p *Plan) planSubtopologies(meter *operation.Meter) error {
	var errs []error
	for _, sub := range p.catalog.Layout.Subtopologies {
		if !sub.Global {
			g, err := p.planSubtopology(sub)
			p.subtopologies = append(p.subtopologies, g)
			errs = append(errs, err)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	var total int64
	for _, g := range p.subtopologies {
		for _, s := range g.stores {
			if g.resized() {
				total += s.saved.Records()
			}
		}
	}
	meter.Begin("check keys", total)
	for _, g := range p.subtopologies {
		for _, s := range g.stores {
			load, err := p.planStore(g, s, meter)
			p.Loads = append(p.Loads, load)
			if err != nil {
				errs = append(errs, fmt.Errorf("cannot place the rows of store %q in %d partitions: %w", s.def.Name, g.to, err))
			}
		}
		for _, t := range g.topics {
			load, err := p.planTopic(g, t, meter)
			p.Loads = append(p.Loads, load)
			if err != nil {
				errs = append(errs,
					fmt.Errorf("cannot rescale topic %q from %d to %d partitions: %w", load.Topic, load.Partitions, load.To, err))
			}
		}
	}
	return errors.Join(append(errs, meter.End())...)
}

func (p *Plan) planSubtopology(sub *topology.Subtopology) (*subtopologyPlan, error) {
	g := &subtopologyPlan{Subtopology: sub, to: p.catalog.Layout.TaskCount(sub), saved: map[int32]taskNumbers{}}
	for _, def := range sub.Stores {
		saved, found := p.Saved.Store(def.Name)
		if !found || !saved.Logged || def.Unlogged {
			continue
		}
		g.stores = append(g.stores, storePlan{def: def, saved: saved, kind: saved.KindIn(def)})
		if g.from == 0 {
			g.from = saved.Partitions
		} else if saved.Partitions != 0 && saved.Partitions != g.from {
			return g, fmt.Errorf("store %q had %d partitions, and now shares its tasks with a store that had %d: "+
				"rescale them to one count before you join them", def.Name, saved.Partitions, g.from)
		}
	}
	stateless := g.from == 0
	for _, source := range sub.Sources {
		for _, saved := range p.Saved.Repartitions {
			if def := source.Source.Repartition; def != nil && def.Name == saved.Name {
				g.topics = append(g.topics, topicPlan{def, p.restorable(saved)})
				if stateless && saved.Partitions != p.catalog.Layout.Partitions(topology.RepartitionTopic(p.request.App.ID, def)) {
					g.from = max(g.from, saved.Partitions)
				}
			}
		}
	}
	if g.from == 0 {
		g.from = g.to
	}
	p.readNumbers(g)
	return g, g.mergeNumbers()
}

// readNumbers finds each old task's numbers. It also looks in the topics that used
// to feed the stores, so that clocks follow a store behind a new repartition topic.
func (p *Plan) readNumbers(g *subtopologyPlan) {
	inputs := p.catalog.Layout.Topics(g.Subtopology)
	names := g.NumberNames()
	greatest := func(string) topology.Merge { return topology.MergeMax }
	for topic, positions := range p.Saved.Positions() {
		if !slices.Contains(inputs, p.topicNow(topic)) && !slices.ContainsFunc(g.stores, func(s storePlan) bool {
			return s.saved.FedBy(topic)
		}) {
			continue
		}
		for _, position := range positions {
			g.saved[position.Partition] = combine(g.saved[position.Partition], offsetmeta.Unpack(position.Numbers, names), greatest)
		}
	}
	g.declared = map[string]topology.Number{}
	for _, saved := range g.saved {
		for name := range saved {
			if number, declared := g.Number(name); declared {
				g.declared[name] = number
			} else {
				delete(saved, name) // Its step is gone, or elsewhere.
			}
		}
	}
	// In an upgrade only some tasks may have set namesakes apart. The merge must not pass over the others.
	for _, saved := range g.saved {
		for name, number := range g.declared {
			if value, found := number.In(offsetmeta.NumbersOf(saved)); found && name == number.OwnName() {
				saved[name] = value
			}
		}
	}
}

// mergeNumbers works out each new task's numbers, and refuses them if they cannot be committed.
func (g *subtopologyPlan) mergeNumbers() error {
	g.merged = make([]taskNumbers, g.to)
	for task := range g.to {
		g.merged[task] = taskNumbers{}
		for _, donor := range g.donors(task) {
			combine(g.merged[task], g.saved[donor], func(name string) topology.Merge { return g.declared[name].Merge })
		}
		if err := offsetmeta.Check(g.merged[task], g.Changelogs()); err != nil {
			return fmt.Errorf("cannot restore sub-topology %q: %w", g.Name, err)
		}
	}
	return nil
}

// combine merges the numbers of from into those of into, which may be nil.
func combine(into, from taskNumbers, rule func(name string) topology.Merge) taskNumbers {
	if into == nil {
		into = taskNumbers{}
	}
	for name, value := range from {
		if old, has := into[name]; has {
			value = rule(name).Of(old, value)
		}
		into[name] = value
	}
	return into
}

// partitionTime returns the latest timestamp processed in one of a task's inputs.
func (p *Plan) partitionTime(g *subtopologyPlan, input topology.Input) int64 {
	saved, _ := p.savedInput(input.Topic)
	positions, donors := saved.Positions, []int32{input.Partition}
	for _, t := range g.topics {
		if t.def == input.Repartition() {
			donors = g.donors(input.Partition)
			positions = t.saved.Positions
		}
	}
	latest := int64(record.NoTime)
	for _, donor := range donors {
		position, _ := positionIn(positions, donor)
		latest = max(latest, position.Time)
	}
	return latest
}
