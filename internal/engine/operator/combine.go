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

// The options that aggregate before the repartition.
const (
	Combine     Setting[bool]     = "Combine"
	CombineWith Setting[Combiner] = "CombineWith"
)

// Combiner is the user's merge of two accumulators. It is the zero value if the user gave nil.
type Combiner struct {
	Accumulator reflect.Type
	Merge       Fold
}

// merger returns what merges the step's partial results, or nil if it makes none.
func (a Aggregator) merger(step *Step, accType *record.Type) Fold {
	if a.Merge != nil {
		if Combine.Of(step) {
			return a.Merge
		}
		return nil
	}
	given, set := CombineWith.Get(step)
	if set && given.Accumulator != accType.Reflect {
		step.Fail("CombineWith needs a function of two accumulators, of type %v", accType.Reflect)
		return nil
	}
	return given.Merge
}

// combination sends a partial result for each key and commit through a topic, and merges them there.
type combination struct {
	aggregator Aggregator
	merge      Fold
	// values is the accumulators' serde, if one is known.
	values   any
	table    *TableType
	partials *RecordType
}

// countsForSomething reports whether merging the initial accumulator in changes a result.
// Each partial result begins with one, so totals would depend on the timing of commits.
func (c *combination) countsForSomething(ctx context.Context, values *typedstore.AnyCodec) (counts bool) {
	err := task.Protect(func() error {
		// The first merge may only tidy, as when it makes a map that was nil.
		results := [2]any{values.Type.New(), values.Type.New()}
		var encoded [2][]byte
		acc, initial := values.Type.New(), values.Type.New()
		c.aggregator.Initial(initial)
		err := values.Copy(acc, initial)
		for i := 0; i < len(results) && err == nil; i++ {
			c.aggregator.Initial(initial)
			err = c.merge(ctx, c.partials.Key.New(), initial, acc)
			if err == nil {
				encoded[i], err = values.Encode(nil, acc)
			}
			if err == nil {
				err = values.Copy(results[i], acc)
			}
		}
		// Equal values may encode differently, as maps do.
		counts = !bytes.Equal(encoded[0], encoded[1]) && !reflect.DeepEqual(results[0], results[1])
		return err
	})
	// Neither the serde nor merge need cope with an accumulator that has had no record.
	return err == nil && counts
}

func (c *combination) add(step *Step, in AnyStream) AnyTable {
	if _, set := TTL.Get(step); set {
		step.Fail("a TTL needs to see every record, so the step cannot combine them: remove one of the options")
	}
	if p := step.Builder.Policies; p.Decode.Skip || p.Process.Skip || p.Produce.Skip {
		step.Fail("skipping one partial result would lose all the records in it: remove the option, or let the error policies stop")
	}
	topic := step.InternalTopic(step.Node.Name + topology.CombinedSuffix)
	port := c.addPartials(step.Part("combine", step.Node.Name), in, topic)
	crossed := AnyStream{Port: port, Records: c.partials, Keys: in.Keys, Values: c.values}.
		through(step, repartitionSpec{topic: topic, keys: AnyKeying{Serde: in.Keys.Serde}})
	m := MaterializeAny(step, c.table, crossed.Keys, c.values)
	total := Aggregator{Add: func(ctx context.Context, key, partial, acc any) error {
		return noTombstone(c.merge(ctx, key, partial, acc))
	}}
	// A partial result has just been decoded, so nothing else holds it.
	take := func(to, from any) error {
		c.partials.Value.Assign(to, from)
		return nil
	}
	step.Add(func(s *task.Step) error {
		total.Start(s, c.partials.Value, take).receive(c.partials, m.Own(s))
		return nil
	}, crossed.Port)
	return m.Table()
}

// addPartials adds the step that makes the partial results.
func (c *combination) addPartials(step *Step, in AnyStream, topic *topology.Repartition) Port {
	keys := RequireAnySerde(step, "keys", c.partials.Key, in.Keys.Serde)
	values := RequireAnySerde(step, "values", c.partials.Value, c.values)
	return step.Add(func(s *task.Step) error {
		place := serde.Context{Topic: topology.RepartitionTopic(s.Layout().App, topic), Internal: true}.WithContext(s.Context())
		p := &partials{
			step:   s,
			values: typedstore.NewAnyCodec(values.Type, values.Serde, place),
			next:   c.partials.Forward(s, 0),
			index:  map[string]int{},
			single: values.Type.New(),
		}
		place.IsKey = true
		p.keys = typedstore.NewAnyCodec(keys.Type, keys.Serde, place)
		p.accumulator = c.aggregator.Start(s, values.Type, p.values.Copy)
		s.Cache(p)
		s.Coalesces()
		usersMerge := c.aggregator.Merge == nil
		if usersMerge && c.countsForSomething(s.Context(), p.values) {
			return errors.New(
				"the initial accumulator changes when it is merged with itself, and each partial result would add it again: " +
					"start from one that counts for nothing, or remove CombineWith")
		}
		in.Records.Receive(s, 0, p.add)
		return nil
	}, in.Port)
}

func noTombstone(err error) error {
	if err != nil && errors.Is(err, ErrTombstone) {
		return errors.New("a step that combines cannot delete a row, as that depends on the order of all its records: remove the option")
	}
	return err
}

// partials holds each key's accumulator until the next flush. None outlives a
// commit, so they need no store.
type partials struct {
	step         *task.Step
	accumulator  *Accumulator
	keys, values *typedstore.AnyCodec
	next         func(*record.Ref) error
	// index gives each encoded key's place in rows. The rows after those are cleared, and wait for reuse.
	index  map[string]int
	rows   []partial
	bytes  int
	keyBuf []byte
	// single is the accumulator of a record that is forwarded by itself.
	single any
	out    record.Ref
}

type partial struct {
	key, acc any
	time     int64
	headers  []serde.Header
}

func (p *partials) add(r *record.Ref) (err error) {
	p.step.MarkActive()
	switch {
	case r.NullKey:
		return Drop(p.step, NullKey)
	case r.NullValue:
		return Drop(p.step, NullValue)
	case p.step.Scope().WriteThrough, p.step.Node.FeedsLookup: // In a replay, nothing may be kept that a failure could not undo.
		if err := p.accumulator.Fold(r.Key, r.Value, p.single, false); err != nil {
			return noTombstone(err)
		}
		return p.forward(&partial{key: r.Key, acc: p.single, time: r.Time, headers: r.Headers})
	}
	p.keyBuf, err = p.keys.Encode(p.keyBuf[:0], r.Key)
	if err != nil {
		return err
	}
	p.step.Scope().UnrecoverableWrites++
	i, present := p.index[string(p.keyBuf)]
	if !present {
		i = len(p.index)
		if err := p.begin(i, r.Key); err != nil {
			return err
		}
	}
	row := &p.rows[i]
	row.time = max(row.time, r.Time)
	row.headers = r.Headers
	return noTombstone(p.accumulator.Fold(r.Key, r.Value, row.acc, present))
}

// begin gives row i to the key whose bytes are in keyBuf.
func (p *partials) begin(i int, key any) error {
	if i == len(p.rows) {
		p.rows = append(p.rows, partial{key: p.keys.Type.New(), acc: p.values.Type.New()})
	}
	if err := p.keys.Copy(p.rows[i].key, key); err != nil {
		return err
	}
	const mapSlot = 40
	p.bytes += int(unsafe.Sizeof(p.rows[i])+p.keys.Type.Reflect.Size()+p.values.Type.Reflect.Size()) + mapSlot + 2*len(p.keyBuf)
	p.index[string(p.keyBuf)] = i
	return nil
}

func (p *partials) forward(row *partial) error {
	p.out = record.Ref{Key: row.key, Value: row.acc, Time: row.time, Headers: row.headers}
	return p.next(&p.out)
}

// Flush implements [typedstore.Cache], as do the methods below.
func (p *partials) Flush() error {
	used := p.rows[:len(p.index)]
	for i := range used {
		p.step.MarkActive()
		p.step.Scope().Time = used[i].time
		if err := p.forward(&used[i]); err != nil {
			return err
		}
	}
	for i, row := range used {
		p.keys.Type.Clear(row.key)
		p.values.Type.Clear(row.acc)
		used[i] = partial{key: row.key, acc: row.acc}
	}
	clear(p.index)
	p.bytes = 0
	return nil
}

func (p *partials) Dirty() (rows, bytes int) { return len(p.index), p.bytes }

func (*partials) Size() int { return 0 }

func (*partials) Trim(int) {}
