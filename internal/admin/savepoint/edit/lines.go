package edit

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/millrace/millrace/internal/admin/savepoint"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/topology"
)

const maxLine = 64 << 20

// line is a row in JSON Lines; see docs/operations/savepoints.md.
type line struct {
	Key        jsontext.Value `json:"key,omitzero"`
	KeyBytes   []byte         `json:"keyBytes,omitzero"`
	Start      *instant       `json:"start,omitzero"`
	End        *instant       `json:"end,omitzero"`
	Value      jsontext.Value `json:"value,omitzero"`
	ValueBytes []byte         `json:"valueBytes,omitzero"`
	Time       *instant       `json:"time,omitzero"`
	Partition  *int32         `json:"partition,omitzero"`
	Deleted    bool           `json:"deleted,omitzero"`
}

type lineCodec struct {
	*Store
	keys, values jsonCodec
}

func (s *Store) lineCodec() lineCodec { return lineCodec{s, s.jsonCodec("key"), s.jsonCodec("value")} }

// instant is Unix milliseconds, written in RFC 3339.
type instant int64

// MarshalText implements encoding.TextMarshaler.
func (i instant) MarshalText() ([]byte, error) { return time.UnixMilli(int64(i)).UTC().MarshalText() }

// UnmarshalText also takes what databases write: a space before the time of day,
// and an offset such as +0100 or +01.
func (i *instant) UnmarshalText(text []byte) error {
	for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
		if at, err := time.Parse("2006-01-02T15:04:05"+zone, strings.Replace(string(text), " ", "T", 1)); err == nil {
			*i = instant(at.UnixMilli())
			return nil
		}
	}
	return fmt.Errorf("%.40q is not a time with its zone, such as 2026-01-31T09:00:00+01:00", text)
}

func (c lineCodec) format(row Row, hashed bool) (l line, err error) {
	l.Key, err = c.keys.toJSON(row.Key.Bytes)
	if err != nil {
		return l, err
	} else if l.Key == nil {
		l.KeyBytes = append([]byte{}, row.Key.Bytes...)
	}
	l.Value, err = c.values.toJSON(row.Value)
	if l.Value == nil {
		l.ValueBytes = row.Value
	}
	l.Time = new(instant(max(row.Time, 0)))
	if c.Windowed() {
		l.Start = new(instant(row.Key.Start))
		l.End = new(instant(row.Key.End))
	}
	if !hashed {
		l.Partition = &row.Partition
	}
	return l, err
}

// Export writes a store's rows, or only those of the keys that are given as JSON, and counts them.
func (e *Editor) Export(w io.Writer, name string, keys []string) (count int64, err error) {
	s, err := e.Declared(name, true)
	if err != nil {
		return 0, err
	}
	c, wanted, out := s.lineCodec(), map[string]bool{}, bufio.NewWriter(w)
	for _, text := range keys {
		key, err := c.keys.fromJSON(append(jsontext.Value{}, text...), nil)
		if err != nil {
			return 0, err
		}
		wanted[string(key)] = true
	}
	hashed, err := s.Hashed()
	if err != nil {
		return 0, err
	}
	err = s.Each(Anywhere, func(row Row) error {
		if len(wanted) > 0 && !wanted[string(row.Key.Bytes)] {
			return nil
		}
		l, err := c.format(row, hashed)
		if err != nil {
			return fmt.Errorf("export the key %.40q of store %q: %w", row.Key.Bytes, name, err)
		}
		count++
		return cmp.Or(json.MarshalWrite(out, l), out.WriteByte('\n'))
	})
	return count, cmp.Or(err, out.Flush())
}

func (c lineCodec) parse(text []byte) (row Row, err error) {
	var l line
	if err := json.Unmarshal(text, &l, json.RejectUnknownMembers(true)); err != nil {
		return row, fmt.Errorf(`%w: write one object a line, such as {"key": "a", "value": 1}`, err)
	}
	row = Row{Time: record.NoTime, Partition: Anywhere}
	row.Key.Bytes, err = c.keys.fromJSON(l.Key, l.KeyBytes)
	if err != nil {
		return row, err
	}
	switch {
	case l.Deleted && (l.Value != nil || l.ValueBytes != nil):
		return row, errors.New(`a row with "deleted" has no value: give one of the two`)
	case !c.Windowed() && (l.Start != nil || l.End != nil):
		return row, fmt.Errorf(`store %q has no windows: leave out "start" and "end"`, c.Name)
	case c.Windowed() && l.Start == nil || c.kind.Windowing == topology.SessionWindows && l.End == nil:
		return row, fmt.Errorf(`store %q is a %s store: give "start", and for a session "end"`, c.Name, c.Kind)
	case l.Time != nil && *l.Time < 0:
		return row, errors.New(`"time" is before 1970: give a later one, or leave it out`)
	case l.Partition != nil && *l.Partition < 0:
		return row, c.checkPartition(*l.Partition)
	case !l.Deleted:
		row.Value, err = c.values.fromJSON(l.Value, l.ValueBytes)
	}
	for into, given := range map[*int64]*instant{&row.Key.Start: l.Start, &row.Key.End: l.End, &row.Time: l.Time} {
		if given != nil {
			*into = int64(*given)
		}
	}
	if l.Partition != nil {
		row.Partition = *l.Partition
	}
	return row, err
}

// Imported counts what an import did.
type Imported struct{ Put, Deleted int64 }

// Import applies lines to a store, which it bootstraps if the savepoint lacks it. With
// replace they become its only rows, whatever its types were. After an error in the
// lines nothing has changed.
func (e *Editor) Import(r io.Reader, name string, replace bool) (Imported, error) {
	s, err := e.Declared(name, true)
	if old := e.stores[name]; err != nil && (replace || old == nil || !old.Logged) {
		s, err = e.Blank(name)
	}
	if err != nil {
		return Imported{}, err
	}
	staged, err := e.newTable()
	if err != nil {
		return Imported{}, err
	}
	defer e.release(staged)
	i := &importer{lineCodec: s.lineCodec(), staged: staged}
	err = s.load()
	if err == nil {
		err = i.read(r)
	}
	if err == nil && replace {
		err = i.stageRemovals()
	}
	if err != nil {
		return Imported{}, err
	}
	e.stores[name] = s
	return i.Imported, i.commit()
}

// importer keeps changes aside until all are known to be good. A staged value is a
// line's number, a byte that is 1 for a put, and the row's value.
type importer struct {
	lineCodec
	Imported
	staged *savepoint.Table
}

const stagedHeader = 8 + 1

func (i *importer) read(r io.Reader) error {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLine)
	number, blank := uint64(1), true
	for ; lines.Scan(); number++ {
		if text := bytes.TrimSpace(lines.Bytes()); len(text) > 0 {
			blank = false
			if err := cmp.Or(i.take(number, text), i.editor.meter.Add(0)); err != nil {
				return fmt.Errorf("line %d: %w", number, err)
			}
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than %d MiB: write one row a line", number, maxLine>>20)
	} else if err != nil {
		return fmt.Errorf("read line %d: %w", number, err)
	}
	if blank {
		return errors.New("there are no rows, as after an export that failed: check where they come from")
	}
	return nil
}

func (i *importer) take(number uint64, text []byte) error {
	row, err := i.parse(text)
	if err != nil {
		return err
	}
	partition, r, err := i.prepare(row)
	if err != nil || partition == Anywhere {
		return err
	}
	if earlier, err := i.staged.Get(partition, r.Key); err != nil {
		return err
	} else if earlier != nil {
		return fmt.Errorf("line %d has the same key: keep one of the two", binary.BigEndian.Uint64(earlier.Value))
	}
	return i.stage(number, partition, r)
}

func (i *importer) stage(number uint64, partition int32, r *record.Raw) error {
	value := append(binary.BigEndian.AppendUint64(nil, number), 0)
	if r.Value != nil {
		value[stagedHeader-1] = 1
		i.Put += 1
	} else if old, err := i.table.Get(partition, r.Key); err != nil {
		return err
	} else if old != nil {
		i.Deleted++
	}
	return i.staged.Set(partition, &record.Raw{Key: r.Key, Value: append(value, r.Value...), Time: max(r.Time, 0)})
}

func (i *importer) stageRemovals() error {
	return i.eachRaw(func(partition int32, r *record.Raw) error {
		if given, err := i.staged.Get(partition, r.Key); err != nil || given != nil {
			return err
		}
		return cmp.Or(i.checkFinal(partition, r.Key, false), i.stage(0, partition, &record.Raw{Key: r.Key}))
	})
}

func (i *importer) commit() error {
	for partition := range i.width() {
		err := i.staged.Each(partition, func(r *record.Raw) error {
			change := record.Raw{Key: r.Key, Time: r.Time}
			if r.Value[stagedHeader-1] == 1 {
				change.Value = r.Value[stagedHeader:]
			}
			return i.apply(partition, &change)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
