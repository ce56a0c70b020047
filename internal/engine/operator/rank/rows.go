package rank

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// rowRanker keeps the lists of a table's best rows in one task. It orders rows by score, and then by the bytes of their keys.
//
// A list with fewer than n rows has all of its group's, and no row outside a list beats one in it.
// After a crash under at-least-once, a list and the index may each be from any point after the last commit.
// The rules then hold for every row that has not changed since, and for each of the others once its changes have
// come again. That is why a change is always applied to both, whatever the other says.
type rowRanker[R Row[K, V], K, V any, S cmp.Ordered] struct {
	n      int
	score  func(V) S
	keys   typedstore.Codec[K]
	values typedstore.Codec[V]
	// index is nil if rows never change.
	index *index

	// changed is the row in hand, and cutoff the rank of its list's last row.
	changed       entry
	cutoff, other []byte
}

func (p *tablePlan[R, K, V, S]) open(s *task.Step) operator.RowFold {
	c := task.StoreContext(s, p.results, false)
	r := &rowRanker[R, K, V, S]{
		n: p.N, score: p.Score,
		keys: typedstore.NewCodec(p.rows.keys.Serde, rowKeyContext(c)), values: typedstore.NewCodec(p.rows.values.Serde, c),
	}
	if p.stores.Members != nil {
		r.index = openIndex(s, p.stores)
	}
	return r.fold
}

func (r *rowRanker[R, K, V, S]) fold(result *typedstore.AnyEntry, acc any, change *record.Ref) error {
	item, present := change.Old, !change.NullValue
	if present {
		item = change.Value
	}
	changed := row[K, V](*item.(*R))
	if err := r.encode(changed, present); err != nil {
		return err
	}
	if err := r.updateIndex(result, change.Time, present); err != nil {
		return err
	}
	list, err := r.updateList(*acc.(*[]R), changed, present)
	if err != nil {
		return err
	}
	if len(list) == 0 {
		return operator.ErrTombstone
	}
	*acc.(*[]R) = list
	return nil
}

func (r *rowRanker[R, K, V, S]) appendKey(dst []byte, key K) ([]byte, error) {
	dst, err := r.keys.Encode(dst, key)
	if err != nil {
		return nil, fmt.Errorf("encode a row's key: %w", err)
	}
	return dst, nil
}

func (r *rowRanker[R, K, V, S]) appendRank(dst []byte, item R) ([]byte, error) {
	of := row[K, V](item)
	return r.appendKey(appendScore(dst, r.score(of.Value)), of.Key)
}

// encode fills in changed. Only the key is needed of a row that leaves.
func (r *rowRanker[R, K, V, S]) encode(changed row[K, V], present bool) (err error) {
	e := &r.changed
	e.key, err = r.appendKey(e.key[:0], changed.Key)
	if err != nil || !present {
		return err
	}
	e.rank = append(appendScore(e.rank[:0], r.score(changed.Value)), e.key...)
	if r.index == nil {
		return nil
	}
	e.value, err = r.values.Encode(e.value[:0], changed.Value)
	if err != nil {
		return fmt.Errorf("encode a row's value: %w", err)
	}
	return nil
}

func (r *rowRanker[R, K, V, S]) updateIndex(result *typedstore.AnyEntry, time int64, present bool) error {
	if r.index == nil {
		return nil
	}
	if err := r.index.begin(result, time); err != nil {
		return err
	}
	if present {
		return r.index.put(r.changed)
	}
	return r.index.remove(r.changed.key)
}

func (r *rowRanker[R, K, V, S]) updateList(list []R, changed row[K, V], present bool) (_ []R, err error) {
	full := len(list) >= r.n
	if full {
		r.cutoff, err = r.appendRank(r.cutoff[:0], list[len(list)-1])
		if err != nil {
			return nil, err
		}
	}
	at, err := r.find(list, r.changed.key)
	if err != nil {
		return nil, err
	}
	if at >= 0 {
		list = slices.Delete(list, at, at+1)
	}
	switch {
	case present && (!full || bytes.Compare(r.changed.rank, r.cutoff) <= 0):
		return r.insert(list, R(changed))
	case full && at >= 0 && r.index != nil:
		return r.refill(list)
	default:
		return list, nil
	}
}

// find returns the position of a key's row in a list, or -1.
func (r *rowRanker[R, K, V, S]) find(list []R, key []byte) (at int, err error) {
	for i, item := range list {
		r.other, err = r.appendKey(r.other[:0], row[K, V](item).Key)
		if err != nil || bytes.Equal(r.other, key) {
			return i, err
		}
	}
	return -1, nil
}

// insert adds the row in hand, which belongs in the list.
func (r *rowRanker[R, K, V, S]) insert(list []R, item R) ([]R, error) {
	at, err := position(list, func(other R) (_ bool, err error) {
		r.other, err = r.appendRank(r.other[:0], other)
		return bytes.Compare(r.changed.rank, r.other) < 0, err
	})
	if err != nil {
		return nil, err
	}
	return insertWithin(list, at, item, r.n), nil
}

// refill appends the best row below the cutoff, which may be the one that has just fallen.
func (r *rowRanker[R, K, V, S]) refill(list []R) ([]R, error) {
	for below := r.cutoff; ; {
		next, found, err := r.index.after(below)
		if !found || err != nil {
			return list, err
		}
		below = next.rank
		at, err := r.find(list, next.key)
		if err != nil {
			return nil, err
		}
		if at >= 0 {
			continue // After a crash, the list has this row as of another time.
		}
		var best row[K, V]
		best.Key, err = r.keys.Decode(next.key)
		if err == nil {
			best.Value, err = r.values.Decode(next.value)
		}
		if err != nil {
			return nil, fmt.Errorf("store %q: decode a stored row: %w", r.index.rows.Name, err)
		}
		return append(list, R(best)), nil
	}
}
