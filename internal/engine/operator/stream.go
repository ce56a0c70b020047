package operator

import (
	"reflect"
	"time"

	"github.com/millrace/millrace/internal/base/nulls"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// AnyStream is a [Stream] whose types are values. Its serdes are those of its Records.
type AnyStream struct {
	Port
	Records *RecordType
	Keys    AnyKeying
	Values  any
	Late    map[Port]Port
}

// AnyKeying is a [Keying] of any type.
type AnyKeying struct {
	Serde               any
	Partitioner         AnyPartitioner
	RepartitionRequired bool
}

// AnyPartitioner is a *[Partitioner] of any type.
type AnyPartitioner interface {
	// keyType is nil if there is no function.
	keyType() reflect.Type
	place(key any, partitions int) int
}

// CopartitionedWith reports whether equal keys of both are known to be in the same
// partition number.
func (k AnyKeying) CopartitionedWith(other AnyKeying) bool {
	if k.RepartitionRequired || other.RepartitionRequired || k.Partitioner != other.Partitioner {
		return false
	}
	return k.Partitioner != nil || SameSerde(k.Serde, other.Serde)
}

// withKeySerde applies step's KeySerde. Keys count as moved under a new serde, because
// their bytes decide their partition.
func (in AnyStream) withKeySerde(step *Step) AnyStream {
	if keys := AnySerdeOption(step, KeySerde, in.Records.Key, nil); keys != nil {
		in.Keys.RepartitionRequired = in.Keys.RepartitionRequired || !SameSerde(keys, in.Keys.Serde)
		in.Keys.Serde = keys
	}
	return in
}

// withSerdes applies step's KeySerde and ValueSerde.
func (in AnyStream) withSerdes(step *Step) AnyStream {
	in.Values = AnySerdeOption(step, ValueSerde, in.Records.Value, in.Values)
	return in.withKeySerde(step)
}

// ErrTombstone is how a user's function returns a null value.
var ErrTombstone = nulls.ErrTombstone

// Common reasons to drop a record.
const (
	NullKey   = "null key"
	NullValue = "null value"
)

// Drop counts a record that a step lets go. It returns nil, to end a handler with.
func Drop(s *task.Step, reason string) error {
	s.Dropped(reason).Add(1)
	return nil
}

// sameType returns known if it also serves T.
func sameType[T, Known any](known serde.Serde[Known]) serde.Serde[T] {
	s, _ := known.(serde.Serde[T])
	return s
}

// DeclareTimeShift bounds the changes of time in the step that a port belongs to.
func DeclareTimeShift(port Port, least, most time.Duration) {
	step := port.Builder.Step("time shift", "", nil)
	shift := topology.TimeShift{Min: least.Milliseconds(), Max: most.Milliseconds()}
	switch n := port.Edge.From; {
	case port.Builder.built:
		step.Add(nil) // It reports that it comes too late.
	case !n.ShiftsTime:
		step.Fail("the step before it cannot change times: call WithTimeShift on the result of " +
			"MapRecords, MapRecordValues, FlatMapRecords, Process or ProcessValues")
	case n.Shift != nil:
		step.Fail("the step before it already has bounds: call WithTimeShift once")
	case least > most || least%time.Millisecond != 0 || most%time.Millisecond != 0:
		step.Fail("the bounds are %v and %v: use whole milliseconds, the least first", least, most)
	default:
		n.Shift = &shift
	}
}
