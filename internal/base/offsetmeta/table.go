package offsetmeta

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strings"
)

// tablesMarker stands between Java's entries and the tables. Java reads only as many entries
// as their count, and to a release that knows no tables this is a name longer than the text.
const tablesMarker = "\xff\xff\xff\x01"

// table holds the packed entries of the owners that have the same fields. Its bytes are in docs/internals/formats.md.
type table struct {
	// fields and owners are sorted.
	fields []string
	owners []digest
	// columns has one for each field, with a value for each owner.
	columns [][]int64
}

// tabulate sorts entries into tables, and returns the names of those that are not packed, in order.
func tabulate(entries map[string]int64) (tables []*table, plain []string) {
	type row struct {
		owner  digest
		fields []string
		values []int64
	}
	var rows []row
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		owner, field, packed := parsePackedName(name)
		if !packed {
			plain = append(plain, name)
			continue
		}
		if len(rows) == 0 || rows[len(rows)-1].owner != owner {
			rows = append(rows, row{owner: owner})
		}
		last := &rows[len(rows)-1]
		last.fields = append(last.fields, field)
		last.values = append(last.values, entries[name])
	}
	byFields := map[string]*table{}
	for _, r := range rows {
		key := strings.Join(r.fields, "\n")
		t := byFields[key]
		if t == nil {
			t = &table{fields: r.fields, columns: make([][]int64, len(r.fields))}
			byFields[key] = t
			tables = append(tables, t)
		}
		t.owners = append(t.owners, r.owner)
		for i, value := range r.values {
			t.columns[i] = append(t.columns[i], value)
		}
	}
	return tables, plain
}

func (t *table) addTo(entries map[string]int64) {
	for i, field := range t.fields {
		for j, owner := range t.owners {
			keepLarger(entries, owner.name(field), t.columns[i][j])
		}
	}
}

func (t *table) appendTo(data []byte) []byte {
	data = t.appendHeader(data)
	for _, column := range t.columns {
		data = appendColumn(data, column)
	}
	return data
}

func (t *table) appendHeader(data []byte) []byte {
	data = binary.AppendUvarint(data, uint64(len(t.fields)))
	for _, field := range t.fields {
		data = append(binary.AppendUvarint(data, uint64(len(field))), field...)
	}
	data = binary.AppendUvarint(data, uint64(len(t.owners)))
	for _, owner := range t.owners {
		data = append(data, owner[:]...)
	}
	return data
}

// sizeWith returns the table's size if each value takes so many bytes.
func (t *table) sizeWith(valueSize int) int {
	return len(t.appendHeader(nil)) + len(t.fields)*(1+len(t.owners)*valueSize)
}

// The first byte of a column says which of two forms it has.
const (
	// differences is short where the steps' values are close, as they nearly always are.
	differences = 0
	// fixedWidth bounds the size where they are not.
	fixedWidth = 1
)

// A value of fixed width is a bit that says whether it is near the limits of an int64,
// which stand for "never" and "all", and then its low 47 bits. That covers 2,200 years
// of milliseconds on either side of 1970, and any count or offset that a task can reach.
const (
	fixedSize = 6
	lowBits   = 8*fixedSize - 1
)

func toFixed(value int64) (code uint64, fits bool) {
	code = uint64(value) & (1<<lowBits - 1)
	if fromFixed(code) != value {
		code |= 1 << lowBits
	}
	return code, fromFixed(code) == value
}

func fromFixed(code uint64) int64 {
	value := int64(code<<(64-lowBits)) >> (64 - lowBits)
	if code>>lowBits == 1 {
		return value ^ math.MinInt64
	}
	return value
}

// appendColumn takes the shorter form.
func appendColumn(data []byte, values []int64) []byte {
	relative := []byte{differences}
	fixed := []byte{fixedWidth}
	allFit := true
	var previous int64
	for _, value := range values {
		relative = binary.AppendVarint(relative, value-previous) // It may wrap around, as the sum then does.
		previous = value
		code, fits := toFixed(value)
		allFit = allFit && fits
		var word [8]byte
		binary.BigEndian.PutUint64(word[:], code)
		fixed = append(fixed, word[8-fixedSize:]...)
	}
	if allFit && len(fixed) < len(relative) {
		return append(data, fixed...)
	}
	return append(data, relative...)
}

// parseTables returns none unless all of data is tables.
func parseTables(data []byte) (tables []*table) {
	p := &parser{rest: bytes.NewBuffer(data)}
	for p.rest.Len() > 0 && !p.failed {
		tables = append(tables, p.table())
	}
	if p.failed {
		return nil
	}
	return tables
}

// parser reads tables. Once it has failed, what it returns means nothing.
type parser struct {
	rest   *bytes.Buffer
	failed bool
}

func (p *parser) table() *table {
	t := &table{}
	for range p.count() {
		t.fields = append(t.fields, string(p.next(p.count())))
	}
	for range p.count() {
		t.owners = append(t.owners, digest(p.next(digestSize)))
	}
	for len(t.columns) < len(t.fields) && !p.failed {
		t.columns = append(t.columns, p.column(len(t.owners)))
	}
	return t
}

func (p *parser) column(rows int) (values []int64) {
	form := p.next(1)[0]
	var value int64
	for range rows {
		switch form {
		case differences:
			difference, err := binary.ReadVarint(p.rest)
			p.failed = p.failed || err != nil
			value += difference
		case fixedWidth:
			var word [8]byte
			copy(word[8-fixedSize:], p.next(fixedSize))
			value = fromFixed(binary.BigEndian.Uint64(word[:]))
		default:
			p.failed = true
		}
		values = append(values, value)
	}
	return values
}

// count reads a number of things that each take at least a byte.
func (p *parser) count() int {
	n, err := binary.ReadUvarint(p.rest)
	if err != nil || n > uint64(p.rest.Len()) {
		p.failed = true
		return 0
	}
	return int(n)
}

func (p *parser) next(size int) []byte {
	if size > p.rest.Len() {
		p.failed = true
		return make([]byte, size)
	}
	return p.rest.Next(size)
}
