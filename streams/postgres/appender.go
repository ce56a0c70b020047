package postgres

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/millrace/millrace/streams"
)

// appender writes each record as a row of a COPY: in the binary format if every column has an encoder for it, and otherwise in text.
type appender struct {
	mapping *mapping
	sql     string
	// bindings encode in the chosen format, and appendRow frames a row in it.
	bindings        []binding
	appendRow       func(data []byte, bindings []binding, record reflect.Value) ([]byte, error)
	header, trailer string

	data []byte
}

const (
	// binaryCopyHeader is the signature, no flags and no extension.
	binaryCopyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	binaryCopyTrailer = "\xff\xff"
)

func newAppender(t table, m *mapping) *appender {
	sql := fmt.Sprintf("copy %s (%s) from stdin", t.name, columnList(m.columns()))
	inBinary := slices.Clone(m.bindings)
	for i, b := range m.bindings {
		inBinary[i].encode = binaryEncoderFor(b)
		if inBinary[i].encode == nil {
			return &appender{mapping: m, sql: sql, bindings: m.bindings, appendRow: appendTextRow}
		}
	}
	return &appender{
		mapping: m, sql: sql + " (format binary)", bindings: inBinary, appendRow: appendBinaryRow,
		header: binaryCopyHeader, trailer: binaryCopyTrailer,
	}
}

func (a *appender) tryStatements(ctx context.Context, tx pgx.Tx) error {
	return a.send(ctx, tx, []byte(a.header+a.trailer))
}

func (a *appender) write(ctx context.Context, tx pgx.Tx, records reflect.Value) (err error) {
	a.data = append(a.data[:0], a.header...)
	for i := range records.Len() {
		record := records.Index(i)
		if record.Field(recordNullValue).Bool() {
			return streams.Refused(errors.New("a tombstone cannot be appended: filter tombstones out, or use postgres.Mirror"))
		}
		if err := a.mapping.checkRepeats(record); err != nil {
			return err
		}
		a.data, err = a.appendRow(a.data, a.bindings, record)
		if err != nil {
			return err
		}
	}
	a.data = append(a.data, a.trailer...)
	return a.send(ctx, tx, a.data)
}

func (a *appender) send(ctx context.Context, tx pgx.Tx, data []byte) error {
	_, err := tx.Conn().PgConn().CopyFrom(ctx, bytes.NewReader(data), a.sql)
	return err
}

func appendBinaryRow(data []byte, bindings []binding, record reflect.Value) (_ []byte, err error) {
	data = binary.BigEndian.AppendUint16(data, uint16(len(bindings)))
	for i := range bindings {
		data, _, err = bindings[i].appendSized(data, record)
		if err != nil {
			return data, err
		}
	}
	return data, nil
}

func appendTextRow(data []byte, bindings []binding, record reflect.Value) ([]byte, error) {
	for i := range bindings {
		text, present, err := bindings[i].appendTo(data, record)
		switch {
		case err != nil:
			return data, err
		case present:
			data = escapeForCopy(text, len(data))
		default:
			data = append(data, `\N`...)
		}
		data = append(data, '\t')
	}
	data[len(data)-1] = '\n'
	return data, nil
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
