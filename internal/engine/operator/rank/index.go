package rank

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/engine/operator/members"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
)

// entry is a table's row, encoded.
type entry struct {
	// rank is the score and then the key. Entries are ordered by it, the best first.
	rank       []byte
	key, value []byte
}

// index keeps all the rows of each group, in order of rank and by key.
//
// Under at-least-once a crash can keep part of a commit's writes, and that commit's changes then come again. Each of them
// writes its row by rank whatever it finds, so none stays missing. One that is left over differs from the row
// by key, and is deleted when it is next read.
type index struct {
	rows *members.Rows
	gaps *gapSet
	// prefix and time are those of the change in hand.
	prefix []byte
	time   int64

	keyBuf, valueBuf, oldScore []byte
}

func openIndex(s *task.Step, stores members.Spec) *index {
	return &index{rows: stores.Open(s), gaps: newGapSet(s)}
}

// begin selects the group of a result for the calls that follow.
func (x *index) begin(result *typedstore.AnyEntry, time int64) error {
	x.prefix = x.rows.Prefix(x.prefix[:0], result)
	x.time = time
	return x.rows.Sweep()
}

// rowKey is valid until its next call.
func (x *index) rowKey(tag byte, first, second []byte) []byte {
	x.keyBuf = append(append(append(append(x.keyBuf[:0], x.prefix...), tag), first...), second...)
	return x.keyBuf
}

// scoreOf returns a key's score, which is empty if it has none. It is valid until the next call.
func (x *index) scoreOf(key []byte) ([]byte, error) {
	stored, _, err := x.rows.Get(x.rowKey(byKeyTag, key, nil))
	x.oldScore = append(x.oldScore[:0], stored.Value...)
	return x.oldScore, err
}

func (e entry) score() []byte { return e.rank[:len(e.rank)-len(e.key)] }

// put adds a row, in place of any other with its key.
func (x *index) put(e entry) error {
	old, err := x.scoreOf(e.key)
	if err != nil {
		return err
	}
	ranked := x.rowKey(byRankTag, e.rank, nil)
	x.gaps.written(ranked)
	x.valueBuf = append(binary.AppendUvarint(x.valueBuf[:0], uint64(len(e.key))), e.value...)
	if bytes.Equal(old, e.score()) {
		return x.rows.Put(ranked, x.valueBuf, x.time)
	}
	// The store lacks this rank unless a crash has left it over. If its deletion brings that row back, it is left over as before.
	if err := x.rows.PutNew(ranked, x.valueBuf, x.time); err != nil {
		return err
	}
	if err := x.rows.Put(x.rowKey(byKeyTag, e.key, nil), e.score(), x.time); err != nil || len(old) == 0 {
		return err
	}
	return x.unrank(old, e.key)
}

// remove takes out a key's row, if it has one.
func (x *index) remove(key []byte) error {
	old, err := x.scoreOf(key)
	if err != nil || len(old) == 0 {
		return err
	}
	if err := x.rows.Delete(x.rowKey(byKeyTag, key, nil), x.time); err != nil {
		return err
	}
	return x.unrank(old, key)
}

func (x *index) unrank(score, key []byte) error {
	ranked := x.rowKey(byRankTag, score, key)
	if err := x.rows.Delete(ranked, x.time); err != nil {
		return err
	}
	x.gaps.deleted(ranked)
	return nil
}

// after returns the best row that ranks below rank.
func (x *index) after(rank []byte) (e entry, found bool, err error) {
	from := successor(x.rowKey(byRankTag, rank, nil))
	to := string(x.rowKey(byRankTag+1, nil, nil))
	for {
		stored, found, err := x.gaps.first(x.rows.Store, from, to)
		if !found || err != nil {
			return e, false, err
		}
		e.rank = stored.Key[len(x.prefix)+1:]
		keySize, n := binary.Uvarint(stored.Value)
		if n <= 0 || keySize >= uint64(len(e.rank)) {
			return e, false, fatal.Mark(fmt.Errorf("store %q: %w", x.rows.Name, errFormat))
		}
		e.key = e.rank[len(e.rank)-int(keySize):]
		e.value = slices.Clone(stored.Value[n:])
		current, err := x.scoreOf(e.key)
		if err != nil || bytes.Equal(current, e.score()) {
			return e, err == nil, err
		}
		if err := x.unrank(e.score(), e.key); err != nil {
			return e, false, err
		}
	}
}
