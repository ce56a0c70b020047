package postgres

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// tableSink is what [Mirror] or [Append] was asked for.
type tableSink struct {
	pool   *pgxpool.Pool
	name   string
	config sinkConfig
	mirror bool
	// record is the type streams.Record[K, V].
	record reflect.Type
}

// rowWriter writes batches to one table. It reuses its buffers, so each partition has its own.
type rowWriter interface {
	// write takes a slice of streams.Record.
	write(ctx context.Context, tx pgx.Tx, records reflect.Value) error
	// tryStatements runs each of the writer's statements with no rows.
	tryStatements(ctx context.Context, tx pgx.Tx) error
}

// prepare checks the table against the record's type, in a transaction that it rolls back.
func (s tableSink) prepare(ctx context.Context) (rows rowWriter, checked checkedTable, err error) {
	fields, err := s.fields()
	if err != nil {
		return nil, checked, setupError{fmt.Errorf("table %q: %w", s.name, err)}
	}
	err = transact(ctx, s.pool, beginReadCommitted, func(tx pgx.Tx) error {
		t, err := findTable(ctx, tx, s.name)
		if err != nil {
			return err
		}
		if err := t.checkDurable(); err != nil {
			return err
		}
		// The layout is read before the columns, so that a change in between is noticed at the first write.
		checked.name = t.name
		if err := tx.QueryRow(ctx, layoutQuery, t.name).Scan(&checked.layout); err != nil {
			return err
		}
		rows, err = s.writerFor(ctx, tx, t, fields)
		if err != nil {
			return fmt.Errorf("table %s: %w", t.name, err)
		}
		return errDiscard
	})
	return rows, checked, err
}

func (s tableSink) fields() ([]field, error) {
	var key []field
	var keyErr error
	if s.mirror || s.config.keyed {
		key, keyErr = keyFields(s.record, s.config.keyColumns, s.mirror)
	}
	value, valueErr := valueFields(s.record, s.config.valueColumn)
	fields := append(key, value...)
	if s.config.timeColumn != "" {
		fields = append(fields, wholeField(s.record, recordTime, s.config.timeColumn))
	}
	return fields, errors.Join(keyErr, valueErr)
}

func (s tableSink) writerFor(ctx context.Context, tx pgx.Tx, t table, fields []field) (rowWriter, error) {
	columns, err := readColumns(ctx, tx, t)
	if err != nil {
		return nil, err
	}
	m, err := mapFields(fields, columns, s.mirror)
	if err != nil {
		return nil, setupError{err}
	}
	var rows rowWriter = newAppender(t, m)
	privileges := "INSERT"
	if s.mirror {
		if err := checkUniqueKey(ctx, tx, t, m.columns()[:m.keys]); err != nil {
			return nil, err
		}
		rows = newUpserter(t, m)
		privileges = "SELECT, INSERT, UPDATE and DELETE"
	}
	_, err = tx.Exec(ctx, checkedTable{name: t.name}.lockStatement())
	if err == nil {
		err = rows.tryStatements(ctx, tx)
	}
	switch {
	case sqlState(err) == insufficientPrivilege:
		return nil, fmt.Errorf("grant %s on it to the application's role: %w", privileges, err)
	case err != nil && !transient(err):
		return nil, fmt.Errorf("it does not take the sink's statements: write it with postgres.Func: %w", err)
	default:
		return rows, err
	}
}

// checkUniqueKey makes sure that the table's key is the stream's. Only then do all of a row's changes come from one partition, in order.
func checkUniqueKey(ctx context.Context, tx pgx.Tx, t table, key []column) error {
	indexes, err := readUniqueIndexes(ctx, tx, t)
	if err != nil {
		return err
	}
	found := false
	others := ""
	for _, index := range indexes {
		switch {
		case !index.isOn(key):
			others = fmt.Sprintf(", or group the stream by the table's own key (%s)", strings.Join(index.columns, ", "))
		case index.deferrable:
			return setupError{fmt.Errorf("its unique constraint on (%s) is deferrable, which an upsert cannot use: "+
				"create it again as NOT DEFERRABLE", columnList(key))}
		default:
			found = true
		}
	}
	if found {
		return nil
	}
	return setupError{fmt.Errorf("it has no primary key or unique index on exactly the key's columns: "+
		"run CREATE UNIQUE INDEX ON %s (%s)%s", t.name, columnList(key), others)}
}
