package topology

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/base/taskid"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

// Layout is a plan applied to one application id and one set of real topics.
type Layout struct {
	*Plan
	App string
	// Internal lists the repartition and changelog topics that the plan needs.
	Internal []InternalTopic

	partitions map[string]int32
	topics     map[*Node][]string
	merges     *mergePlan
}

// InternalTopic is a topic that the application owns.
type InternalTopic struct {
	Name       string
	Partitions int32
	Changelog  bool
	Settings   TopicSettings
	// SizedBy is the input topic that decides Partitions, if one does.
	SizedBy string
}

// Input is one partition that a task reads, with the steps that read it.
type Input struct {
	record.TopicPartition
	Sources []*Node
}

// Repartition returns the repartition topic that the input is a partition of, or nil for a user's topic.
func (in Input) Repartition() *Repartition { return in.Sources[0].Source.Repartition }

// MetaTopic returns the name of an application's record of itself.
func MetaTopic(app string) string { return app + "-meta" }

// Changelog returns a store's changelog topic, or "" if it has none.
func Changelog(app string, s *Store) string {
	if s.Unlogged {
		return ""
	}
	return StoreTopic(app, s)
}

// StoreTopic returns the topic name that a store's serdes see, logged or not.
func StoreTopic(app string, s *Store) string { return app + "-" + s.Name + "-changelog" }

// RepartitionTopic returns the real name of r.
func RepartitionTopic(app string, r *Repartition) string { return app + "-" + r.Name }

// Layout sizes the plan, given the partition count of each existing topic.
func (p *Plan) Layout(app string, existing map[string]int32) (*Layout, error) {
	l := &Layout{Plan: p, App: app, partitions: map[string]int32{}, topics: map[*Node][]string{}}
	if err := l.resolveSources(existing); err != nil {
		return nil, err
	}
	if err := l.sizeRepartitions(); err != nil {
		return nil, err
	}
	for _, g := range p.Subtopologies {
		for _, s := range g.Stores {
			if !s.Unlogged {
				count, sizedBy := l.widest(g.Sources)
				l.Internal = append(l.Internal, InternalTopic{
					Name: Changelog(app, s), Partitions: count, Changelog: true, Settings: s.Settings, SizedBy: sizedBy,
				})
			}
		}
	}
	inputs, outputs := p.UserTopics()
	if slices.Contains(outputs, MetaTopic(app)) {
		return nil, fmt.Errorf("topic %q is the application's record of itself, so the topology must not write it: "+
			"choose another topic", MetaTopic(app))
	}
	for _, topic := range l.Internal {
		if err := CheckName("internal topic", topic.Name); err != nil {
			return nil, err
		}
		if slices.Contains(inputs, topic.Name) || slices.Contains(outputs, topic.Name) {
			return nil, fmt.Errorf("topic %q is internal to this application, so the topology must not read or write it: "+
				"rename the topic or the step", topic.Name)
		}
	}
	l.planMerges()
	return l, nil
}

func (l *Layout) resolveSources(existing map[string]int32) error {
	var errs []error
	readers := map[string]*Node{}
	for _, n := range l.Nodes {
		if n.Source == nil {
			continue
		}
		l.topics[n] = l.match(n.Source, existing)
		if n.Source.Repartition != nil {
			continue
		}
		if len(l.topics[n]) == 0 {
			errs = append(errs, BuildError(n, &NoMatchError{Pattern: n.Source.Pattern.String()}))
		}
		for _, topic := range l.topics[n] {
			l.partitions[topic] = existing[topic]
			if existing[topic] == 0 {
				errs = append(errs, BuildError(n, fmt.Errorf("input topic %q does not exist: create it, or correct the name", topic)))
			}
			if n.Source.Global {
				continue
			}
			if other := readers[topic]; other != nil && other.Subtopology != n.Subtopology {
				errs = append(errs, BuildError(n,
					fmt.Errorf("topic %q is also read at %s, and a topic has one position: narrow the pattern", topic, other.Site)))
			}
			readers[topic] = n
		}
	}
	return errors.Join(errs...)
}

func (l *Layout) match(s *Source, existing map[string]int32) []string {
	switch {
	case s.Repartition != nil:
		return []string{RepartitionTopic(l.App, s.Repartition)}
	case s.Pattern == nil:
		return s.Topics
	}
	own := l.ownTopics(l.App)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(existing)), func(topic string) bool { return !s.matches(topic, own) })
}

// copartitioned joins the sources that must have the same partition count.
func (l *Layout) copartitioned() (together sets, reasons map[int]*Node) {
	together = newSets(len(l.Nodes))
	reasons = map[int]*Node{}
	keyed := slices.DeleteFunc(slices.Clone(l.Nodes), func(n *Node) bool { return !n.Keyed || n.Subtopology.Global })
	for _, n := range keyed {
		sources := slices.Clone(n.Drivers)
		for _, s := range localStores(n) {
			sources = append(sources, s.Owner.Drivers...)
		}
		for _, source := range sources {
			together.join(source, n.Drivers[0])
		}
	}
	for _, n := range keyed {
		reasons[together.find(n.Drivers[0])] = n
	}
	return together, reasons
}

func (l *Layout) sizeRepartitions() error {
	together, reasons := l.copartitioned()
	fixedBy := map[int]string{}
	for _, n := range l.Nodes {
		if n.Source == nil {
			continue
		}
		set := together.find(n)
		for _, topic := range l.topics[n] {
			if r := n.Source.Repartition; r != nil {
				l.partitions[topic] = r.Partitions
			}
			other, count := fixedBy[set], l.partitions[topic]
			if count == 0 {
				continue
			}
			if other != "" && l.partitions[other] != count && reasons[set] != nil {
				return BuildError(reasons[set], fmt.Errorf("topic %q has %d partitions and topic %q has %d, "+
					"so one key would reach two tasks: give them the same count, or Repartition one of them",
					other, l.partitions[other], topic, count))
			}
			fixedBy[set] = topic
		}
	}
	// Free topics take the size of the widest input that feeds their set. Sizes
	// only grow, so this settles.
	for changed := true; changed; {
		changed = false
		for _, r := range l.Repartitions {
			count, _ := l.wanted(r, together, fixedBy)
			topic := RepartitionTopic(l.App, r)
			changed = changed || count != l.partitions[topic]
			l.partitions[topic] = count
		}
	}
	for _, r := range l.Repartitions {
		count, sizedBy := l.wanted(r, together, fixedBy)
		if r.Partitions != 0 {
			sizedBy = ""
		}
		l.Internal = append(l.Internal, InternalTopic{
			Name: RepartitionTopic(l.App, r), Partitions: count, Settings: r.Settings, SizedBy: sizedBy,
		})
	}
	return nil
}

func (l *Layout) wanted(r *Repartition, together sets, fixedBy map[int]string) (count int32, sizedBy string) {
	set := together.find(r.Reader)
	if topic := fixedBy[set]; topic != "" {
		return l.partitions[topic], topic
	}
	var feeders []*Node
	for _, peer := range l.Repartitions {
		if together.find(peer.Reader) == set {
			feeders = append(feeders, peer.Writer.Drivers...)
		}
	}
	return l.widest(feeders)
}

func (l *Layout) widest(sources []*Node) (count int32, topic string) {
	for _, source := range sources {
		for _, name := range l.topics[source] {
			if l.partitions[name] > count {
				count = l.partitions[name]
				topic = name
			}
		}
	}
	return count, topic
}

// Partitions returns the size of an input or repartition topic.
func (l *Layout) Partitions(topic string) int32 { return l.partitions[topic] }

// IsInternal reports whether a topic is one of the layout's repartition or changelog topics.
func (l *Layout) IsInternal(topic string) bool {
	return slices.ContainsFunc(l.Internal, func(t InternalTopic) bool { return t.Name == topic })
}

// TaskCount returns how many tasks a sub-topology has. A global sub-topology has one.
func (l *Layout) TaskCount(g *Subtopology) int32 {
	if g.Global {
		return 1
	}
	count, _ := l.widest(g.Sources)
	return count
}

// Topics returns the real topics that a sub-topology reads, sorted.
func (l *Layout) Topics(g *Subtopology) []string {
	var topics []string
	for _, source := range g.Sources {
		topics = appendNew(topics, l.topics[source]...)
	}
	slices.Sort(topics)
	return topics
}

// Task is one sub-topology on one partition number.
type Task struct {
	ID          taskid.ID
	Subtopology *Subtopology
	Inputs      []Input
	Stores      []bytestore.Spec
}

// Task describes one task of a sub-topology. A global task reads every partition.
func (l *Layout) Task(g *Subtopology, partition int32) Task {
	t := Task{ID: taskid.ID{Subtopology: g.Name, Partition: partition}, Subtopology: g}
	for _, topic := range l.Topics(g) {
		sources := slices.DeleteFunc(slices.Clone(g.Sources), func(n *Node) bool { return !slices.Contains(l.topics[n], topic) })
		for p := range l.partitions[topic] {
			if p == partition || g.Global {
				t.Inputs = append(t.Inputs, Input{TopicPartition: record.TopicPartition{Topic: topic, Partition: p}, Sources: sources})
			}
		}
	}
	for _, s := range g.Stores {
		t.Stores = append(t.Stores, bytestore.Spec{Name: s.Name, InMemory: s.InMemory, Changelog: Changelog(l.App, s), Keys: s.Keys})
	}
	return t
}
