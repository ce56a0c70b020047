package join

import (
	"bytes"
	"fmt"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/table"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// Each change to a left row subscribes it to its foreign key, at the task that has
// that right row. The task answers at once, and again at each change of its row.
// An answer counts if the left row still has that foreign key. Answers for one
// foreign key arrive in order, so the last is right, and no value is ever hashed.

// Reasons to drop a record in a foreign-key join.
const (
	nullForeignKey = "null foreign key"
	staleAnswer    = "answer for a row's earlier foreign key"
)

type foreign[K, L, FK, R, O any] struct {
	Joiner[K, L, R, O]
	left          operator.Table[K, L]
	right         operator.Table[FK, R]
	keyOf         func(K, L) (FK, bool)
	leftKeys      *operator.SerdeRef[K]
	rightKeys     *operator.SerdeRef[FK]
	subscriptions *topology.Store
	out           *operator.Materialized[K, O]
}

// Foreign joins each row of left with the row of right whose key keyOf returns.
func Foreign[K, L, FK, R, O any](
	left operator.Table[K, L], right operator.Table[FK, R], name string, options []operator.Option,
	keyOf func(K, L) (FK, bool), j Joiner[K, L, R, O],
) operator.Table[K, O] {
	step := j.begin(left.Builder, "foreign-key", name, options).Uses(keyOf)
	subscribe, answer := step.Part("foreign-key-subscribe", name), step.Part("foreign-key-answer", name)
	joinable(step, left, true)
	joinable(answer, right, false)
	checkPlacedAlike(answer, right.Keys, right.Keys)
	answer.Node.Keyed = true
	answer.Node.Holds = true
	answer.Node.Pauses = true
	f := &foreign[K, L, FK, R, O]{
		Joiner: j, left: left, right: right, keyOf: keyOf,
		leftKeys:      operator.RequireSerde(step, "keys", left.Keys.Serde),
		rightKeys:     operator.RequireSerde(step, "foreign keys", right.Keys.Serde),
		subscriptions: answer.Store(name+"-subscription-store", subscriptionsKind(), ""),
		out:           operator.Materialize(step, left.Keys, operator.SerdeOption(step, operator.ValueSerde, inherited[O](left.Values))),
	}
	requests := operator.RepartitionThrough(step,
		operator.Stream[FK, request]{Port: subscribe.Add(f.subscribe, left.Port), Values: requestSerde{}},
		operator.RepartitionSpec[FK, request]{
			Topic:        step.InternalTopic(name + "-subscription-registration-topic"),
			Keys:         right.Keys,
			KeepNullKeys: true,
		})
	back := step.InternalTopic(name + "-subscription-response-topic")
	back.Reply = true
	answers := operator.RepartitionThrough(step,
		operator.Stream[[]byte, response[R]]{
			Port:   answer.Add(f.answer, requests.Port, right.Port),
			Values: responseSerde[R]{operator.RequireSerde(step, "other table's values", right.Values)},
		},
		operator.RepartitionSpec[[]byte, response[R]]{Topic: back, Keys: operator.Keying[[]byte]{Serde: serde.Bytes()},
			ByRecord: func(r record.Record[[]byte, response[R]], _ int) int { return int(r.Value.partition) }})
	step.Add(f.resolve, answers.Port)
	return f.out.Table()
}

// primaryKeys and foreignKeys give the same bytes in the tasks of both sides. Each
// names a store of its own, so that a schema registry keeps their subjects apart.
func (f *foreign[K, L, FK, R, O]) primaryKeys(s *task.Step) typedstore.Codec[K] {
	return task.StoreCodec(s, f.out.Table().Stores[0], f.leftKeys.Serde, true)
}

func (f *foreign[K, L, FK, R, O]) foreignKeys(s *task.Step) typedstore.Codec[FK] {
	return task.StoreCodec(s, f.subscriptions, f.rightKeys.Serde, true)
}

// reference is a left row's foreign key. Its bytes are nil if it has none.
type reference[FK any] struct {
	key   FK
	bytes []byte
}

func (r reference[FK]) is(encoded []byte) bool {
	return (r.bytes == nil) == (encoded == nil) && bytes.Equal(r.bytes, encoded)
}

func (f *foreign[K, L, FK, R, O]) referenceOf(codec *typedstore.Codec[FK], key K, row Side[L]) (r reference[FK], err error) {
	if !row.Present {
		return r, nil
	}
	foreignKey, ok := f.keyOf(key, row.Value)
	if !ok {
		return r, nil
	}
	r.bytes, err = codec.Encode(nil, foreignKey)
	if err != nil {
		return r, fmt.Errorf("encode a foreign key: %w", err)
	}
	r.key = foreignKey
	return r, nil
}

// subscribe turns the changes of the left table into requests.
func (f *foreign[K, L, FK, R, O]) subscribe(s *task.Step) error {
	next, primaryKeys, foreignKeys := task.Forward[record.Record[FK, request]](s, 0), f.primaryKeys(s), f.foreignKeys(s)
	var primary []byte
	task.Receive(s, 0, func(c record.Change[K, L]) error {
		s.MarkActive()
		if c.Superseded {
			return operator.Drop(s, table.Superseded)
		}
		if c.NullValue && !c.HasOld {
			return nil
		}
		from, err := f.referenceOf(&foreignKeys, c.Key, Side[L]{Value: c.Old, Present: c.HasOld})
		if err != nil {
			return err
		}
		to, err := f.referenceOf(&foreignKeys, c.Key, Side[L]{Value: c.Value, Present: !c.NullValue})
		if err != nil {
			return err
		}
		primary, err = primaryKeys.Encode(primary[:0], c.Key)
		if err != nil {
			return fmt.Errorf("encode a key: %w", err)
		}
		send := func(r reference[FK], what instruction) error {
			value := request{instruction: what, partition: s.TaskPartition(), primary: primary}
			return next(record.Record[FK, request]{Key: r.key, NullKey: r.bytes == nil, Value: value, Time: c.Time, Headers: c.Headers})
		}
		moved := from.bytes != nil && !from.is(to.bytes)
		if f.Kind == Inner && to.bytes == nil {
			if !c.NullValue {
				s.Dropped(nullForeignKey).Add(1)
			}
			if !moved {
				return nil
			}
			return send(from, leaveAndAnswer)
		}
		if moved {
			if err := send(from, leave); err != nil {
				return err
			}
		}
		if moved || f.Kind == Left {
			return send(to, follow)
		}
		return send(to, followQuietly)
	})
	return nil
}

// answer keeps the subscriptions to one partition of the right table.
func (f *foreign[K, L, FK, R, O]) answer(s *task.Step) error {
	next, get := task.Forward[record.Record[[]byte, response[R]]](s, 0), f.right.Open(s)
	subscriptions, foreignKeys := s.Bytes(f.subscriptions), f.foreignKeys(s)
	var encoded, rowKey, rowValue []byte
	// prefix leaves a foreign key's bytes in encoded, and the start of its subscriptions in rowKey.
	prefix := func(key FK) (err error) {
		encoded, err = foreignKeys.Encode(encoded[:0], key)
		if err != nil {
			return fmt.Errorf("encode a foreign key: %w", err)
		}
		rowKey = appendSized(rowKey[:0], encoded)
		return nil
	}
	// changed is the right row whose subscribers are being answered.
	var changed Side[R]
	subscribers, err := openSubscribers(s, subscriptions, func(foreignKey []byte) error {
		key, err := foreignKeys.Decode(foreignKey)
		if err != nil {
			return fmt.Errorf("decode a foreign key: %w", err)
		}
		changed, _, err = current(get, key, 0)
		return err
	}, func(o fanOut, leftKey []byte, partition int32) error {
		value := response[R]{foreignKey: o.foreignKey, row: changed, partition: partition}
		return next(record.Record[[]byte, response[R]]{Key: leftKey, Value: value, Time: o.time, Headers: o.headers})
	})
	if err != nil {
		return err
	}
	task.Receive(s, 0, func(r record.Record[FK, request]) (err error) {
		s.MarkActive()
		what := r.Value.instruction
		out := record.Record[[]byte, response[R]]{Key: r.Value.primary, Time: r.Time, Headers: r.Headers}
		out.Value.partition = r.Value.partition
		out.Value.quiet = what == followQuietly
		if r.NullKey {
			return next(out)
		}
		if err := prefix(r.Key); err != nil {
			return err
		}
		rowKey = append(rowKey, r.Value.primary...)
		if what == leave || what == leaveAndAnswer {
			err = subscriptions.Delete(rowKey, r.Time)
		} else {
			rowValue = appendSubscription(rowValue[:0], r.Value.partition)
			err = subscriptions.Put(rowKey, rowValue, r.Time)
		}
		if err != nil || what == leave {
			return err
		}
		var row Side[R]
		row, out.Time, err = current(get, r.Key, r.Time)
		if err != nil {
			return err
		}
		if what != leaveAndAnswer {
			out.Value.foreignKey = encoded
			out.Value.row = row
		}
		return next(out)
	})
	task.Receive(s, 1, func(c record.Change[FK, R]) error {
		s.MarkActive()
		if c.Superseded {
			return operator.Drop(s, table.Superseded)
		}
		if err := prefix(c.Key); err != nil {
			return err
		}
		changed = Side[R]{Value: c.Value, Present: !c.NullValue}
		return subscribers.announce(fanOut{foreignKey: encoded, time: c.Time, headers: c.Headers})
	})
	return nil
}

// resolve joins each answer with the left row as it is now.
func (f *foreign[K, L, FK, R, O]) resolve(s *task.Step) error {
	t := &results[K, L, R, O]{Joiner: f.Joiner, step: s, rows: f.out.Own(s)}
	get, primaryKeys, foreignKeys := f.left.Open(s), f.primaryKeys(s), f.foreignKeys(s)
	task.Receive(s, 0, func(r record.Record[[]byte, response[R]]) error {
		s.MarkActive()
		key, err := primaryKeys.Decode(r.Key)
		if err != nil {
			return fmt.Errorf("decode a key: %w", err)
		}
		row, _, err := current(get, key, r.Time)
		if err != nil {
			return err
		}
		now, err := f.referenceOf(&foreignKeys, key, row)
		if err != nil {
			return err
		}
		if !now.is(r.Value.foreignKey) {
			return operator.Drop(s, staleAnswer)
		}
		return t.update(record.Record[K, struct{}]{Key: key, Time: r.Time, Headers: r.Headers}, row, r.Value.row, !r.Value.quiet)
	})
	return nil
}
