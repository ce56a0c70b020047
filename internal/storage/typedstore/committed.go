package typedstore

import (
	"fmt"
	"math"

	"github.com/millrace/millrace/internal/storage/bytestore"
)

// This file finds rows among a store's committed bytes, for readers that have no
// task, and so no cache and no clock of their own.

// PeriodSpan covers the rows of all keys that may be in a period and are placed
// no earlier than floor. It includes sessions that start too late.
func (l WindowLayout) PeriodSpan(p Period, floor int64) bytestore.Span {
	return l.spanUnder([]byte{rowPrefix}, p, floor)
}

// IndexSpan is [WindowLayout.PeriodSpan] for one key of an indexed store.
func (l WindowLayout) IndexSpan(key []byte, p Period, floor int64) bytestore.Span {
	return l.spanUnder(appendIndexPrefix(nil, key), p, floor)
}

// WholeIndex covers the rows of all keys of an indexed store, key by key.
func (l WindowLayout) WholeIndex(reverse bool) bytestore.Span {
	return bytestore.Span{From: []byte{indexPrefix}, To: []byte{indexPrefix + 1}, Reverse: reverse}
}

// RowKey returns the key of a record key's row in a window.
func (l WindowLayout) RowKey(key []byte, w Window) []byte {
	return append(l.appendRowPrefix(nil, w), key...)
}

func (l WindowLayout) spanUnder(prefix []byte, p Period, floor int64) bytestore.Span {
	if l.Sessions {
		p.Last = math.MaxInt64
	}
	return timeSpan(prefix, max(p.First, floor), p.Last, p.Reverse)
}

// RecordKey returns the record's key inside a row's or an index's key.
func (l WindowLayout) RecordKey(local []byte) []byte {
	_, key := l.split(local)
	return key
}

// LatestVersions turns a span of a versioned store's keys into that of their latest rows.
func LatestVersions(keys bytestore.Span) bytestore.Span {
	span := bytestore.Span{From: append([]byte{latestRow}, keys.From...), To: []byte{latestRow + 1}, Reverse: keys.Reverse}
	if keys.To != nil {
		span.To = append([]byte{latestRow}, keys.To...)
	}
	return span
}

// LatestVersionKey returns the record's key inside that of a latest row.
func LatestVersionKey(local []byte) []byte { return local[1:] }

// VersionValue returns the value inside a version's row, unless it is a deletion.
func VersionValue(s *bytestore.Store, row bytestore.Row) (value []byte, present bool, err error) {
	if len(row.Value) == 0 || row.Value[0] > presentVersion {
		return nil, false, fmt.Errorf("store %q holds a row that no versioned store of this release wrote: give the step a new name",
			s.Name)
	}
	return row.Value[1:], row.Value[0] == presentVersion, nil
}

// CommittedVersion returns the row of the version of a key that held at a time.
// Before horizon it finds only the latest. It scans only for a time before that one's.
func CommittedVersion(s *bytestore.Store, key []byte, asOf, horizon int64) (bytestore.Row, bool, error) {
	row, found, err := s.GetCommitted(append([]byte{latestRow}, key...), new([]byte))
	if err != nil || !found || row.Time <= asOf {
		return row, found, err
	}
	if asOf >= horizon {
		for row, err := range s.ScanCommitted(historySpan(key, 0, asOf, true)) {
			return bytestore.Row{Value: append([]byte{}, row.Value...), Time: row.Time}, err == nil, err
		}
	}
	return bytestore.Row{}, false, nil
}
