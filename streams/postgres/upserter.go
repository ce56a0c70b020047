package postgres

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/millrace/millrace/streams"
)

// upserter writes each key's last change in a batch: the deletes in one statement, and then the upserts in another.
type upserter struct {
	mapping    *mapping
	statements mirrorStatements

	keys             []byte
	changes          []change
	deletes, upserts textArrays
}

// change is a record's place in its batch, with the text of its key's columns.
type change struct {
	index int
	key   []byte
}

func newUpserter(t table, m *mapping) *upserter {
	return &upserter{
		mapping: m, statements: mirrorStatementsFor(t, m),
		deletes: newTextArrays(m.bindings[:m.keys]), upserts: newTextArrays(m.bindings),
	}
}

func (u *upserter) tryStatements(ctx context.Context, tx pgx.Tx) error {
	if _, err := u.deletes.execute(ctx, tx, u.statements.delete); err != nil {
		return err
	}
	_, err := u.upserts.execute(ctx, tx, u.statements.upsert)
	return err
}

var errKeyNotKept = errors.New("the table cannot tell this key from another: its column rounds, trims or respells it, " +
	"or ignores a difference such as case. Give keys in the column's own form, or change the column's type")

func (u *upserter) write(ctx context.Context, tx pgx.Tx, records reflect.Value) error {
	if err := u.encode(records); err != nil {
		return err
	}
	if u.deletes.rows > 0 {
		if _, err := u.deletes.execute(ctx, tx, u.statements.delete); err != nil {
			return err
		}
	}
	if u.upserts.rows == 0 {
		return nil
	}
	written, err := u.upserts.execute(ctx, tx, u.statements.upsert)
	if err == nil && u.statements.guarded && written < int64(u.upserts.rows) {
		return streams.Refused(errKeyNotKept)
	}
	return err
}

func (u *upserter) encode(records reflect.Value) error {
	if err := u.sortByKey(records); err != nil {
		return err
	}
	u.deletes.clear()
	u.upserts.clear()
	for i, c := range u.changes {
		if i+1 < len(u.changes) && bytes.Equal(c.key, u.changes[i+1].key) {
			continue // One statement cannot change a row twice.
		}
		if err := u.add(records.Index(c.index)); err != nil {
			return err
		}
	}
	return nil
}

func (u *upserter) add(record reflect.Value) error {
	if record.Field(recordNullValue).Bool() {
		return u.deletes.add(record)
	}
	if err := u.mapping.checkRepeats(record); err != nil {
		return err
	}
	return u.upserts.add(record)
}

// sortByKey brings each key's changes together, in their order. It also has
// every transaction lock rows in one order, which avoids most deadlocks.
func (u *upserter) sortByKey(records reflect.Value) error {
	u.keys = u.keys[:0]
	u.changes = u.changes[:0]
	for i := range records.Len() {
		start := len(u.keys)
		for k := range u.mapping.keys {
			b := &u.mapping.bindings[k]
			keys, present, err := b.appendSized(u.keys, records.Index(i))
			if err != nil {
				return err
			}
			if !present {
				return streams.Refused(fmt.Errorf("%s is null, so the record has no row: filter such records out", b.label))
			}
			u.keys = keys
		}
		u.changes = append(u.changes, change{index: i, key: u.keys[start:]})
	}
	slices.SortFunc(u.changes, func(a, b change) int { return cmp.Or(bytes.Compare(a.key, b.key), a.index-b.index) })
	return nil
}

// textArrays holds rows as one text[] parameter for each column, so that a statement takes
// any number of rows. The arrays are in the binary format, which needs no escaping.
type textArrays struct {
	bindings []binding
	arrays   [][]byte
	rows     int
}

// An array's header is five 32-bit numbers.
const (
	arrayHeaderSize = 20
	arrayLengthAt   = 12
)

func newTextArrays(bindings []binding) textArrays {
	t := textArrays{bindings: bindings, arrays: make([][]byte, len(bindings))}
	for i := range t.arrays {
		const dimensions, mayHaveNulls, length, firstIndex = 1, 1, 0, 1
		for _, number := range []uint32{dimensions, mayHaveNulls, pgtype.TextOID, length, firstIndex} {
			t.arrays[i] = binary.BigEndian.AppendUint32(t.arrays[i], number)
		}
	}
	return t
}

func (t *textArrays) clear() {
	for i := range t.arrays {
		t.arrays[i] = t.arrays[i][:arrayHeaderSize]
	}
	t.rows = 0
}

func (t *textArrays) add(record reflect.Value) (err error) {
	for i := range t.arrays {
		t.arrays[i], _, err = t.bindings[i].appendSized(t.arrays[i], record)
		if err != nil {
			return err
		}
	}
	t.rows++
	return nil
}

// execute returns the number of rows that the statement changed.
func (t *textArrays) execute(ctx context.Context, tx pgx.Tx, sql string) (int64, error) {
	for _, array := range t.arrays {
		binary.BigEndian.PutUint32(array[arrayLengthAt:], uint32(t.rows))
	}
	tag, err := tx.Conn().PgConn().ExecParams(ctx, sql, t.arrays, nil, []int16{pgx.BinaryFormatCode}, nil).Close()
	return tag.RowsAffected(), err
}
