package postgres

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/millrace/millrace/streams"
)

// upserter writes each key's last change in a batch: the deletes in one statement, and then the upserts in another.
type upserter struct {
	mapping    *mapping
	statements mirrorStatements

	keys             []byte
	changes          []change
	deletes, upserts columnArrays
}

// change is a record's place in its batch, with its key's columns, encoded.
type change struct {
	index int
	key   []byte
}

func newUpserter(t table, m *mapping) *upserter {
	parameters := arrayParametersFor(m)
	return &upserter{
		mapping: m, statements: mirrorStatementsFor(t, parameters, m),
		deletes: newColumnArrays(parameters[:m.keys]), upserts: newColumnArrays(parameters),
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

// A session that grows is deleted, and written again with the same start. The two keys may be in different partitions.
var errEndNeeded = setupError{errors.New("a window was deleted, but the table's key lacks the end that tells it from " +
	"a session with the same start: add a column for the end to the unique key, and to postgres.KeyColumns")}

func (u *upserter) write(ctx context.Context, tx pgx.Tx, records reflect.Value) error {
	if err := u.encode(records); err != nil {
		return err
	}
	if u.deletes.rows > 0 {
		if err := u.delete(ctx, tx); err != nil {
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

var errDeleteFiltered = setupError{errors.New("row-level security has kept a row that a tombstone deletes: " +
	"give the application's role a policy for DELETE on the table, or BYPASSRLS")}

// delete looks for what it has missed, since a policy fails an upsert, but only filters a delete.
func (u *upserter) delete(ctx context.Context, tx pgx.Tx) error {
	deleted, err := u.deletes.execute(ctx, tx, u.statements.delete)
	if err != nil || deleted >= int64(u.deletes.rows) {
		return err
	}
	kept, err := u.deletes.execute(ctx, tx, u.statements.survivors)
	if err == nil && kept > 0 {
		return errDeleteFiltered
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
		if u.mapping.bindings[u.mapping.keys-1].standsForWindow && records.Index(i).Field(recordNullValue).Bool() {
			return errEndNeeded
		}
		start := len(u.keys)
		for k := range u.mapping.keys {
			b := &u.deletes.parameters[k]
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
