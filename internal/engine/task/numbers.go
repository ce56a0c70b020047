package task

import (
	"github.com/millrace/millrace/internal/base/offsetmeta"
	"github.com/millrace/millrace/internal/topology"
)

// Int64State is a number that a step keeps outside its stores. A write to it is undone
// with a failed record. A committed one is also saved in the offsets' metadata.
type Int64State struct {
	set       *numberSet
	value     int64
	committed bool
}

// Get returns the number.
func (n *Int64State) Get() int64 { return n.value }

// Set changes the number.
func (n *Int64State) Set(value int64) {
	if value == n.value {
		return
	}
	n.set.journal = append(n.set.journal, numberWrite{number: n, old: n.value})
	n.set.changed = n.set.changed || n.committed
	n.value = value
}

// setLazily changes a number that follows from what other tasks have committed. It is saved
// with the next commit, and is no reason for one.
func (n *Int64State) setLazily(value int64) {
	changed := n.set.changed
	n.Set(value)
	n.set.changed = changed
}

// setForGood changes the number so that no failure undoes it.
func (n *Int64State) setForGood(value int64) {
	n.set.changed = n.set.changed || n.committed && value != n.value
	n.value = value
}

// Add adds to the number.
func (n *Int64State) Add(delta int64) { n.Set(n.value + delta) }

type numberWrite struct {
	number *Int64State
	old    int64
}

// numberSet is the numbers of one task. Only the goroutine that runs the task uses it.
type numberSet struct {
	// loaded holds what the last commit saved.
	loaded    offsetmeta.Numbers
	committed map[string]*Int64State
	// apart holds, by own name, the declarations of the numbers that are committed under one.
	apart map[string]topology.Number
	// journal holds the writes of the current unit of work, for the undo log.
	journal []numberWrite
	// changed says that a committed number differs from the last seal's.
	changed bool
}

func newNumberSet() *numberSet {
	return &numberSet{committed: map[string]*Int64State{}, apart: map[string]topology.Number{}}
}

func (s *numberSet) local(initial int64) *Int64State { return &Int64State{set: s, value: initial} }

// named returns the committed number of a name, which starts at initial if no commit has saved it.
func (s *numberSet) named(name string, initial int64) *Int64State {
	if s.committed[name] == nil {
		if saved, ok := s.loaded.Get(name); ok {
			initial = saved
		}
		s.committed[name] = &Int64State{set: s, value: initial, committed: true}
	}
	return s.committed[name]
}

// ofStep is named for a number that another step may give the same name. See [topology.Number.OwnName].
func (s *numberSet) ofStep(step *topology.Node, name string, initial int64) *Int64State {
	number, declared := step.Number(name)
	if !declared {
		return s.named(name, initial)
	}
	// An own name outlasts the namesake, or its stale value could come back with an input that was away.
	_, wasApart := s.loaded.Get(number.OwnName())
	if !wasApart && len(step.Subtopology.Namesakes(number)) == 0 {
		return s.named(name, initial)
	}
	if saved, ok := number.In(s.loaded); ok {
		initial = saved
	}
	s.apart[number.OwnName()] = number
	return s.named(number.OwnName(), initial)
}

func (s *numberSet) values() map[string]int64 {
	values := make(map[string]int64, len(s.committed))
	for name, number := range s.committed {
		values[name] = number.value
	}
	// A release that knows no own names goes on from the merge, as one number for all the namesakes.
	for ownName, number := range s.apart {
		value := values[ownName]
		if other, has := values[number.Name]; has {
			value = number.Merge.Of(other, value)
		}
		values[number.Name] = value
	}
	return values
}

// entries returns the numbers in the form that fits an offset's metadata.
func (s *numberSet) entries(g *topology.Subtopology) map[string]int64 {
	return offsetmeta.Pack(s.values(), g.Changelogs())
}

// checkMetadataSize runs once every step has started, as only then are a processor's punctuations known.
func (s *numberSet) checkMetadataSize(g *topology.Subtopology) error {
	return offsetmeta.Check(s.values(), g.Changelogs())
}
