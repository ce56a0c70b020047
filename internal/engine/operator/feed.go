package operator

import (
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
)

// Feed is one input of an aggregation.
type Feed struct {
	// Name is empty unless the step has several inputs.
	Name       string
	In         AnyStream
	Aggregator Aggregator
	// combined says that the records are partial results.
	combined bool
}

// Placed is a [Feed] that has reached the tasks of its step.
type Placed struct {
	Port
	// KeepValues makes the values cross the repartition topic even for a count.
	KeepValues func()
	feed       Feed
}

// Target is what a feed's records are added to.
type Target struct {
	// Rows is the store of the accumulators.
	Rows *typedstore.AnyKV
	// CountsTombstones lets a count see records with a null value.
	CountsTombstones bool
	// Add reports whether anything took the event. A record that nothing took
	// leaves by the port one above its input's number.
	Add func(*Event) (taken bool, err error)
}

// Event is the record in hand, with its feed's way to add it to an accumulator.
type Event struct {
	*record.Ref
	// Records is how many input records it stands for. That is one, unless it is a partial result.
	Records     int64
	accumulator *Accumulator
}

// Fold adds the record's value to an accumulator. Without one, present is false.
func (e *Event) Fold(acc any, present bool) error {
	e.accumulator.step.MarkActive()
	return e.accumulator.Fold(e.Key, e.Value, acc, present)
}

// FoldInto adds the record to an edited row, whose time never goes back.
func (e *Event) FoldInto(rows *typedstore.AnyKV, row *typedstore.AnyEntry) error {
	e.accumulator.step.MarkActive()
	return e.accumulator.FoldInto(rows, row, e.Ref)
}

func (f Feed) keying(step *Step) AnyKeying { return f.In.withKeySerde(step).Keys }

// place brings the records to the tasks that keys describes.
func (f Feed) place(step *Step, keys AnyKeying) Placed {
	step.Uses(f.Aggregator.Functions...)
	placed := Placed{Port: f.In.Port, KeepValues: func() {}, feed: f}
	if f.keying(step).CopartitionedWith(keys) {
		return placed
	}
	in := f.In
	if f.Aggregator.IgnoresValues {
		values := &blank{}
		placed.KeepValues = func() { values.wanted = RequireAnySerde(step, "input values", f.In.Records.Value, f.In.Values) }
		in.Values = values
	}
	topic := step.Node.Name
	if f.Name != "" {
		topic += "-" + f.Name
	}
	placed.Port = in.through(step, repartitionSpec{topic: step.InternalTopic(topic + "-repartition"), keys: keys}).Port
	return placed
}

// Receive makes a target the handler of one of a step's inputs.
func (p Placed) Receive(s *task.Step, input int, to Target) {
	records, a := p.feed.In.Records, p.feed.Aggregator
	event := &Event{Records: 1, accumulator: a.Start(s, to.Rows.EntryType().Value, to.Rows.CopyValue)}
	takesTombstones := a.IgnoresValues && to.CountsTombstones
	untaken := records.Forward(s, input+1)
	if a.IgnoresValues && !s.Attached(input+1) {
		s.IgnoreValues(input)
	}
	records.Receive(s, input, func(r *record.Ref) error {
		s.MarkActive()
		switch {
		case r.NullKey:
			return Drop(s, NullKey)
		case r.NullValue && !takesTombstones:
			return Drop(s, NullValue)
		}
		event.Ref = r
		if p.feed.combined {
			event.Records = takeRecordCount(r)
		}
		if taken, err := to.Add(event); taken || err != nil {
			return err
		}
		return untaken(r)
	})
}

// Gather brings every feed's keys to the same tasks. The first feed that needs no
// repartition decides which, and the others follow it.
func Gather(step *Step, feeds []Feed) (keys AnyKeying, placed []Placed) {
	for _, f := range feeds {
		own := f.keying(step)
		if !own.RepartitionRequired {
			keys = own
			break
		}
		if keys.Serde == nil {
			keys.Serde = own.Serde
		}
	}
	for _, f := range feeds {
		placed = append(placed, f.place(step, keys))
	}
	return keys, placed
}

// Ports returns where placed feeds arrive, as a step's inputs.
func Ports(placed []Placed) (ports []Port) {
	for _, p := range placed {
		ports = append(ports, p.Port)
	}
	return ports
}

// AccumulatorSerde returns the serde of a step's accumulators, which are of type t, if one
// is known: the option's, or else that of the first feed whose values have that type.
func AccumulatorSerde(step *Step, t *record.Type, feeds []Feed) any {
	var inherited any
	for _, f := range feeds {
		if inherited == nil && !f.Aggregator.IgnoresValues {
			inherited = Inherit(t, f.In.Values)
		}
	}
	return AnySerdeOption(step, ValueSerde, t, inherited)
}

// CheckFeedNames records a mistake unless the inputs of a cogroup can be told apart.
func CheckFeedNames(step *Step, names []string) {
	for i, name := range names {
		if err := topology.CheckName("input", name); err != nil {
			step.Fail("%w", err)
		} else if slices.Contains(names[:i], name) {
			step.Fail("two inputs are named %q: give each its own name", name)
		}
	}
}

// cogroup adds step to keep one accumulator for each key of several streams.
func cogroup(step *Step, feeds []Feed, table *TableType) AnyTable {
	keys, placed := Gather(step, feeds)
	m := MaterializeAny(step, table, keys, AccumulatorSerde(step, table.Entries.Value, feeds))
	aging := m.age(step)
	step.Add(func(s *task.Step) error {
		rows := m.Own(s)
		target, err := expiringTarget(s, aging, Target{Rows: rows, Add: func(e *Event) (bool, error) {
			row, err := rows.Edit(e.Key)
			if err != nil {
				return false, err
			}
			return true, e.FoldInto(rows, row)
		}})
		for i, p := range placed {
			p.Receive(s, i, target)
		}
		return err
	}, Ports(placed)...)
	return m.Table()
}
