package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/jackc/pgx/v5"

	"github.com/millrace/millrace/streams"
)

// appender writes each record as a line of COPY's text format.
type appender struct {
	mapping *mapping
	sql     string
	lines   []byte
}

func newAppender(t table, m *mapping) *appender {
	return &appender{mapping: m, sql: fmt.Sprintf("copy %s (%s) from stdin", t.name, columnList(m.columns()))}
}

func (a *appender) tryStatements(ctx context.Context, tx pgx.Tx) error { return a.send(ctx, tx, nil) }

func (a *appender) write(ctx context.Context, tx pgx.Tx, records reflect.Value) error {
	a.lines = a.lines[:0]
	for i := range records.Len() {
		if err := a.addLine(records.Index(i)); err != nil {
			return err
		}
	}
	return a.send(ctx, tx, a.lines)
}

func (a *appender) send(ctx context.Context, tx pgx.Tx, lines []byte) error {
	_, err := tx.Conn().PgConn().CopyFrom(ctx, bytes.NewReader(lines), a.sql)
	return err
}

func (a *appender) addLine(record reflect.Value) error {
	if record.Field(recordNullValue).Bool() {
		return streams.Refused(errors.New("a tombstone cannot be appended: filter tombstones out, or use postgres.Mirror"))
	}
	if err := a.mapping.checkRepeats(record); err != nil {
		return err
	}
	lines := a.lines
	for i := range a.mapping.bindings {
		text, present, err := a.mapping.bindings[i].appendTo(lines, record)
		switch {
		case err != nil:
			return err
		case present:
			lines = escapeForCopy(text, len(lines))
		default:
			lines = append(lines, `\N`...)
		}
		lines = append(lines, '\t')
	}
	lines[len(lines)-1] = '\n'
	a.lines = lines
	return nil
}

// copyEscapes has the letter that follows a backslash, for each byte that COPY gives a meaning.
var copyEscapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

// escapeForCopy escapes buf[start:].
func escapeForCopy(buf []byte, start int) []byte {
	for start < len(buf) && copyEscapes[buf[start]] == 0 {
		start++
	}
	if start == len(buf) {
		return buf
	}
	rest := bytes.Clone(buf[start:])
	buf = buf[:start]
	for _, c := range rest {
		if letter := copyEscapes[c]; letter != 0 {
			buf = append(buf, '\\', letter)
		} else {
			buf = append(buf, c)
		}
	}
	return buf
}
