package postgres

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/millrace/millrace/streams"
)

// binding is a field with its column.
type binding struct {
	field
	column column
	encode encoder
}

// appendTo appends the field, unless it is null.
func (b *binding) appendTo(buf []byte, record reflect.Value) (_ []byte, present bool, _ error) {
	v, present := b.in(record)
	if !present {
		return buf, false, nil
	}
	text, err := b.encode(buf, v)
	switch {
	case err == nil:
		return text, true, nil
	case errors.Is(err, errNull):
		return buf, false, nil
	default:
		return buf, false, streams.Refused(fmt.Errorf("%s cannot go to column %s: %w", b.label, b.column.quoted, err))
	}
}

// appendSized appends the field's length and then the field, or the length -1 for null, as the binary formats have it.
func (b *binding) appendSized(buf []byte, record reflect.Value) (_ []byte, present bool, err error) {
	buf = append(buf, 0xff, 0xff, 0xff, 0xff)
	start := len(buf)
	buf, present, err = b.appendTo(buf, record)
	if present {
		binary.BigEndian.PutUint32(buf[start-4:], uint32(len(buf)-start))
	}
	return buf, present, err
}

// mapping says how a record becomes a row.
type mapping struct {
	// bindings has one for each column that is written. The first keys of them are the key's.
	bindings []binding
	keys     int
	// repeats are the value's fields whose columns the key fills.
	repeats []repeat
}

type repeat struct{ key, value binding }

func (m *mapping) columns() []column {
	columns := make([]column, len(m.bindings))
	for i, b := range m.bindings {
		columns[i] = b.column
	}
	return columns
}

// mapFields finds each field's column, and reports every mistake. The key's fields must come first.
func mapFields(fields []field, columns []column, keyIdentifiesRow bool) (*mapping, error) {
	m := &mapping{}
	var mistakes []error
	for _, f := range fields {
		mistakes = append(mistakes, m.add(f, columns, keyIdentifiesRow))
	}
	if err := errors.Join(mistakes...); err != nil {
		return nil, err
	}
	for _, c := range columns {
		if c.required && m.indexOf(c) < 0 {
			err := fmt.Errorf("column %s is NOT NULL, and no field fills it: add a field, or give it a default", c.quoted)
			mistakes = append(mistakes, err)
		}
	}
	if len(m.bindings) == 0 {
		mistakes = append(mistakes, errors.New("no column would be written: give the value a field, or use postgres.KeyColumns"))
	}
	return m, errors.Join(mistakes...)
}

func (m *mapping) indexOf(c column) int {
	return slices.IndexFunc(m.bindings, func(b binding) bool { return b.column.name == c.name })
}

func (m *mapping) add(f field, columns []column, keyIdentifiesRow bool) error {
	c, err := findColumn(columns, f.columnName)
	if err != nil {
		remedy := "add the column, or name another"
		if f.path[0] == recordValue && len(f.path) > 1 {
			remedy = "add the column, name another with a `db` tag, or leave the field out with `db:\"-\"`"
		}
		return fmt.Errorf("%s: %w: %s", f.label, err, remedy)
	}
	if c.generated {
		return fmt.Errorf("%s: column %s is GENERATED ALWAYS: change the column, or leave the field out with `db:\"-\"`", f.label, c.quoted)
	}
	exact := keyIdentifiesRow && f.inKey()
	if kind := indirect(f.typ).Kind(); exact && (kind == reflect.Float32 || kind == reflect.Float64) {
		return fmt.Errorf("%s is a %v, which a column may round to another key: use an integer or a string as the key", f.label, f.typ)
	}
	b := binding{field: f, column: c, encode: encoderFor(f.typ, c.typ, exact)}
	if b.encode == nil {
		return fmt.Errorf("%s is of type %v, but column %s is %s: change the field's type, or make the column %s",
			f.label, f.typ, c.quoted, c.fullType, suitableType(f.typ))
	}
	switch earlier := m.indexOf(c); {
	case earlier < 0:
		m.bindings = append(m.bindings, b)
		if f.inKey() {
			m.keys++
		}
	case earlier < m.keys && f.path[0] == recordValue && len(f.path) > 1:
		m.repeats = append(m.repeats, repeat{key: m.bindings[earlier], value: b})
	default:
		return fmt.Errorf("%s and %s both go to column %s: name another for one of them", m.bindings[earlier].label, f.label, c.quoted)
	}
	return nil
}

// checkRepeats refuses a record whose key and value disagree about a column.
func (m *mapping) checkRepeats(record reflect.Value) error {
	for i := range m.repeats {
		r := &m.repeats[i]
		inKey, _, keyErr := r.key.appendTo(nil, record)
		inValue, _, valueErr := r.value.appendTo(nil, record)
		if err := errors.Join(keyErr, valueErr); err != nil {
			return err
		}
		if !bytes.Equal(inKey, inValue) {
			return streams.Refused(fmt.Errorf("%s and %s both go to column %s, but differ: "+
				"key the stream by that field, or leave it out with `db:\"-\"`", r.key.label, r.value.label, r.key.column.quoted))
		}
	}
	return nil
}
