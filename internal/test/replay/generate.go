package replay

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/millrace/millrace/internal/test/replay/batch"
)

const (
	// maxDepth is the most operators between a source and an output.
	maxDepth = 6
	// maxSteps and maxRecords bound a program, and each step's output.
	maxSteps   = 14
	maxRecords = 400

	// firstTime is far enough from the epoch that no shift or window reaches it. The input spans timeSpan after it.
	firstTime = 100_000
	timeSpan  = 1000

	// A step's inputs are drawn so many times, and its settings so many for each, before another kind of step is tried.
	inputsPerOp       = 4
	settingsPerInputs = 3
	opsPerStep        = 12
	// maxTries bounds the work on one program, since the tries of a join's other input multiply with its own.
	maxTries = 1000
)

// operators lists what the generator draws from, each as often as it is here. Those that move or hold time come up most.
var operators = slices.Concat(
	[]batch.Op{
		batch.Filter, batch.MapValues, batch.FlatMapValues, batch.Branch, batch.Repartition, batch.Async, batch.Deduplicate,
		batch.JoinGlobal, batch.Materialize, batch.Jitter,
	},
	slices.Repeat([]batch.Op{
		batch.Merge, batch.Shift, batch.Timers, batch.ToTable, batch.Regroup, batch.Suppress, batch.JoinTables,
	}, 2),
	slices.Repeat([]batch.Op{batch.JoinStreams, batch.JoinTable, batch.JoinForeign}, 3),
	slices.Repeat([]batch.Op{batch.Rekey, batch.Aggregate, batch.ToStream}, 6),
)

// generator grows a program step by step. It keeps a step only if the batch computation says that the rule determines it.
type generator struct {
	rng   *rand.Rand
	steps []batch.Step
	// input is in the order of sending.
	input []sent
	// outputs are those of the steps, as of the last that was kept.
	outputs []batch.Output

	// delay is the most by which a record is sent after its time.
	delay int64
	// keys is the number of keys that most input uses.
	keys int64
	// tick divides all timestamps. Above 1 it makes ties, and times at the very bounds of windows.
	tick int64
	// takesOpen keeps steps that the rule leaves open, of which it is only demanded that no record is late.
	takesOpen bool
	// tries counts the steps that were drawn. It is a pointer, so that undoing a try leaves it alone.
	tries *int
}

// sent is an input record with the time at which a live run sends it.
type sent struct {
	batch.Input
	at int64
}

// Generate composes a random program.
func Generate(rng *rand.Rand) batch.Program {
	g := &generator{
		rng:       rng,
		delay:     pick[int64](rng, 0, 0, 0, 0, 9, 60),
		keys:      pick[int64](rng, 2, 4, 8, 12, batch.Keys),
		tick:      pick[int64](rng, 1, 1, 1, 1, 1, 10),
		takesOpen: rng.IntN(6) == 0,
		tries:     new(int),
	}
	depth := pick(rng, 1, 2, 3, 3, 4, 4, 5, 5, 6, 6, 6)
	g.chain(g.source(pick(rng, batch.Stream, batch.Stream, batch.Table)), depth)
	if len(g.steps) == 1 {
		// No operator fitted this source.
		return Generate(rng)
	}
	if rng.IntN(3) == 0 {
		g.shareName()
	}
	return g.program()
}

func (g *generator) program() batch.Program {
	p := batch.Program{Steps: slices.Clone(g.steps)}
	for _, s := range g.input {
		p.Input = append(p.Input, s.Input)
	}
	return p
}

// chain adds up to so many steps, each reading the one before, and returns the last.
func (g *generator) chain(last, length int) int {
	for range length {
		for range opsPerStep {
			if len(g.steps) >= maxSteps || *g.tries >= maxTries || g.outputs[last].Open != "" && !g.takesOpen {
				return last
			}
			if next, ok := g.extend(last, g.operatorFor(last), length); ok {
				last = next
				break
			}
		}
	}
	return last
}

// operatorFor draws an operator that can read a step.
func (g *generator) operatorFor(step int) batch.Op {
	for {
		if op := pick(g.rng, operators...); supported(op) && len(g.signatures(op, step)) > 0 {
			return op
		}
	}
}

func (g *generator) signatures(op batch.Op, step int) [][]batch.Shape {
	return slices.DeleteFunc(slices.Clone(op.Signatures()), func(shapes []batch.Shape) bool {
		return !slices.Contains(shapes, g.outputs[step].Shape)
	})
}

// extend adds a step that reads another, with a chain shorter than length for its other input if it has two.
func (g *generator) extend(from int, op batch.Op, length int) (int, bool) {
	signatures := g.signatures(op, from)
	for range inputsPerOp {
		before := *g
		shapes := signatures[0]
		if g.rng.IntN(4) == 0 {
			shapes = pick(g.rng, signatures...)
		}
		in := []int{from}
		if len(shapes) == 2 {
			in = g.pair(from, shapes, length)
		}
		for range settingsPerInputs {
			if g.keep(g.settings(op, in)) {
				return len(g.steps) - 1, true
			}
		}
		// Steps and input are never changed in place, so their old slices undo the try.
		*g = before
	}
	return 0, false
}

// pair returns two inputs of the given shapes, of which one is from.
func (g *generator) pair(from int, shapes []batch.Shape, length int) []int {
	shape := g.outputs[from].Shape
	if shape == shapes[0] && (shape != shapes[1] || g.rng.IntN(2) == 0) {
		return []int{from, g.other(shapes[1], length)}
	}
	return []int{g.other(shapes[0], length), from}
}

// other returns a step that probably has the given shape. It may share steps with the rest of the program.
func (g *generator) other(shape batch.Shape, length int) int {
	if shape == batch.AGlobal {
		return g.source(batch.Global)
	}
	var last int
	switch {
	case g.rng.IntN(4) == 0:
		last = g.rng.IntN(len(g.steps))
	case shape == batch.ATable && g.rng.IntN(2) == 0:
		last = g.source(batch.Table)
	default:
		last = g.source(batch.Stream)
	}
	if g.outputs[last].Shape == batch.AGlobal {
		return last
	}
	last = g.chain(last, min(length-1, pick(g.rng, 0, 0, 1, 1, 2)))
	if g.outputs[last].Shape == shape {
		return last
	}
	convert := batch.ToStream
	if g.outputs[last].Shape == batch.AStream {
		convert = batch.ToTable
	}
	if converted, ok := g.extend(last, convert, 0); ok {
		return converted
	}
	return last
}

// keep adds a step if the program is then still one to run, and reports whether it did.
func (g *generator) keep(s batch.Step) bool {
	*g.tries++
	p := g.program()
	p.Steps = append(p.Steps, s)
	expected, err := batch.Evaluate(p)
	if err != nil {
		return false
	}
	if len(s.In) > 0 && (len(p.Steps) > maxSteps || slices.ContainsFunc(expected.Outputs, g.rejects)) {
		return false
	}
	g.steps = p.Steps
	g.outputs = expected.Outputs
	return true
}

func (g *generator) rejects(o batch.Output) bool {
	switch {
	case o.Depth > maxDepth || len(o.Records) > maxRecords:
		return true
	case o.Open != "":
		return !g.takesOpen && len(o.Choices) == 0
	}
	// A step with no output would leave nothing to check after it.
	return o.Depth > 0 && o.Exact && len(o.Records) == 0
}

// source adds a source and its records.
func (g *generator) source(op batch.Op) int {
	for {
		before := *g
		g.fill(len(g.steps), op)
		if g.keep(g.settings(op, nil)) {
			return len(g.steps) - 1
		}
		*g = before
	}
}

// fill draws a source's records. They may all come early, as a table's rows often do, and may have too few keys for every partition.
func (g *generator) fill(source int, op batch.Op) {
	span := pick(g.rng, [2]int64{0, timeSpan}, [2]int64{0, timeSpan}, [2]int64{0, timeSpan / 4}, [2]int64{timeSpan / 3, timeSpan})
	keys := pick(g.rng, g.keys, g.keys, g.keys, 1, batch.Keys)
	count := pick(g.rng, 3, 8, 15, 25, 40)
	writtenOnce := g.rng.IntN(3) == 0 || op != batch.Stream && g.rng.IntN(3) == 0
	if writtenOnce {
		keys = pick(g.rng, g.keys, batch.Keys)
		count = int(keys)
	}
	delay := pick(g.rng, 0, g.delay, g.delay)
	order := g.rng.Perm(int(keys))
	g.input = slices.Clone(g.input)
	for i := range count {
		r := batch.Record{Key: batch.Key(int64(order[i%len(order)])), Value: 1 + g.rng.Int64N(99), Time: g.time(span)}
		if !writtenOnce {
			r.Key = batch.Key(g.rng.Int64N(keys))
			r.Deleted = op == batch.Table && g.rng.IntN(8) == 0
		}
		g.input = append(g.input, sent{batch.Input{Source: source, Record: r}, r.Time + g.rng.Int64N(delay+1)})
	}
	slices.SortStableFunc(g.input, func(a, b sent) int { return cmp.Compare(a.at, b.at) })
}

// time draws a timestamp. Unless ties are wanted, it looks for one that no record has.
func (g *generator) time(span [2]int64) int64 {
	time := firstTime + span[0] + g.rng.Int64N(span[1]-span[0])
	time -= time % g.tick
	for g.tick == 1 && slices.ContainsFunc(g.input, func(s sent) bool { return s.Time == time }) {
		time++
	}
	return time
}

// shareName gives two steps one name, if some two can have it.
func (g *generator) shareName() {
	var named []int
	for i, s := range g.steps {
		if slices.Contains(namedOps, s.Op) {
			named = append(named, i)
		}
	}
	for range len(named) * len(named) {
		a := pick(g.rng, named...)
		b := pick(g.rng, named...)
		p := g.program()
		p.Steps[a].Name = "x"
		p.Steps[b].Name = "x"
		if a != b && builds(p) == nil {
			g.steps = p.Steps
			return
		}
	}
}

var namedOps = []batch.Op{
	batch.Table, batch.Repartition, batch.Async, batch.Deduplicate, batch.Timers, batch.ToTable, batch.Aggregate, batch.JoinStreams,
	batch.JoinTable, batch.Materialize, batch.Regroup, batch.Suppress, batch.JoinTables, batch.JoinForeign,
}
