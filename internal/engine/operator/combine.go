package operator

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"unsafe"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/serde"
)

// The options that aggregate before the repartition. CombineWith holds a func(A, A) A.
const (
	Combine     Setting[bool] = "Combine"
	CombineWith Setting[any]  = "CombineWith"
)

// merger returns what merges the step's partial results, or nil if it makes none.
func (a Aggregator[K, V, A]) merger(step *Step) func(context.Context, K, A, A) (A, error) {
	if a.Merge != nil {
		if Combine.Of(step) {
			return a.Merge
		}
		return nil
	}
	given, set := CombineWith.Get(step)
	merge, _ := given.(func(A, A) A)
	if merge == nil {
		if set {
			step.Fail("CombineWith needs a function of two accumulators, of type %v", reflect.TypeFor[A]())
		}
		return nil
	}
	return func(_ context.Context, _ K, acc, other A) (A, error) { return merge(acc, other), nil }
}

// countsForSomething reports whether merging the initial accumulator in changes a result.
// Each partial result begins with one, so totals would depend on the timing of commits.
func countsForSomething[K, A any](
	ctx context.Context, values *typedstore.Codec[A], initial func() A, merge func(context.Context, K, A, A) (A, error),
) (counts bool) {
	err := task.Protect(func() error {
		// The first merge may only tidy, as when it makes a map that was nil.
		var results [2]A
		var encoded [2][]byte
		acc, err := values.Copy(initial())
		for i := 0; i < len(results) && err == nil; i++ {
			acc, err = merge(ctx, *new(K), acc, initial())
			if err == nil {
				encoded[i], err = values.Encode(nil, acc)
			}
			if err == nil {
				results[i], err = values.Copy(acc)
			}
		}
		// Equal values may encode differently, as maps do.
		counts = !bytes.Equal(encoded[0], encoded[1]) && !reflect.DeepEqual(results[0], results[1])
		return err
	})
	// Neither the serde nor merge need cope with an accumulator that has had no record.
	return err == nil && counts
}

// combined sends a partial result for each key and commit through a topic, and merges them there.
func combined[K, V, A any](
	step *Step, in Stream[K, V], a Aggregator[K, V, A], values serde.Serde[A], merge func(context.Context, K, A, A) (A, error),
) Table[K, A] {
	if _, set := TTL.Get(step); set {
		step.Fail("a TTL needs to see every record, so the step cannot combine them: remove one of the options")
	}
	if p := step.Builder.Policies; p.Decode.Skip || p.Process.Skip || p.Produce.Skip {
		step.Fail("skipping one partial result would lose all the records in it: remove the option, or let the error policies stop")
	}
	topic := step.InternalTopic(step.Node.Name + topology.CombinedSuffix)
	early := step.Part("combine", step.Node.Name)
	keySerde, valueSerde := RequireSerde(early, "keys", in.Keys.Serde), RequireSerde(early, "values", values)
	port := early.Add(func(s *task.Step) error {
		c := serde.Context{Topic: topology.RepartitionTopic(s.Layout().App, topic), Internal: true}.WithContext(s.Context())
		p := &partials[K, A]{
			step:   s,
			values: typedstore.NewCodec(valueSerde.Serde, c),
			next:   task.Forward[record.Record[K, A]](s, 0),
			index:  map[string]int{},
		}
		c.IsKey = true
		p.keys = typedstore.NewCodec(keySerde.Serde, c)
		s.Cache(p)
		if a.Initial != nil && countsForSomething(s.Context(), &p.values, a.Initial, merge) {
			return errors.New(
				"the initial accumulator changes when it is merged with itself, and each partial result would add it again: " +
					"start from one that counts for nothing, or remove CombineWith")
		}
		var key K
		var value V
		own := p.values.Copy
		fold := func(acc A, present bool) (A, error) { return a.Fold(s.Context(), key, value, acc, present, own) }
		task.Receive(s, 0, func(r record.Record[K, V]) error {
			s.MarkActive()
			key = r.Key
			value = r.Value
			switch {
			case r.NullKey:
				return Drop(s, NullKey)
			case r.NullValue:
				return Drop(s, NullValue)
			}
			return p.add(key, r.Time, r.Headers, fold)
		})
		return nil
	}, in.Port)
	crossed := RepartitionThrough(step, Stream[K, A]{Port: port, Keys: in.Keys, Values: values},
		RepartitionSpec[K, A]{Topic: topic, Keys: Keying[K]{Serde: in.Keys.Serde}})
	late := Aggregator[K, A, A]{Fold: func(ctx context.Context, key K, partial, acc A, present bool, _ func(A) (A, error)) (A, error) {
		if !present {
			return partial, nil
		}
		acc, err := merge(ctx, key, acc, partial)
		return acc, noTombstone(err)
	}}
	m := Materialize(step, crossed.Keys, values)
	step.Add(func(s *task.Step) error {
		late.Receive(s, 0, m.Own(s))
		return nil
	}, crossed.Port)
	return m.Table()
}

func noTombstone(err error) error {
	if err != nil && errors.Is(err, ErrTombstone) {
		return errors.New("a step that combines cannot delete a row, as that depends on the order of all its records: remove the option")
	}
	return err
}

// partials holds each key's accumulator until the next flush. None outlives a
// commit, so they need no store.
type partials[K, A any] struct {
	step   *task.Step
	keys   typedstore.Codec[K]
	values typedstore.Codec[A]
	next   func(record.Record[K, A]) error
	index  map[string]int
	rows   []record.Record[K, A]
	keyBuf []byte
	bytes  int
}

func (p *partials[K, A]) add(key K, time int64, headers []serde.Header, fold func(A, bool) (A, error)) (err error) {
	if p.step.Scope().WriteThrough { // Nothing may be kept that a failure could not undo.
		acc, err := fold(*new(A), false)
		if err != nil {
			return noTombstone(err)
		}
		return p.next(record.Record[K, A]{Key: key, Value: acc, Time: time, Headers: headers})
	}
	p.keyBuf, err = p.keys.Encode(p.keyBuf[:0], key)
	if err != nil {
		return err
	}
	p.step.Scope().UnrecoverableWrites++
	i, present := p.index[string(p.keyBuf)]
	if !present {
		key, err = p.keys.Copy(key)
		if err != nil {
			return err
		}
		const mapSlot = 40
		p.bytes += int(unsafe.Sizeof(p.rows[0])) + mapSlot + 2*len(p.keyBuf)
		i = len(p.rows)
		p.index[string(p.keyBuf)] = i
		p.rows = append(p.rows, record.Record[K, A]{Key: key})
	}
	row := &p.rows[i]
	row.Time = max(row.Time, time)
	row.Headers = headers
	row.Value, err = fold(row.Value, present)
	return noTombstone(err)
}

// Flush implements [store.Cache], as do the methods below.
func (p *partials[K, A]) Flush() error {
	for _, row := range p.rows {
		p.step.MarkActive()
		p.step.Scope().Time = row.Time
		if err := p.next(row); err != nil {
			return err
		}
	}
	clear(p.index)
	clear(p.rows)
	p.rows = p.rows[:0]
	p.bytes = 0
	return nil
}

func (p *partials[K, A]) Dirty() (rows, bytes int) { return len(p.rows), p.bytes }

func (*partials[K, A]) Size() int { return 0 }

func (*partials[K, A]) Trim(int) {}
