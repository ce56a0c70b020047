package oracle

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
)

// row is a row in one spelling, whichever system wrote it: each value as text, and a tab after it.
// Times are in milliseconds, and decimals have no exponent and no zeros at the end.
type row []byte

const separator = '\t'

func (r row) hash() uint64 { return xxhash.Sum64(r) }

func (r row) appendValues(values ...any) row {
	for _, value := range values {
		if number, ok := value.(int64); ok {
			r = strconv.AppendInt(r, number, 10)
		} else {
			r = append(r, value.(string)...)
		}
		r = append(r, separator)
	}
	return r
}

// decimal spells a number whose decimal expansion ends.
func decimal(number *big.Rat) string {
	places, _ := number.FloatPrec()
	return number.FloatString(places)
}

// parser reads the rows in output records.
type parser struct {
	columns []string
	isTime  []bool
	decoder jsontext.Decoder
	// fields has the values of the row in hand, by column.
	fields [][]byte
	seen   []bool
	row    row
}

func newParser(columns []string) *parser {
	p := &parser{columns: columns, fields: make([][]byte, len(columns)), seen: make([]bool, len(columns))}
	for _, name := range columns {
		p.isTime = append(p.isTime, strings.HasSuffix(strings.ToLower(name), "time") || name == "expires")
	}
	return p
}

// readJSON visits the row in an object or, if lists are allowed, each row in an array of objects.
func (p *parser) readJSON(value []byte, lists bool, visit func(row) error) error {
	// The parser finds repeated members itself, and more cheaply.
	p.decoder.Reset(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true))
	read := p.readObject
	if lists && p.decoder.PeekKind() == '[' {
		read = p.readArray
	}
	if err := read(visit); err != nil {
		return err
	}
	if _, err := p.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("there is more after the row")
	}
	return nil
}

func (p *parser) readArray(visit func(row) error) error {
	err := p.skip('[')
	for err == nil && p.decoder.PeekKind() != ']' {
		err = p.readObject(visit)
	}
	if err != nil {
		return err
	}
	return p.skip(']')
}

func (p *parser) readObject(visit func(row) error) error {
	clear(p.seen)
	if err := p.skip('{'); err != nil {
		return err
	}
	for range p.columns {
		if err := p.readMember(); err != nil {
			return err
		}
	}
	if err := p.skip('}'); err != nil {
		return err
	}
	return p.finish(visit)
}

func (p *parser) skip(want jsontext.Kind) error {
	token, err := p.decoder.ReadToken()
	if err == nil && token.Kind() != want {
		return fmt.Errorf("found %v in place of %v", token, want)
	}
	return err
}

func (p *parser) readMember() error {
	name, err := p.decoder.ReadValue()
	if err != nil {
		return fmt.Errorf("fewer members than the columns %v: %w", p.columns, err)
	}
	i := slices.IndexFunc(p.columns, func(column string) bool { return column == string(name[1:len(name)-1]) })
	if i < 0 || p.seen[i] {
		return fmt.Errorf("member %s is repeated, or is none of the columns %v", name, p.columns)
	}
	p.seen[i] = true
	value, err := p.decoder.ReadValue()
	switch {
	case err != nil:
	case value.Kind() == '"':
		p.fields[i], err = jsontext.AppendUnquote(p.fields[i][:0], value)
	case value.Kind() == '0':
		p.fields[i], err = appendNumber(p.fields[i][:0], value)
	default:
		err = fmt.Errorf("column %s is %s, and not a string or a number", p.columns[i], value)
	}
	return err
}

func appendNumber(dst, number []byte) ([]byte, error) {
	if bytes.ContainsAny(number, "eE") {
		exact, ok := new(big.Rat).SetString(string(number))
		if !ok {
			return dst, fmt.Errorf("%s is out of range", number)
		}
		return append(dst, decimal(exact)...), nil
	}
	if bytes.IndexByte(number, '.') >= 0 {
		number = bytes.TrimSuffix(bytes.TrimRight(number, "0"), []byte("."))
	}
	return append(dst, number...), nil
}

// readLine visits a row of CSV. No generated value has a comma or a quote of its own.
func (p *parser) readLine(line []byte, visit func(row) error) error {
	if fields := bytes.Count(line, []byte(",")) + 1; fields != len(p.columns) {
		return fmt.Errorf("%d fields in place of the columns %v", fields, p.columns)
	}
	for i := range p.fields {
		var field []byte
		field, line, _ = bytes.Cut(line, []byte(","))
		p.fields[i] = append(p.fields[i][:0], bytes.Trim(field, `"`)...)
	}
	return p.finish(visit)
}

// finish makes a row of the fields, and visits it.
func (p *parser) finish(visit func(row) error) error {
	p.row = p.row[:0]
	for i, field := range p.fields {
		if p.isTime[i] && bytes.IndexByte(field, ':') >= 0 {
			at, err := time.Parse(time.DateTime, strings.TrimSuffix(string(field), "Z"))
			if err != nil {
				return err
			}
			p.row = strconv.AppendInt(p.row, at.UnixMilli(), 10)
		} else {
			p.row = append(p.row, field...)
		}
		p.row = append(p.row, separator)
	}
	return visit(p.row)
}
