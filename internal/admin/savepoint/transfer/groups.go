package transfer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/topology"
)

type cells = map[string]int64

// groupPlan is the restore of one sub-topology.
type groupPlan struct {
	*topology.Subtopology
	// from and to are its numbers of tasks.
	from, to int32
	stores   []storePlan
	topics   []topicPlan
	// saved and merged hold the cells of each old and each new task.
	saved  map[int32]cells
	merged []cells
}

type storePlan struct {
	def   *topology.Store
	saved savepoint.Store
}

type topicPlan struct {
	def   *topology.Repartition
	saved savepoint.Repartition
}

func (g *groupPlan) resized() bool { return g.from != g.to }

// donors lists the old tasks whose keys can go to a new one. Both take a remainder
// of the same hash, so they must agree modulo the counts' greatest common divisor.
func (g *groupPlan) donors(task int32) (donors []int32) {
	divisor := g.from
	for rest := g.to; rest != 0; {
		divisor, rest = rest, divisor%rest
	}
	for donor := task % divisor; donor < g.from; donor += divisor {
		donors = append(donors, donor)
	}
	return donors
}

func (p *Plan) planGroups(meter *savepoint.Meter) error {
	var errs []error
	for _, group := range p.catalog.Layout.Subtopologies {
		if !group.Global {
			g, err := p.planGroup(group)
			p.groups = append(p.groups, g)
			errs = append(errs, err)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	var total int64
	for _, g := range p.groups {
		for _, s := range g.stores {
			if g.resized() {
				total += s.saved.Records()
			}
		}
	}
	meter.Begin("check keys", total)
	for _, g := range p.groups {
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

func (p *Plan) planGroup(group *topology.Subtopology) (*groupPlan, error) {
	g := &groupPlan{Subtopology: group, to: p.catalog.Layout.TaskCount(group), saved: map[int32]cells{}}
	for _, def := range group.Stores {
		saved, found := p.Saved.Store(def.Name)
		if !found || !saved.Logged || def.Unlogged {
			continue
		}
		g.stores = append(g.stores, storePlan{def, saved})
		if g.from == 0 {
			g.from = saved.Partitions
		} else if saved.Partitions != 0 && saved.Partitions != g.from {
			return g, fmt.Errorf("store %q had %d partitions, and now shares its tasks with a store that had %d: "+
				"rescale them to one count before you join them", def.Name, saved.Partitions, g.from)
		}
	}
	stateless := g.from == 0
	for _, source := range group.Sources {
		for _, saved := range p.Saved.Repartitions {
			if def := source.Source.Repartition; def != nil && def.Name == saved.Name {
				g.topics = append(g.topics, topicPlan{def, saved})
				if stateless && saved.Partitions != p.catalog.Layout.Partitions(topology.RepartitionTopic(p.request.App.ID, def)) {
					g.from = max(g.from, saved.Partitions)
				}
			}
		}
	}
	if g.from == 0 {
		g.from = g.to
	}
	p.gatherCells(g)
	return g, nil
}

// gatherCells also looks in the topics that used to feed the group's stores, so
// that clocks follow a store behind a new repartition topic.
func (p *Plan) gatherCells(g *groupPlan) {
	inputs := p.catalog.Layout.Topics(g.Subtopology)
	for topic, positions := range p.Saved.Positions() {
		if !slices.Contains(inputs, p.topicNow(topic)) && !slices.ContainsFunc(g.stores, func(s storePlan) bool {
			return s.saved.FedBy(topic)
		}) {
			continue
		}
		for _, position := range positions {
			g.saved[position.Partition] = combine(g.saved[position.Partition], position.Cells, func(string) bool { return true })
		}
	}
	g.merged = make([]cells, g.to)
	for task := range g.to {
		g.merged[task] = cells{}
		for _, donor := range g.donors(task) {
			combine(g.merged[task], g.saved[donor], latestWins)
		}
	}
}

func combine(into, from cells, largerWins func(name string) bool) cells {
	if into == nil {
		into = cells{}
	}
	for name, value := range from {
		if old, has := into[name]; !has || value > old == largerWins(name) {
			into[name] = value
		}
	}
	return into
}

const clockSuffix = ":time"

// latestWins says how tasks' cells merge. A clock that went back would reopen windows
// whose rows are gone. For the rest, such as a punctuation's next time and upstream's
// progress, the earliest misses nothing.
func latestWins(name string) bool {
	return slices.ContainsFunc([]string{clockSuffix, ":seen", ":newest", ":closed", ":sequence", ":releasing"}, func(suffix string) bool {
		return strings.HasSuffix(name, suffix)
	})
}

// partitionTime returns the latest timestamp processed in one of a task's inputs.
func (p *Plan) partitionTime(g *groupPlan, input topology.Input) int64 {
	saved, _ := p.savedInput(input.Topic)
	positions, donors := saved.Positions, []int32{input.Partition}
	for _, t := range g.topics {
		if t.def == input.Sources[0].Source.Repartition {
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
