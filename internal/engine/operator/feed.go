package operator

import (
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Feed is one input of an aggregation, with the type of its values hidden.
type Feed[K, A any] interface {
	// Origin is the stream that the feed was made from.
	Origin() Port
	keying(step *Step) Keying[K]
	// place brings the records to the tasks that keys describes.
	place(step *Step, keys Keying[K]) Placed[K, A]
}

// Placed is a [Feed] that has reached the tasks of its step.
type Placed[K, A any] struct {
	Port
	// Inherited is the serde of the input's values, if it suits the accumulator.
	Inherited serde.Serde[A]
	// KeepValues makes the values cross the repartition topic even for a count.
	KeepValues func()
	Receive    func(s *task.Step, input int, to Target[K, A])
}

// Target is what a feed's records are added to.
type Target[K, A any] struct {
	// Own copies a value for the store to keep.
	Own func(A) (A, error)
	// CountsTombstones lets a count see records with a null value.
	CountsTombstones bool
	// Add reports whether anything took the event. A record that nothing took
	// leaves by the port one above its input's number.
	Add func(*Event[K, A]) (taken bool, err error)
}

// Event is the record in hand.
type Event[K, A any] struct {
	Key     K
	Time    int64
	Headers []serde.Header
	// Fold adds the record's value to an accumulator, as [Aggregator.Fold] does.
	Fold func(acc A, present bool) (A, error)
}

// NewFeed pairs a stream with its aggregator. Name is empty unless the step has
// several inputs.
func NewFeed[K, V, A any](name string, in Stream[K, V], a Aggregator[K, V, A]) Feed[K, A] {
	return feed[K, V, A]{name: name, in: in, Aggregator: a}
}

type feed[K, V, A any] struct {
	name string
	in   Stream[K, V]
	Aggregator[K, V, A]
}

func (f feed[K, V, A]) Origin() Port { return f.in.Port }

func (f feed[K, V, A]) keying(step *Step) Keying[K] { return WithKeySerde(step, f.in).Keys }

func (f feed[K, V, A]) place(step *Step, keys Keying[K]) Placed[K, A] {
	step.Uses(f.Functions...)
	placed, in := Placed[K, A]{Port: f.in.Port, KeepValues: func() {}, Receive: f.receive}, f.in
	if !f.IgnoresValues {
		placed.Inherited = sameType[A](in.Values)
	}
	if f.keying(step).CopartitionedWith(keys) {
		return placed
	}
	if f.IgnoresValues {
		values := &SerdeRef[V]{blank[V]{}}
		placed.KeepValues = func() { values.Serde = RequireSerde(step, "input values", f.in.Values) }
		in.Values = values
	}
	topic := step.Node.Name
	if f.name != "" {
		topic += "-" + f.name
	}
	placed.Port = RepartitionThrough(step, in, RepartitionSpec[K, V]{Topic: step.InternalTopic(topic + "-repartition"), Keys: keys}).Port
	return placed
}

func (f feed[K, V, A]) receive(s *task.Step, input int, to Target[K, A]) {
	var event Event[K, A]
	var value V
	event.Fold = func(acc A, present bool) (A, error) {
		s.MarkActive()
		return f.Fold(s.Context(), event.Key, value, acc, present, to.Own)
	}
	untaken := task.Forward[record.Record[K, V]](s, input+1)
	task.Receive(s, input, func(r record.Record[K, V]) error {
		s.MarkActive()
		switch {
		case r.NullKey:
			return Drop(s, NullKey)
		case r.NullValue && (!f.IgnoresValues || !to.CountsTombstones):
			return Drop(s, NullValue)
		}
		event.Key = r.Key
		event.Time = r.Time
		event.Headers = r.Headers
		value = r.Value
		if taken, err := to.Add(&event); taken || err != nil {
			return err
		}
		return untaken(r)
	})
}

// Gather brings every feed's keys to the same tasks. The first feed that needs no
// repartition decides which, and the others follow it.
func Gather[K, A any](step *Step, feeds []Feed[K, A]) (keys Keying[K], placed []Placed[K, A]) {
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
func Ports[K, A any](placed []Placed[K, A]) (ports []Port) {
	for _, p := range placed {
		ports = append(ports, p.Port)
	}
	return ports
}

// AccumulatorSerde returns the serde of a step's accumulators, if one is known.
func AccumulatorSerde[K, A any](step *Step, placed []Placed[K, A]) serde.Serde[A] {
	var inherited serde.Serde[A]
	for _, p := range slices.Backward(placed) {
		if p.Inherited != nil {
			inherited = p.Inherited
		}
	}
	return SerdeOption(step, ValueSerde, inherited)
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

// FoldInto adds an event to an edited row, whose time never goes back.
func FoldInto[K, R, A any](e *Event[K, A], rows *typedstore.KV[R, A], row *typedstore.Entry[R, A]) error {
	time := e.Time
	if row.Present {
		time = max(time, row.Time)
	}
	acc, err := e.Fold(row.Value, row.Present)
	return Settle(rows, row, acc, err, time, e.Headers)
}

// Settle gives an edited row what a user's function returned for it.
func Settle[K, A any](rows *typedstore.KV[K, A], row *typedstore.Entry[K, A], acc A, err error, time int64, headers []serde.Header) error {
	switch {
	case err == nil:
		return rows.Save(row, acc, time, headers)
	case errors.Is(err, ErrTombstone):
		return rows.Remove(row, time, headers)
	default:
		return err
	}
}

// Cogroup adds step to keep one accumulator for each key of several streams.
func Cogroup[K, A any](step *Step, feeds []Feed[K, A]) Table[K, A] {
	keys, placed := Gather(step, feeds)
	m := Materialize(step, keys, AccumulatorSerde(step, placed))
	aging := m.age(step)
	step.Add(func(s *task.Step) error {
		rows := m.Own(s)
		target, err := expiringTarget(s, aging, rows, Target[K, A]{Own: rows.CopyValue, Add: func(e *Event[K, A]) (bool, error) {
			row, err := rows.Edit(e.Key)
			if err != nil {
				return false, err
			}
			return true, FoldInto(e, rows, row)
		}})
		for i, p := range placed {
			p.Receive(s, i, target)
		}
		return err
	}, Ports(placed)...)
	return m.Table()
}
