package operator

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"slices"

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
	if a.Open != nil {
		return nil
	}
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

// AsksToCombine reports whether the step itself, and not the builder's defaults, was given one of the options.
func AsksToCombine(step *Step) bool {
	return slices.ContainsFunc(step.options.given, func(o Option) bool {
		return o.name == string(Combine) || o.name == string(CombineWith)
	})
}

// Pane is a stretch of time whose records all fall in the same windows: those that start from First to Last.
type Pane struct {
	First, Last int64
	// SendsEarliest is for sessions, whose bounds are those of their records. See [TakeEarliestTime].
	SendsEarliest bool
}

// combination sends a partial result for each key and commit through a topic, and merges them there.
type combination struct {
	aggregator Aggregator
	merge      Fold
	// values is the accumulators' serde, if one is known.
	values   any
	partials *RecordType
	// A step has a table, or else windows. Each of their panes has partial results of its own.
	table  *TableType
	paneOf func(time int64) Pane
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

// send brings the partial results of a stream to the tasks of step.
func (c *combination) send(step *Step, in AnyStream) AnyStream {
	if c.aggregator.MergeMayFail && step.Builder.Policies.Process.Skip {
		step.Fail("a partial result begins as a value that TryReduce has not seen, so a bad one would be found too late to skip: " +
			"use TryAggregate with CombineWith, or let OnProcessError stop")
	}
	topic := step.InternalTopic(step.Node.Name + topology.CombinedSuffix)
	topic.Combined = true
	port := c.addPartials(step.Part("combine", step.Node.Name), in, topic)
	return AnyStream{Port: port, Records: c.partials, Keys: in.Keys, Values: c.values}.
		through(step, repartitionSpec{topic: topic, keys: AnyKeying{Serde: in.Keys.Serde}})
}

// total returns the aggregator of the partial results.
func (c *combination) total() Aggregator {
	return Aggregator{Add: func(ctx context.Context, key, partial, acc any) error {
		return noTombstone(c.merge(ctx, key, partial, acc))
	}}
}

// CombinedInPanes returns a feed of partial results to take the place of f, if step's options ask for
// that and the keys need a repartition. Partials is the type of a key with its accumulator, and values its serde.
func (f Feed) CombinedInPanes(step *Step, values any, partials *RecordType, paneOf func(time int64) Pane) (Feed, bool) {
	in := f.In.withKeySerde(step)
	merge := f.Aggregator.merger(step, partials.Value)
	if merge == nil || !in.Keys.RepartitionRequired {
		return f, false
	}
	step.Uses(f.Aggregator.Functions...)
	c := &combination{aggregator: f.Aggregator, merge: merge, values: values, partials: partials, paneOf: paneOf}
	return Feed{In: c.send(step, in), Aggregator: c.total(), combined: true}, true
}

// add adds step to keep each key's total in a table.
func (c *combination) add(step *Step, in AnyStream) AnyTable {
	if _, set := TTL.Get(step); set {
		step.Fail("a TTL needs to see every record, so the step cannot combine them: remove one of the options")
	}
	crossed := c.send(step, in)
	m := MaterializeAny(step, c.table, crossed.Keys, c.values)
	m.combined = true
	// A partial result has just been decoded, so nothing else holds it.
	take := func(to, from any) error {
		c.partials.Value.Assign(to, from)
		return nil
	}
	step.Add(func(s *task.Step) error {
		c.total().Start(s, c.partials.Value, take).receive(c.partials, m.Own(s))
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
			paneOf: c.paneOf,
			// As in Java, a count in windows takes tombstones too.
			takesTombstones: c.paneOf != nil && c.aggregator.IgnoresValues,
			values:          typedstore.NewAnyCodec(values.Type, values.Serde, place),
			next:            c.partials.Forward(s, 0),
			index:           map[string]int{},
			single:          values.Type.New(),
		}
		place.IsKey = true
		p.keys = typedstore.NewAnyCodec(keys.Type, keys.Serde, place)
		p.accumulator = c.aggregator.Start(s, values.Type, p.values.Copy)
		s.Cache(p)
		s.Coalesces()
		// Sessions come with a merger, and their initial accumulator need not count for nothing either.
		usersMerge := c.aggregator.Merge == nil || c.aggregator.Kind == Folder(nil, nil).Kind
		if usersMerge && c.countsForSomething(s.Context(), p.values) {
			return errors.New(
				"the initial accumulator changes when it is merged with itself, and each partial result would add it again: " +
					"start from one that counts for nothing, or remove the option")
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

// SkipUpdatesAlone adapts the listener of a store that partial results fill. If an update fails downstream and the
// policy skips, only the update is skipped: the row keeps the records, and its next update includes them.
// OutputKey turns a row's key into the one that its dead letter is to have.
//
// A step that takes old values out of its own state must get every update, so there the failure stops the application.
func SkipUpdatesAlone(s *task.Step, rows *typedstore.AnyKV, l typedstore.Listener, outputKey func([]byte) []byte) typedstore.Listener {
	if p := s.Layout().Policies; l.Old || !p.Process.Skip && !p.Produce.Skip {
		return l
	}
	emit := l.Emit
	l.Emit = func(rowKey string, change *record.Ref) error {
		time := change.Time
		return s.Release(func() error { return emit(rowKey, change) }, func() record.Raw {
			// Only a replay skips, and it has just written the row. An error of the disk stops the task anyway.
			stored, _ := rows.Bytes()
			row, _, _ := stored.Get([]byte(rowKey))
			return record.Raw{Key: outputKey([]byte(rowKey)), Value: row.Value, Time: time}
		})
	}
	return l
}
