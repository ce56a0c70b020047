package topology

import (
	"fmt"
	"slices"
)

// Routes checks the topics that sinks choose record by record, which no pattern can leave out
// beforehand. A record may go to a topic that a pattern reads, and on from there. What is refused is
// a route that closes a cycle through a pattern. A cycle through topics that are read by name is deliberate.
//
// One task's goroutine owns it.
type Routes struct {
	plan          *Plan
	own, internal []string
	// taken holds the routes that have passed, and next those among them that lead back to a pattern.
	taken map[route]bool
	next  map[string][]string
}

type route struct {
	sink     *Node
	from, to string
}

// maxRoutes bounds what a task remembers.
const maxRoutes = 10_000

// NewRoutes returns the checks for one task. Its sinks share them, as several can close a cycle together.
func (l *Layout) NewRoutes() *Routes {
	return &Routes{
		plan: l.Plan, own: l.ownTopics(l.App), internal: l.internalTopics(l.App),
		taken: map[route]bool{}, next: map[string][]string{},
	}
}

// upstreamSources returns the sources whose records can reach a sink, through any topics that the plan names.
func (p *Plan) upstreamSources(sink *Node) []*Node {
	sources := slices.Clone(sink.Drivers)
	for i := 0; i < len(sources); i++ {
		source := sources[i].Source
		for _, n := range p.Nodes {
			if n.Sink == nil {
				continue
			}
			if source.Repartition != nil && n.Sink.Repartition == source.Repartition || slices.Contains(source.Topics, n.Sink.Topic) {
				sources = appendNew(sources, n.Drivers...)
			}
		}
	}
	return sources
}

// Check refuses a sink's write to a topic. From is the topic of the input record that has led to it, or empty.
func (r *Routes) Check(sink *Node, from, to string) error {
	if r.taken[route{sink, from, to}] {
		return nil
	}
	if slices.Contains(r.internal, to) {
		return fmt.Errorf("topic %q is internal to this application, so the topology must not write it: choose another topic", to)
	}
	if len(r.taken) >= maxRoutes {
		clear(r.taken)
		clear(r.next)
	}
	if source := r.patternOf(sink, to); source != nil {
		// Behind a topic that the application writes, or a store, a record's first topic is unknown.
		if from == "" || slices.Contains(r.own, from) || r.leads(to, from, map[string]bool{}) {
			return fmt.Errorf("the pattern %q at %s matches topic %q, so what is written there would come back to this step for ever: "+
				"narrow the pattern, or choose a topic outside it; for a deliberate cycle, read that topic by its name",
				source.Source.Pattern, source.Site, to)
		}
		r.next[from] = append(r.next[from], to)
	}
	r.taken[route{sink, from, to}] = true
	return nil
}

// patternOf returns a source upstream of a sink that reads a topic by a pattern, unless one reads it by name.
func (r *Routes) patternOf(sink *Node, topic string) (found *Node) {
	for _, n := range r.plan.upstreamSources(sink) {
		if slices.Contains(n.Source.Topics, topic) {
			return nil
		} else if n.Source.matches(topic, r.own) {
			found = n
		}
	}
	return found
}

// leads reports whether the routes taken so far lead from one topic to another.
func (r *Routes) leads(from, to string, visited map[string]bool) bool {
	if from == to {
		return true
	}
	visited[from] = true
	return slices.ContainsFunc(r.next[from], func(next string) bool { return !visited[next] && r.leads(next, to, visited) })
}
