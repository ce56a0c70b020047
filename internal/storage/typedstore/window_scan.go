package typedstore

import (
	"math"

	"github.com/millrace/millrace/internal/storage/bytestore"
)

// Period selects the windows that start from First to Last, or the sessions that
// end no earlier than First and start no later than Last.
type Period struct {
	First, Last int64
	Reverse     bool
}

// Always is the period that holds every row.
func Always() Period { return Period{Last: math.MaxInt64} }

// Scan yields the rows of all keys in a period, in order of time and then of key.
func (s *AnyWindows) Scan(p Period) Rows { return s.scan([]byte{rowPrefix}, p) }

// ScanFrom yields the rows from the one with the given key onwards.
func (s *AnyWindows) ScanFrom(rowKey []byte) Rows {
	return s.scanSpan(bytestore.Span{From: rowKey, To: []byte{indexPrefix}}, math.MaxInt64)
}

// ScanKey yields the rows of one key in a period, in order of time.
func (s *AnyWindows) ScanKey(key any, p Period) Rows {
	encoded, err := s.rows.EncodeKey(key)
	switch {
	case err != nil:
		return func(yield func(bytestore.Row, error) bool) { yield(bytestore.Row{}, err) }
	case s.layout.Indexed:
		return s.scan(appendIndexPrefix(nil, encoded), p)
	default:
		return s.probe(encoded, p)
	}
}

func (s *AnyWindows) scan(prefix []byte, p Period) Rows {
	return func(yield func(bytestore.Row, error) bool) {
		last := p.Last
		if s.layout.Sessions {
			last = math.MaxInt64
		}
		s.scanSpan(timeSpan(prefix, max(p.First, s.retention.Floor()), last, p.Reverse), p.Last)(yield)
	}
}

func (s *AnyWindows) scanSpan(span bytestore.Span, lastStart int64) Rows {
	return func(yield func(bytestore.Row, error) bool) {
		if _, err := s.Bytes(); err != nil {
			yield(bytestore.Row{}, err)
			return
		}
		for row, err := range s.rows.bytes.Scan(span) {
			if err == nil {
				if start, _ := s.layout.Bounds(row.Key); start > lastStart {
					continue
				}
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

// probe serves a store with no index: it looks the key up at each start in use.
func (s *AnyWindows) probe(key []byte, p Period) Rows {
	return func(yield func(bytestore.Row, error) bool) {
		for rest, more := p, true; more; {
			var start int64
			more = false
			for row, err := range s.Scan(rest) {
				if err != nil {
					yield(row, err)
					return
				}
				start, _ = s.layout.Bounds(row.Key)
				more = true
				break
			}
			if !more {
				return
			}
			row, found, err := s.rows.bytes.Get(append(appendTime([]byte{rowPrefix}, start), key...))
			if (found || err != nil) && (!yield(row, err) || err != nil) {
				return
			}
			if rest.Reverse {
				rest.Last = start - 1
			} else {
				rest.First = start + 1
			}
		}
	}
}

// Decode reads a scanned row, which may be one of the index, into a key and a value.
func (s *AnyWindows) Decode(row bytestore.Row, key, value any) error {
	return s.rows.decode(s.layout.RecordKey(row.Key), row.Value, key, value)
}
