package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/test/replay/batch"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/streams"
)

// One key type and one value type keep the build short.
type (
	stream        = streams.Stream[string, int64]
	table         = streams.Table[string, int64]
	windowedTable = streams.WindowedTable[string, int64]
	record        = streams.Record[string, int64]
	optional      = streams.Optional[int64]
)

// built is a step in the DSL. Its shape says which field is set.
type built struct {
	shape    batch.Shape
	stream   stream
	table    table
	windowed windowedTable
	global   streams.GlobalTable[string, int64]
	// windowKeys is the serde of a windowed table's keys.
	windowKeys serde.Serde[streams.Windowed[string]]
}

func aStream(s stream) built { return built{shape: batch.AStream, stream: s} }

func aTable(t table) built { return built{shape: batch.ATable, table: t} }

// application is a program in the DSL. Each source reads a topic of its own, and each step writes one.
type application struct {
	// prefix starts the name of each topic.
	prefix string
	// fault is called for each record that a stream or a table writes to its topic. Its error stops the application.
	fault func() error

	builder  *streams.Builder
	steps    []built
	strings  serde.Serde[string]
	topology *streams.Topology
}

func build(p batch.Program, onDisk bool, prefix string, fault func() error) (*application, error) {
	var options []streams.BuilderOption
	if !onDisk {
		options = append(options, streams.StepDefaults(streams.InMemory()))
	}
	a := &application{prefix: prefix, fault: fault, builder: streams.NewBuilder(options...), strings: serde.String()}
	for i, s := range p.Steps {
		if !supported(s.Op) {
			return nil, fmt.Errorf("step #%d, %v: this version of the library has no such operator", i, s)
		}
		step := a.add(i, s)
		// A shift is learnt from the step's first record. Until then, another path can take a clock past it.
		if declarer, declares := any(step.stream).(shiftDeclarer); declares && s.Op == batch.Shift && s.Size < 0 && meetsAnotherPath(p, i) {
			step.stream = declarer.WithTimeShift(millis(s.Size), millis(s.Size))
		}
		a.steps = append(a.steps, step)
		a.write(i)
	}
	var err error
	a.topology, err = a.builder.Build()
	return a, err
}

func meetsAnotherPath(p batch.Program, step int) bool {
	for i, s := range p.Steps {
		if slices.Contains(s.In, step) && (len(s.In) > 1 || meetsAnotherPath(p, i)) {
			return true
		}
	}
	return false
}

// builds reports why a program cannot be built, if it cannot.
func builds(p batch.Program) error {
	_, err := build(p, true, "", noFault)
	return err
}

func noFault() error { return nil }

func (a *application) input(step int) streams.Topic[string, int64] {
	return streams.NewTopic(fmt.Sprint(a.prefix, "in-", step), a.strings, serde.Int64())
}

func (a *application) output(step int) streams.Topic[string, int64] {
	return streams.NewTopic(fmt.Sprint(a.prefix, "out-", step), a.strings, serde.Int64())
}

func (a *application) windowedOutput(step int) streams.Topic[streams.Windowed[string], int64] {
	return streams.NewTopic(a.output(step).Name(), a.steps[step].windowKeys, serde.Int64())
}

func (a *application) write(step int) {
	mayFail := func(context.Context, record) (bool, error) { return true, a.fault() }
	switch b := a.steps[step]; b.shape {
	case batch.AStream:
		b.stream.FilterRecords(mayFail).To(a.output(step))
	case batch.ATable:
		b.table.ToStream().FilterRecords(mayFail).To(a.output(step))
	case batch.AWindowed:
		b.windowed.To(a.windowedOutput(step))
	}
}

func millis(length int64) time.Duration { return time.Duration(length) * time.Millisecond }

// storeOptions returns the options that a step's settings stand for.
func storeOptions(s batch.Step) []streams.StepOption {
	var options []streams.StepOption
	if s.History > 0 {
		options = append(options, streams.Versioned(millis(s.History)))
	}
	if s.TTL > 0 {
		options = append(options, streams.TTL(millis(s.TTL), streams.EventTime))
	}
	if s.Final {
		options = append(options, streams.FinalResults())
	}
	if s.Every {
		options = append(options, streams.EmitEveryUpdate())
	}
	if s.Combine && s.Fold == batch.Sum {
		options = append(options, streams.CombineWith(plus))
	} else if s.Combine {
		options = append(options, streams.Combine())
	}
	return options
}

func (a *application) add(index int, s batch.Step) built {
	name := cmp.Or(s.Name, fmt.Sprint("s", index))
	var in []built
	for _, from := range s.In {
		in = append(in, a.steps[from])
	}
	if d, defined := definitions[s.Op]; defined {
		return d.build(a, name, s, in)
	}
	switch s.Op {
	case batch.Stream:
		return aStream(a.builder.Stream(a.input(index)))
	case batch.Table:
		return aTable(a.builder.Table(name, a.input(index), storeOptions(s)...))
	case batch.Global:
		return built{shape: batch.AGlobal, global: a.builder.GlobalTable(name, a.input(index))}
	case batch.ToTable:
		return aTable(in[0].stream.ToTable(name, storeOptions(s)...))
	case batch.Aggregate:
		return a.aggregate(name, s, in)
	case batch.JoinStreams, batch.JoinTable, batch.JoinGlobal:
		return aStream(joinStream(name, s, in[0].stream, in[1]))
	case batch.JoinTables, batch.JoinForeign:
		return aTable(joinTable(name, s, in[0].table, in[1].table))
	}
	switch in[0].shape {
	case batch.ATable:
		return onTable(name, s, in[0].table)
	case batch.AWindowed:
		return onWindowed(name, s, in[0])
	}
	return aStream(a.onStream(index, name, s, in))
}

func keeps(s batch.Step) func(string, int64) bool {
	return func(key string, value int64) bool { return isSentinel(key) || batch.Keeps(value, s.N) }
}

func rekeys(s batch.Step) func(string, int64) (string, int64) {
	return func(key string, value int64) (string, int64) { return newKey(key, value, s.N), value }
}

func (a *application) onStream(index int, name string, s batch.Step, in []built) stream {
	from := in[0].stream
	switch s.Op {
	case batch.Filter:
		return from.Filter(keeps(s))
	case batch.MapValues:
		return from.MapValues(batch.Mapped)
	case batch.FlatMapValues:
		return from.FlatMapValues(batch.Spread)
	case batch.Branch:
		return from.Branch(func(key string, value int64) bool {
			if isSentinel(key) {
				return s.N == 0
			}
			return batch.BranchOf(value) == 0
		})[s.N]
	case batch.Merge:
		return from.Merge(in[1].stream)
	case batch.Rekey:
		return rekey(name, s, from)
	case batch.Repartition:
		if s.N > 0 {
			return from.Repartition(name, streams.Partitions(int(s.N)))
		}
		return from.Repartition(name)
	case batch.Shift:
		return shift(s, from)
	case batch.Jitter:
		return any(shift(s, from)).(shiftDeclarer).WithTimeShift(millis(s.Size), millis(s.Size+s.After))
	case batch.Async:
		return from.MapValuesAsync(name, func(_ context.Context, _ string, value int64) (int64, error) { return batch.Mapped(value), nil })
	case batch.Deduplicate:
		return from.Deduplicate(name, millis(s.Size), func(_ string, value int64) int64 { return value % s.N }).Unique
	case batch.Timers:
		return a.timers(index, name, s, from)
	}
	panic(fmt.Sprintf("%v is not a step on a stream", s))
}

// rekeyOperators are the values of a Rekey step's Via. GroupBy is SelectKey and GroupByKey.
var rekeyOperators = []string{"Map", "SelectKey", "FlatMap", "MapRecords", "Process"}

func rekey(name string, s batch.Step, from stream) stream {
	switch s.Via {
	case "SelectKey":
		return from.SelectKey(func(key string, value int64) string { return newKey(key, value, s.N) })
	case "FlatMap":
		return from.FlatMap(func(key string, value int64) []streams.Pair[string, int64] {
			return []streams.Pair[string, int64]{{Key: newKey(key, value, s.N), Value: value}}
		})
	case "MapRecords":
		return from.MapRecords(func(_ context.Context, r record) (record, error) {
			r.Key = newKey(r.Key, r.Value, s.N)
			return r, nil
		})
	case "Process":
		return from.Process(name, func(c *streams.ProcessorContext[string, int64]) (streams.Processor[string, int64], error) {
			return func(_ context.Context, r record) error {
				r.Key = newKey(r.Key, r.Value, s.N)
				return c.Forward(r)
			}, nil
		})
	}
	return from.Map(rekeys(s))
}

func shift(s batch.Step, from stream) stream {
	return from.MapRecordValues(func(_ context.Context, r record) (record, error) {
		r.Time = r.Time.Add(millis(s.ShiftOf(r.Value)))
		return r, nil
	})
}

// shiftDeclarer is a stream of a library that can declare a variable shift. The harness also builds against one that cannot.
type shiftDeclarer interface {
	WithTimeShift(least, most time.Duration) stream
}

// supported reports whether the library has an operator.
func supported(op batch.Op) bool {
	_, declares := any(stream{}).(shiftDeclarer)
	return op != batch.Jitter || declares
}

func onTable(name string, s batch.Step, from table) built {
	switch s.Op {
	case batch.Filter:
		return aTable(from.Filter(keeps(s)))
	case batch.MapValues:
		return aTable(from.MapValues(batch.Mapped))
	case batch.Materialize:
		return aTable(from.Materialize(name, storeOptions(s)...))
	case batch.Suppress:
		return aTable(from.Suppress(name, millis(s.Size)))
	case batch.Regroup:
		// Whether a group that has lost its rows ever had any depends on intermediate updates.
		return aTable(regroup(name, s, from).Filter(func(_ string, sum int64) bool { return sum != 0 }))
	case batch.ToStream:
		return aStream(from.ToStream().FilterRecords(func(_ context.Context, r record) (bool, error) { return !r.NullValue, nil }))
	}
	panic(fmt.Sprintf("%v is not a step on a table", s))
}

func onWindowed(name string, s batch.Step, from built) built {
	if s.Op == batch.Suppress {
		from.windowed = from.windowed.Suppress(name, millis(s.Size))
		return from
	}
	return aStream(from.windowed.Map(func(w streams.Windowed[string], value int64) (string, int64) {
		return w.Key, batch.Paired(value, w.Start.UnixMilli())
	}))
}
