package storequery

import (
	"bytes"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/internal/topology"
)

// Copy is one task's committed state.
type Copy struct {
	// Stores are in the order of the sub-topology's.
	Stores []*bytestore.Store
	// Metadata is that of the task's last committed offsets, if it is known.
	Metadata string
	// Now is the wall clock.
	Now int64
}

// Scans reports whether [Store.Read] must run on the goroutine that has the state.
func (s *Store) Scans(r *Request) bool {
	return !r.OneKey || s.Windowed() || s.Kind == Versioned && r.Last != Latest
}

// reading is one request on its way through a copy.
type reading struct {
	*Request
	def            *Store
	rows, ages     *bytestore.Store
	numbers        Numbers
	floor, now     int64
	result         Result
	size, examined int
}

// Read answers a checked request, in bounded time.
func (s *Store) Read(c Copy, request *Request) (Result, error) {
	bytesOf := func(def *topology.Store) *bytestore.Store { return c.Stores[slices.Index(s.Subtopology().Stores, def)] }
	r := reading{Request: request, def: s, rows: bytesOf(s.Store), floor: math.MinInt64, now: c.Now}
	if s.Floor != nil || s.Ages != nil {
		r.numbers.committed.Merge(c.Metadata)
	}
	if s.Floor != nil {
		r.floor = s.Floor(r.numbers)
	}
	if s.Ages != nil {
		r.ages = bytesOf(s.Ages)
	}
	var err error
	switch {
	case s.Windowed():
		err = r.windows(s.Store.Keys.(typedstore.WindowLayout))
	case s.Kind == Versioned:
		err = r.versions()
	default:
		err = r.keyValues()
	}
	return r.result, err
}

func (r *reading) keys() bytestore.Span {
	span := bytestore.Span{From: r.From, Reverse: r.Reverse}
	if len(r.To) > 0 {
		span.To = r.To
	}
	return span
}

func (r *reading) keyValues() error {
	if !r.OneKey {
		return r.scan(r.keys(), func(row bytestore.Row) error {
			outlived, err := r.outlived(row.Key)
			if !outlived && row.Time >= r.floor {
				r.add(Row{At: row.Key, Key: row.Key, Value: row.Value, Time: row.Time})
			}
			return err
		})
	}
	// The age first: a commit between the two reads may remove both.
	if outlived, err := r.outlived(r.Key); outlived || err != nil {
		return err
	}
	row, found, err := r.rows.GetCommitted(r.Key, new([]byte))
	if found && row.Time >= r.floor {
		r.add(Row{Key: r.Key, Value: row.Value, Time: row.Time})
	}
	return err
}

func (r *reading) outlived(key []byte) (bool, error) {
	if r.ages == nil {
		return false, nil
	}
	return r.def.Outlived(r.ages, r.numbers, key, r.now)
}

func (r *reading) versions() error {
	add := func(at, key []byte, row bytestore.Row) error {
		value, present, err := typedstore.VersionValue(r.rows, row)
		if present {
			r.add(Row{At: at, Key: key, Value: value, Time: row.Time})
		}
		return err
	}
	if !r.OneKey {
		return r.scan(typedstore.LatestVersions(r.keys()), func(row bytestore.Row) error {
			return add(row.Key, typedstore.LatestVersionKey(row.Key), row)
		})
	}
	row, found, err := typedstore.CommittedVersion(r.rows, r.Key, r.Last, r.floor)
	if !found || err != nil {
		return err
	}
	return add(nil, r.Key, row)
}

func (r *reading) windows(layout typedstore.WindowLayout) error {
	period := typedstore.Period{First: r.First, Last: r.Last, Reverse: r.Reverse}
	add := func(row bytestore.Row) error {
		if start, end := layout.Bounds(row.Key); start <= r.Last {
			r.add(Row{At: row.Key, Key: layout.RecordKey(row.Key), Value: row.Value, Time: row.Time, Start: start, End: end})
		}
		return nil
	}
	switch {
	case !r.OneKey:
		return r.scan(layout.PeriodSpan(period, r.floor), add)
	case layout.Indexed:
		return r.scan(layout.IndexSpan(r.Key, period, r.floor), add)
	}
	return r.probe(layout, layout.PeriodSpan(period, r.floor), add)
}

// probeCost is a seek and a get, in rows.
const probeCost = 20

// probe serves a window store with no index: it looks the key up at each start in use.
func (r *reading) probe(layout typedstore.WindowLayout, period bytestore.Span, add func(bytestore.Row) error) error {
	wanted := r.resumed(period)
	for rest := wanted; ; {
		start, some := int64(0), false
		for row, err := range r.rows.ScanCommitted(rest) {
			if err != nil {
				return err
			}
			start, _ = layout.Bounds(row.Key)
			some = true
			break
		}
		if !some {
			return nil
		}
		if at := append(layout.FirstKey(start), r.Key...); bytes.Compare(at, wanted.From) >= 0 && bytes.Compare(at, wanted.To) < 0 {
			if r.stopsBefore(at, probeCost) {
				return nil
			}
			row, found, err := r.rows.GetCommitted(at, new([]byte))
			if found && err == nil {
				err = add(row)
			}
			if err != nil {
				return err
			}
		}
		if rest.Reverse {
			rest.To = layout.FirstKey(start)
		} else {
			rest.From = layout.FirstKey(start + 1)
		}
	}
}

// resumed narrows a span. It never widens one, as the place may come from anybody.
func (r *reading) resumed(span bytestore.Span) bytestore.Span {
	if r.Resume == nil {
		return span
	}
	edge := append([]byte{}, r.Resume.At...)
	if r.Resume.Past != span.Reverse {
		edge = append(edge, 0)
	}
	switch {
	case !span.Reverse && bytes.Compare(edge, span.From) > 0:
		span.From = edge
	case span.Reverse && (span.To == nil || bytes.Compare(edge, span.To) < 0):
		span.To = edge
	}
	return span
}

func (r *reading) scan(span bytestore.Span, examine func(bytestore.Row) error) error {
	for row, err := range r.rows.ScanCommitted(r.resumed(span)) {
		if err != nil || r.stopsBefore(row.Key, 1) {
			return err
		}
		if err := examine(row); err != nil {
			return err
		}
	}
	r.result.Reached = nil
	return nil
}

// stopsBefore reports whether the read has done its share. If not, it moves on to a place.
func (r *reading) stopsBefore(at []byte, cost int) bool {
	r.result.More = len(r.result.Rows) >= r.Limit || r.size >= MaxPageBytes || r.examined >= maxExamined
	if r.result.More {
		return true
	}
	r.examined += cost
	r.result.Reached = append(r.result.Reached[:0], at...)
	return false
}

// add copies a row into the result.
func (r *reading) add(row Row) {
	all := append(append(append(make([]byte, 0, row.size()), row.At...), row.Key...), row.Value...)
	keyAt, valueAt := len(row.At), len(row.At)+len(row.Key)
	row.At = all[:keyAt:keyAt]
	row.Key = all[keyAt:valueAt:valueAt]
	row.Value = all[valueAt:]
	r.result.Rows = append(r.result.Rows, row)
	r.size += len(all)
}
