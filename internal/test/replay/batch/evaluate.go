package batch

import (
	"errors"
	"fmt"
	"slices"
)

// Expected is what every run of a program must give, once event time has passed all of its input.
type Expected struct {
	// Outputs has one for each step.
	Outputs []Output
	// Pauses is whether the input may stop for long enough that partitions go idle. It may not where an idle input is
	// behind the others by a shift, or by rows that it has yet to expire, or where a lookup waits for rows that an idle table holds.
	Pauses bool
	// Skew is whether some partitions may be sent ahead of others. They may not where a stream looks up rows, as a table
	// that is quiet delays no stream.
	Skew bool
}

// Output is what one step must give.
type Output struct {
	Shape Shape
	// Depth is the most steps between a source and here, this one included.
	Depth int
	// Open is why nothing is demanded of the step but its Choices, and that no record is late. It is empty if the results are demanded.
	Open Exception
	// Choices has one for each record of a lookup that is open, but can be held to missing no older row.
	Choices []Choice
	// Hint may say what makes the results hard to give.
	Hint string
	// Exact is whether Records are all that the step forwards, in some order.
	Exact   bool
	Records []Record
	// Rows is a table's last state.
	Rows map[string]int64
	// Versioned is whether a key's row is its newest change, not its last.
	Versioned bool
}

// Choice is what one record may give.
type Choice struct {
	Key    string
	Time   int64
	Values []int64
	// Optional is whether it may give nothing.
	Optional bool
}

// ErrLate is the cause of an error for input that is out of order by a step's grace period or more.
var ErrLate = errors.New("the input is out of order by the grace period or more")

// signatures has the shapes that each step can read.
var signatures = map[Op][][]Shape{
	Stream: {{}}, Table: {{}}, Global: {{}},
	Filter: {{AStream}, {ATable}}, MapValues: {{AStream}, {ATable}},
	FlatMapValues: {{AStream}}, Branch: {{AStream}}, Rekey: {{AStream}}, Repartition: {{AStream}}, Shift: {{AStream}},
	Jitter: {{AStream}}, Async: {{AStream}}, Deduplicate: {{AStream}}, Timers: {{AStream}}, ToTable: {{AStream}},
	Merge: {{AStream, AStream}}, Aggregate: {{AStream}, {AStream, AStream}},
	JoinStreams: {{AStream, AStream}}, JoinTable: {{AStream, ATable}}, JoinGlobal: {{AStream, AGlobal}},
	Materialize: {{ATable}}, Regroup: {{ATable}}, Suppress: {{ATable}, {AWindowed}}, ToStream: {{ATable}, {AWindowed}},
	JoinTables: {{ATable, ATable}}, JoinForeign: {{ATable, ATable}},
}

// Signatures returns the lists of shapes that a kind of step can read.
func (op Op) Signatures() [][]Shape { return signatures[op] }

// Evaluate computes a program. It fails if the steps do not fit together, or if records would rightly be late.
func Evaluate(p Program) (Expected, error) {
	_, routed, err := evaluate(p, nil)
	if err != nil {
		return Expected{}, err
	}
	expected, _, err := evaluate(p, routed)
	return expected, err
}

// evaluate takes the nodes of an earlier pass, if any, since what a lookup can wait for depends on later steps too.
func evaluate(p Program, routed []node) (Expected, []node, error) {
	expected := Expected{Pauses: true, Skew: true}
	if slices.ContainsFunc(p.Input, func(in Input) bool { return in.Source < 0 || in.Source >= len(p.Steps) }) {
		return Expected{}, nil, errors.New("an input record names a step that is not there")
	}
	var nodes []node
	for i, s := range p.Steps {
		var in []node
		depth := 0
		for _, from := range s.In {
			if from < 0 || from >= i {
				return Expected{}, nil, fmt.Errorf("step #%d, %v: it reads a step that does not come before it", i, s)
			}
			in = append(in, nodes[from])
			depth = max(depth, expected.Outputs[from].Depth+1)
		}
		if err := admit(s, in); err != nil {
			return Expected{}, nil, fmt.Errorf("step #%d, %v: %w", i, s, err)
		}
		if routed != nil && s.LooksUp() {
			in[1].readInOrder = in[1].readInOrder && !readsAhead(p, routed)
			in[1].needsStream = needsOwnInput(p, routed, i)
		}
		if len(in) == 2 && !s.LooksUp() && s.Op != JoinGlobal && (in[0].fills(in[1]) || in[1].fills(in[0])) {
			in[0].loseOrder()
		}
		n := p.compute(i, in)
		if n.history > 0 && !absorbs(n.history, n.disorder) {
			return Expected{}, nil, fmt.Errorf("step #%d, %v: %w", i, s, ErrLate)
		}
		for _, from := range in {
			n.except(from.open)
		}
		n.route(i, s, in)
		nodes = append(nodes, n)
		expected.restrictFeed(s, in)
		expected.Outputs = append(expected.Outputs, n.output(depth))
	}
	return expected, nodes, nil
}

func admit(s Step, in []node) error {
	var shapes []Shape
	var disorder int64
	for _, n := range in {
		shapes = append(shapes, n.shape)
		disorder = max(disorder, n.disorder)
		if n.resized && len(in) > 1 && s.Op != JoinForeign && s.Op != JoinGlobal {
			return errors.New("its inputs may not be co-partitioned")
		}
	}
	if !slices.ContainsFunc(s.Op.Signatures(), func(wanted []Shape) bool { return slices.Equal(wanted, shapes) }) {
		return fmt.Errorf("it cannot read %q", shapes)
	}
	if d := definitions[s.Op]; d.admit != nil {
		return d.admit(s, in)
	}
	hasGrace := s.Window != "" || s.Op == JoinStreams || s.Op == Timers
	switch {
	case hasGrace && !absorbs(s.Grace, disorder), s.Op == Deduplicate && !absorbs(s.Size, disorder):
		return ErrLate
	case s.Op == JoinTable && !reaches(in[1], in[0]):
		return ErrLate
	case s.Op == JoinTable && s.Grace > in[1].history:
		return errors.New("its grace period is longer than the table's history")
	case s.Op == Materialize && s.History != in[0].history:
		return errors.New("its history is not the table's")
	case s.Op == Suppress && in[0].history > 0:
		return errors.New("a versioned table cannot be suppressed")
	}
	return nil
}

func (p Program) compute(index int, in []node) node {
	s := p.Steps[index]
	if d, defined := definitions[s.Op]; defined {
		return d.compute(s, in)
	}
	switch s.Op {
	case Stream:
		return p.source(index)
	case Table:
		return toTable(s, p.source(index))
	case Global:
		return node{shape: AGlobal, rows: lastRows(p.source(index).events)}
	case Merge:
		return merge(in[0], in[1])
	case Repartition:
		return repartition(s, in[0])
	case Deduplicate:
		return deduplicate(s, in[0].placed())
	case Timers:
		return timers(s, in[0].placed())
	case ToTable:
		return toTable(s, in[0].placed())
	case Aggregate:
		return aggregate(s, in)
	case JoinStreams:
		return joinStreams(s, in[0].placed(), in[1].placed())
	case JoinTable:
		return joinTable(s, in[0].placed(), in[1])
	case JoinGlobal:
		return joinGlobal(s, in[0], in[1])
	case Materialize:
		return materialize(s, in[0])
	case Regroup:
		return regroup(s, in[0])
	case Suppress:
		return suppress(in[0])
	case JoinTables:
		return joinTables(s, in[0], in[1])
	case JoinForeign:
		return joinForeign(s, in[0], in[1])
	case ToStream:
		return toStream(in[0])
	}
	if in[0].shape == ATable {
		return view(s, in[0])
	}
	return stateless(s, in[0])
}

// source returns the records of a topic. Their disorder is measured against all topics, since an idle partition lets the others set time.
func (p Program) source(index int) node {
	n := node{shape: AStream}
	var newest int64
	for _, in := range p.Input {
		if p.Steps[in.Source].Op != Global {
			newest = max(newest, in.Time)
		}
		if in.Source == index {
			n.disorder = max(n.disorder, newest-in.Time)
			n.events = append(n.events, event{Record: in.Record, path: in.Key})
		}
	}
	n.inOrder = n.disorder == 0 && !p.Unordered
	n.readInOrder = n.inOrder
	return n
}

func (e *Expected) restrictFeed(s Step, in []node) {
	switch {
	case s.Op == JoinGlobal:
	case s.LooksUp():
		e.Skew = false
		e.Pauses = e.Pauses && !in[1].heldForTime
	case len(in) == 2 && in[0].shift != in[1].shift, s.Op == ToStream && in[0].expires && !in[0].settled:
		e.Pauses = false
	}
}

func (n node) output(depth int) Output {
	out := Output{Shape: n.shape, Depth: depth, Open: n.open, Rows: n.rows, Versioned: n.history > 0}
	out.Hint = n.hint
	if n.open != "" {
		out.Choices = n.choices
	}
	out.Exact = n.shape == AStream || n.forwardsAll()
	if out.Exact {
		for _, e := range n.events {
			out.Records = append(out.Records, e.Record)
		}
	}
	return out
}
