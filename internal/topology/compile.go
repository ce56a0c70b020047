package topology

import (
	"errors"
	"fmt"
	"hash/fnv"
	"regexp"
	"slices"
	"strings"
)

// Plan is a compiled topology.
type Plan struct {
	Nodes         []*Node
	Subtopologies []*Subtopology
	Repartitions  []*Repartition
	Policies      Policies
}

// MaxNameLength is Kafka's limit on a topic's name.
const MaxNameLength = 249

var legalName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// CheckName refuses text that cannot be a topic's name or part of one. Names
// that pass are also safe as directory names.
func CheckName(what, name string) error {
	if !legalName.MatchString(name) || len(name) > MaxNameLength || name == "." || name == ".." {
		return fmt.Errorf("%s %q is not a valid name: use 1 to %d letters, digits, dots, dashes and underscores", what, name, MaxNameLength)
	}
	return nil
}

// BuildError is an error in a topology, tied to the user's line.
func BuildError(n *Node, err error) error {
	return fmt.Errorf("%s: %s: %w", n.Site, strings.TrimSpace(n.Kind+" "+n.Name), err)
}

// Compile splits nodes, given with inputs first, into sub-topologies.
func Compile(nodes []*Node, policies Policies) (*Plan, error) {
	if len(nodes) == 0 {
		return nil, errors.New("the topology is empty: start one with Stream or Table")
	}
	p := &Plan{Nodes: nodes, Policies: policies}
	for i, n := range nodes {
		n.Index = i
		p.link(n)
	}
	p.split()
	p.planTime()
	if err := errors.Join(p.checkNames(), p.checkSources(), p.checkDeadLetters(), p.checkNumbers(), p.checkOutboxes()); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Plan) link(n *Node) {
	if n.Source != nil {
		n.Drivers = []*Node{n}
		if r := n.Source.Repartition; r != nil {
			r.Reader = n
		}
	}
	for _, in := range n.Inputs {
		n.Drivers = appendNew(n.Drivers, in.From.Drivers...)
	}
	if n.Sink != nil && n.Sink.Repartition != nil {
		n.Sink.Repartition.Writer = n
		p.Repartitions = append(p.Repartitions, n.Sink.Repartition)
	}
	for _, s := range n.Stores {
		if s.Owner == nil {
			s.Owner = n
		}
	}
}

func appendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// sets is a union-find over node indexes.
type sets []int

func newSets(size int) sets {
	s := make(sets, size)
	for i := range s {
		s[i] = i
	}
	return s
}

func (s sets) find(n *Node) int {
	i := n.Index
	for s[i] != i {
		i = s[i]
	}
	return i
}

func (s sets) join(a, b *Node) { s[s.find(a)] = s.find(b) }

func isGlobal(n *Node) bool { return len(n.Drivers) > 0 && n.Drivers[0].Source.Global }

// localStores returns the stores that a node uses inside its own task.
func localStores(n *Node) []*Store {
	return slices.DeleteFunc(slices.Concat(n.Stores, n.Reads), func(s *Store) bool { return isGlobal(s.Owner) != isGlobal(n) })
}

func (p *Plan) split() {
	together := newSets(len(p.Nodes))
	readers := map[string]*Node{}
	for _, n := range p.Nodes {
		for _, in := range n.Inputs {
			together.join(n, in.From)
		}
		for _, s := range localStores(n) {
			together.join(n, s.Owner)
		}
		if n.Source == nil || n.Source.Global {
			continue
		}
		// A partition has one committed offset, so one task must serve all its readers.
		for _, topic := range sourceNames(n.Source) {
			if other := readers[topic]; other != nil {
				together.join(n, other)
			}
			readers[topic] = n
		}
	}
	bySet := map[int]*Subtopology{}
	for _, n := range p.Nodes {
		g := bySet[together.find(n)]
		if g == nil {
			g = &Subtopology{Global: isGlobal(n)}
			bySet[together.find(n)] = g
			p.Subtopologies = append(p.Subtopologies, g)
		}
		g.Stores = appendNew(g.Stores, n.Stores...)
		n.Subtopology = g
		g.Nodes = append(g.Nodes, n)
		if n.Source != nil {
			g.Sources = append(g.Sources, n)
		}
	}
	for _, g := range p.Subtopologies {
		g.Name = subtopologyName(g)
	}
}

func subtopologyName(g *Subtopology) string {
	if g.Global && len(g.Stores) > 0 {
		return g.Stores[0].Name
	}
	var names []string
	for _, source := range g.Sources {
		names = append(names, sourceNames(source.Source)...)
	}
	if len(names) == 0 {
		return ""
	}
	return slices.Min(names)
}

func sourceNames(s *Source) []string {
	switch {
	case s.Repartition != nil:
		return []string{s.Repartition.Name}
	case s.Pattern != nil:
		h := fnv.New32a()
		h.Write([]byte(s.Pattern.String()))
		return []string{fmt.Sprintf("pattern-%08x", h.Sum32())}
	default:
		return s.Topics
	}
}

func (p *Plan) checkNames() error {
	var errs []error
	owners := map[string]*Node{}
	claim := func(n *Node, what, name string) {
		if err := CheckName(what, name); err != nil {
			errs = append(errs, BuildError(n, err))
		}
		// Kafka treats dots and underscores as the same, and some disks ignore case.
		key := what + ":" + strings.ToLower(strings.ReplaceAll(name, ".", "_"))
		if other := owners[key]; other != nil {
			errs = append(errs,
				BuildError(n, fmt.Errorf("%s name %q is already used at %s: give each its own name", what, name, other.Site)))
		}
		owners[key] = n
	}
	for _, g := range p.Subtopologies {
		for _, s := range g.Stores {
			claim(s.Owner, "store", s.Name)
		}
	}
	for _, r := range p.Repartitions {
		claim(r.Writer, "internal topic", r.Name)
	}
	return errors.Join(errs...)
}

func (p *Plan) checkSources() error {
	var errs []error
	first := map[string]*Node{}
	for _, n := range p.Nodes {
		if n.Source == nil || n.Source.Global {
			continue
		}
		for _, topic := range sourceNames(n.Source) {
			other := first[topic]
			if other == nil {
				first[topic] = n
			} else if a, b := n.Source.Start, other.Source.Start; a.Latest != b.Latest || a.SkipLost != b.SkipLost || !a.At.Equal(b.At) {
				errs = append(errs, BuildError(n, fmt.Errorf("topic %q is also read at %s with other start options: "+
					"a topic has one position, so give both the same", topic, other.Site)))
			}
		}
	}
	return errors.Join(errs...)
}

// checkDeadLetters refuses a loop. Patterns leave such topics out, and a global table writes no letters.
func (p *Plan) checkDeadLetters() error {
	var errs []error
	for _, topic := range p.DeadLetterTopics() {
		for _, n := range p.Nodes {
			if n.Source != nil && !n.Source.Global && slices.Contains(n.Source.Topics, topic) {
				errs = append(errs,
					BuildError(n,
						fmt.Errorf("topic %q is both an input and a dead-letter topic, so a record that fails would come back for ever: "+
							"give DeadLetter another topic, and redrive its letters to process them again", topic)))
			}
		}
	}
	return errors.Join(errs...)
}

// DeadLetterTopics returns the topics that the policies name.
func (p *Plan) DeadLetterTopics() []string {
	topics := appendNew(nil, p.Policies.Decode.DeadLetter, p.Policies.Process.DeadLetter, p.Policies.Produce.DeadLetter)
	return slices.DeleteFunc(topics, func(t string) bool { return t == "" })
}

// UserTopics returns the named topics that the plan reads, and those it writes.
func (p *Plan) UserTopics() (inputs, outputs []string) {
	for _, n := range p.Nodes {
		if n.Source != nil {
			inputs = appendNew(inputs, n.Source.Topics...)
		}
		if n.Sink != nil && n.Sink.Topic != "" {
			outputs = appendNew(outputs, n.Sink.Topic)
		}
	}
	return inputs, appendNew(outputs, p.DeadLetterTopics()...)
}

// FeedsTable reports whether a source's records reach a step that upserts, with no store on the way.
func (p *Plan) FeedsTable(source *Node) bool {
	reached := map[*Node]bool{source: true}
	for _, n := range p.Nodes { // Inputs come first.
		fed := slices.ContainsFunc(n.Inputs, func(in Edge) bool { return reached[in.From] }) ||
			n.Source != nil && n.Source.Repartition != nil && reached[n.Source.Repartition.Writer]
		if fed && n.Upserts {
			return true
		}
		if fed && len(n.Stores) == 0 {
			reached[n] = true
		}
	}
	return false
}
