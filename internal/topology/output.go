package topology

import "slices"

// ForEachKind is the kind of a step that hands records to the user's code, and passes nothing on.
const ForEachKind = "for-each"

// IsOutput reports whether records leave the application at the step. Such a step does nothing in a shadow.
func (n *Node) IsOutput() bool {
	return n.Kind == ForEachKind || n.Sink != nil && (n.Sink.Repartition == nil || n.Sink.Repartition.ForSink)
}

// OutputName returns the topic of an output, or the name of a sink outside Kafka, or else its label.
func (n *Node) OutputName() string {
	switch {
	case n.Sink != nil && n.Sink.Topic != "":
		return n.Sink.Topic
	case n.Sink != nil && n.Sink.Repartition != nil:
		return n.Sink.Repartition.SinkName()
	default:
		return n.Label()
	}
}

// WriteOutRoute is the way by which a table's rows reach outputs when the table is written out whole.
// It passes no step that has state, since that step has already counted each row.
type WriteOutRoute struct {
	// Steps are those that get the rows.
	Steps map[*Node]bool
	// Outputs are the names of the outputs among them, sorted.
	Outputs []string
}

// WriteOutRoute returns the route from a table's store to one output or, if that is empty, to all that it can reach.
func (p *Plan) WriteOutRoute(table *Store, output string) WriteOutRoute {
	search := routeSearch{plan: p, output: output}
	route := WriteOutRoute{Steps: map[*Node]bool{}}
	for _, child := range p.children(table.Owner) {
		for _, n := range search.from(child) {
			route.Steps[n] = true
			if n.IsOutput() {
				route.Outputs = appendNew(route.Outputs, n.OutputName())
			}
		}
	}
	slices.Sort(route.Outputs)
	return route
}

type routeSearch struct {
	plan   *Plan
	output string
}

// from returns n and the steps after it that lead to a wanted output, or nothing if there is no way through n.
func (r routeSearch) from(n *Node) []*Node {
	if !r.passes(n) {
		return nil
	}
	if n.IsOutput() {
		return []*Node{n}
	}
	// The reader of a repartition topic cannot tell these rows from updates, and gives them to all of its steps.
	if n.Sink != nil && !r.passesAll(n) {
		return nil
	}
	var steps []*Node
	for _, child := range r.plan.children(n) {
		steps = append(steps, r.from(child)...)
	}
	if len(steps) == 0 {
		return nil
	}
	return append(steps, n)
}

// passes reports whether a step may get the rows. A step that has a name and no topic runs a processor, or has a clock.
func (r routeSearch) passes(n *Node) bool {
	if n.IsOutput() {
		return r.output == "" || r.output == n.OutputName()
	}
	return len(n.Stores) == 0 && len(n.Reads) == 0 && (n.Name == "" || n.Sink != nil || n.Source != nil)
}

func (r routeSearch) passesAll(n *Node) bool {
	if !r.passes(n) {
		return false
	}
	return n.IsOutput() || !slices.ContainsFunc(r.plan.children(n), func(child *Node) bool { return !r.passesAll(child) })
}

// children returns the steps that get n's records, through a repartition topic too.
func (p *Plan) children(n *Node) (children []*Node) {
	if n.Sink != nil && n.Sink.Repartition != nil {
		return []*Node{n.Sink.Repartition.Reader}
	}
	for _, other := range p.Nodes {
		if slices.ContainsFunc(other.Inputs, func(in Edge) bool { return in.From == n }) {
			children = append(children, other)
		}
	}
	return children
}
