// Package distinct counts distinct ids exactly. The counts are an ordinary aggregate, and each id is a row in a second store.
package distinct

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/operator/members"
	"github.com/millrace/millrace/internal/engine/operator/window"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// Identifier finds a record's id.
type Identifier struct {
	idType *record.Type
	// find takes pointers, and assigns the id.
	find func(key, value, id any)
	user any
}

// IdentifierOf wraps the user's function.
//
//go:noinline
func IdentifierOf[K, V, ID any](id func(K, V) ID) Identifier {
	return Identifier{
		idType: record.TypeOf[ID](), user: id,
		find: func(key, value, to any) { *to.(*ID) = id(*key.(*K), *value.(*V)) },
	}
}

// Count adds step to count each key's distinct ids.
func Count[K any](step *operator.Step, in operator.AnyStream, id Identifier) operator.Table[K, int64] {
	if _, set := operator.TTL.Get(step); set {
		step.Fail("a TTL would remove a count and leave its ids: count in windows, whose ids expire with them")
	}
	p := &plan{Identifier: id}
	counts := operator.AggregateIn[K, int64](step, in, p.aggregator())
	p.declare(step)
	return counts
}

// CountInWindows adds step to count the distinct ids of each key and window.
func CountInWindows[K any](step *operator.Step, in operator.AnyStream, spec window.Spec, id Identifier) window.Table[K, int64] {
	if spec.Kind == window.Sliding {
		step.Fail("each record starts a sliding window, which would need a copy of all the ids: " +
			"use hopping windows, or Aggregate with a sketch.Distinct")
	}
	p := &plan{Identifier: id}
	a := p.aggregator()
	counts := window.Aggregate[K, int64](step, spec, []operator.Feed{{In: in, Aggregator: a}}, a)
	p.declare(step)
	return counts
}

// plan is what the tasks of one step share.
type plan struct {
	Identifier
	stores members.Spec
	ids    *operator.AnySerdeRef
}

func (p *plan) declare(step *operator.Step) {
	p.stores = declare(step)
	p.ids = operator.RequireAnySerde(step, "ids", p.idType, nil)
}

func (p *plan) aggregator() operator.Aggregator {
	return operator.Aggregator{Kind: "count-distinct", Functions: []any{p.user}, Open: p.open}
}

func (p *plan) open(s *task.Step) operator.RowFold {
	// Ids are compared as bytes, so their serde must treat them as keys.
	ids := typedstore.NewAnyCodec(p.idType, p.ids.Serde, task.StoreContext(s, p.stores.Members, true))
	set := &idSet{rows: p.stores.Open(s)}
	id := p.idType.New()
	var prefix, encoded []byte
	return func(row *typedstore.AnyEntry, acc any, r *record.Ref) (err error) {
		p.find(r.Key, r.Value, id)
		encoded, err = ids.Encode(encoded[:0], id)
		if err != nil {
			return fmt.Errorf("encode the id: %w", err)
		}
		prefix = set.rows.Prefix(prefix[:0], row)
		count, err := set.add(prefix, encoded, r.Time)
		if err != nil {
			return err
		}
		*acc.(*int64) = count
		return set.rows.Sweep()
	}
}

// idSet holds the ids of each count.
//
// Under at-least-once a crash can keep any prefix of the changelog. So one write both adds an id and raises
// the count: the newest id lives in the count's row, and gets a row of its own before the next one displaces it.
// The result is always copied from here, so a record that is processed twice changes nothing.
type idSet struct {
	rows             *members.Rows
	key, value, last []byte
}

func (s *idSet) rowKey(prefix []byte, tag byte, id []byte) []byte {
	s.key = append(append(append(s.key[:0], prefix...), tag), id...)
	return s.key
}

// add puts an id among those under prefix, and returns their number.
func (s *idSet) add(prefix, id []byte, time int64) (count int64, err error) {
	count, err = s.load(prefix)
	if err != nil {
		return 0, err
	}
	if count > 0 {
		if bytes.Equal(id, s.last) {
			return count, nil
		}
		if _, known, err := s.rows.Get(s.rowKey(prefix, idTag, id)); known || err != nil {
			return count, err
		}
		if err := s.rows.Put(s.rowKey(prefix, idTag, s.last), nil, time); err != nil {
			return 0, err
		}
	}
	count++
	s.value = append(binary.BigEndian.AppendUint64(s.value[:0], uint64(count)), id...)
	return count, s.rows.Put(s.rowKey(prefix, countTag, nil), s.value, time)
}

// load reads a count, and leaves its newest id in last.
func (s *idSet) load(prefix []byte) (count int64, err error) {
	row, found, err := s.rows.Get(s.rowKey(prefix, countTag, nil))
	if !found || err != nil {
		return 0, err
	}
	if len(row.Value) < countSize {
		return 0, fatal.Mark(fmt.Errorf("store %q has a row that is not a count: give the step a new name", s.rows.Name))
	}
	s.last = append(s.last[:0], row.Value[countSize:]...)
	return int64(binary.BigEndian.Uint64(row.Value)), nil
}
