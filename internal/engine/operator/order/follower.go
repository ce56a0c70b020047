package order

import (
	"fmt"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/timequeue"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
)

// Handler is an operator that works through each key's records in order, in one task.
type Handler interface {
	// Record takes a key's next record, which is no tombstone.
	Record(state *KeyState, r *record.Ref) error
	// Timer runs once all records up to the time of the key's timer have been taken, and before any
	// later one. No record is in hand, so what can fail belongs inside [task.Step.Release].
	Timer(state *KeyState, time int64) error
	// LastResultDue returns an upper bound of the timers that will give results, or [record.NoTime] if none will.
	LastResultDue() int64
	// Uses reports whether a summary refers to an entry.
	Uses(summary []byte, index int64) (bool, error)
}

// Follower is a step that reads a sorter, in one task.
type Follower struct {
	Step *task.Step
	// Store holds the state of its keys, and their timers.
	Store *topology.Store
	Keys  *typedstore.AnyCodec

	rows    *bytestore.Store
	timers  *timequeue.Queue
	feed    *feed
	handler Handler
	// unusedIndex is above the index of every entry that any key has had.
	unusedIndex *task.Int64State
	key, rowKey []byte
}

// Follow adds step as a follower, with a store of its name.
func (in Sorted) Follow(step *operator.Step, kind topology.StoreKind, shape string, start func(*Follower) (Handler, error)) {
	def := declareFollower(step, kind, shape)
	keys := operator.RequireAnySerde(step, "keys", in.Records.Key, in.Keys.Serde)
	step.Add(func(s *task.Step) (err error) {
		f := &Follower{Step: s, Store: def, Keys: Codec(s, def, keys, true), rows: s.Bytes(def), feed: in.plan.feedIn(s)}
		f.unusedIndex = s.CommittedInt64(indexNumber(def.Name), 0)
		f.timers, err = timequeue.Open(s, def)
		if err != nil {
			return err
		}
		f.handler, err = start(f)
		if err != nil {
			return err
		}
		f.feed.followers = append(f.feed.followers, f)
		in.Records.Receive(s, 0, f.receive)
		return s.Repair(f.dropStrayEntries)
	}, in.Port)
}

// Codec binds a serde to the keys or the values of a store.
func Codec(s *task.Step, def *topology.Store, serde *operator.AnySerdeRef, isKey bool) *typedstore.AnyCodec {
	return typedstore.NewAnyCodec(serde.Type, serde.Serde, task.StoreContext(s, def, isKey)).ReportTo(s.Scope(), def.Name)
}

// FormatError is for a row that the handler cannot read.
func (f *Follower) FormatError() error { return formatError(f.Store.Name) }

func (f *Follower) receive(r *record.Ref) (err error) {
	f.Step.MarkActive()
	if r.NullValue {
		return operator.Drop(f.Step, operator.NullValue)
	}
	f.key, err = f.Keys.Encode(f.key[:0], r.Key)
	if err != nil {
		return fmt.Errorf("store %q: encode a key: %w", f.Store.Name, err)
	}
	state, err := f.load(f.key)
	if err != nil {
		return err
	}
	state.advanceTo(f.feed.position)
	return f.handler.Record(state, r)
}

func (f *Follower) fire(key string, time int64) error {
	f.Step.MarkActive()
	f.Step.Scope().Time = time
	state, err := f.load([]byte(key))
	if err != nil {
		return err
	}
	return f.handler.Timer(state, time)
}

// feed connects a sorter with its followers, in one task.
type feed struct {
	followers []*Follower
	// position is that of the record which is leaving. Within a key, a later record has a greater one.
	position []byte
}

func (p *plan) feedIn(s *task.Step) *feed { return task.Shared(s, p, func() *feed { return &feed{} }) }

// earliestTimer returns a lower bound of the followers' timers, or [never].
func (f *feed) earliestTimer() int64 {
	earliest := int64(never)
	for _, follower := range f.followers {
		if time, found := follower.timers.Earliest(); found {
			earliest = min(earliest, time)
		}
	}
	return earliest
}

func (f *feed) lastResultDue() int64 {
	last := int64(record.NoTime)
	for _, follower := range f.followers {
		last = max(last, follower.handler.LastResultDue())
	}
	return last
}
