package typedstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"reflect"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/bytestore"
)

// Each version is a row with a changelog key of its own, so compaction cannot
// remove history. A key's first byte says what the row is; see docs/internals/formats.md.
const (
	latestRow  = 1 // ‖ key
	historyRow = 2 // ‖ length of key ‖ key ‖ time
	expiryRow  = 3 // ‖ time ‖ key: from this time on, the key's older versions are not needed
)

// A version's value starts with one of these.
const (
	deletedVersion = 0
	presentVersion = 1
)

// ErrTooOld refuses a version from before a store's history.
var ErrTooOld = errors.New("the version is older than the history that the store keeps")

// VersionClock is a versioned store's event time.
type VersionClock interface {
	Now() int64
	Observe(time int64) int64
}

// Number is a value that is undone with a failed record.
type Number interface {
	Get() int64
	Set(int64)
}

// Version is a key's value from Time on. A deleted one has no value.
type Version[V any] struct {
	Stamped[V]
	Deleted bool
}

// AnyVersioned keeps each key's recent versions. Its writes go straight to bytes.
type AnyVersioned struct {
	keys, values *AnyCodec
	bytes        *bytestore.Store
	retention    int64
	clock        VersionClock
	// waiting gives, for each step that holds records to look up later, their oldest time.
	waiting []func() int64
	// swept is the time before which no expiry row is left.
	swept                    Number
	keyBuf, rowBuf, valueBuf []byte
	// value holds the version that was last read.
	value any
	// cache may be nil.
	cache *latestVersions
}

// NewAnyVersioned returns a view of bytes, which needs [AnyVersioned.SetClock].
func NewAnyVersioned(bytes *bytestore.Store, keys, values *AnyCodec, retention int64) *AnyVersioned {
	return &AnyVersioned{bytes: bytes, keys: keys, values: values, retention: retention, value: values.Type.New()}
}

// CheckTypes implements [Store].
func (s *AnyVersioned) CheckTypes(key, value reflect.Type) error {
	return checkTypes(s.keys, s.values, key, value)
}

// SetClock gives the store its time, and a number for its own use that starts at zero.
func (s *AnyVersioned) SetClock(clock VersionClock, swept Number) {
	s.clock = clock
	s.swept = swept
}

// horizon returns the earliest time of the history.
func (s *AnyVersioned) horizon() int64 { return s.clock.Now() - s.retention }

// KeepHistory keeps versions readable back to the time that oldest returns, even
// where that is before the history.
func (s *AnyVersioned) KeepHistory(oldest func() int64) {
	s.waiting = append(s.waiting, oldest)
}

// keptFrom returns the earliest time that a lookup can reach.
func (s *AnyVersioned) keptFrom() int64 {
	from := s.horizon()
	for _, oldest := range s.waiting {
		from = min(from, oldest())
	}
	return from
}

func historyKey(dst, key []byte, time int64) []byte {
	dst = append(binary.AppendUvarint(append(dst, historyRow), uint64(len(key))), key...)
	return binary.BigEndian.AppendUint64(dst, uint64(time))
}

// historySpan covers a key's superseded versions from first to last.
func historySpan(key []byte, first, last int64, reverse bool) bytestore.Span {
	return bytestore.Span{
		From:    historyKey(nil, key, max(first, 0)),
		To:      historyKey(nil, key, min(max(last, -1), record.MaxTime)+1),
		Reverse: reverse,
	}
}

// latest returns a key's newest row, and leaves the row's key in keyBuf.
func (s *AnyVersioned) latest(key any) (row bytestore.Row, found bool, err error) {
	if err := s.encodeKey(key); err != nil {
		return row, false, err
	}
	return s.bytes.Get(s.keyBuf)
}

// encodeKey leaves the key of a key's newest row in keyBuf.
func (s *AnyVersioned) encodeKey(key any) (err error) {
	s.keyBuf, err = s.keys.Encode(append(s.keyBuf[:0], latestRow), key)
	return describe(s.bytes, "encode a key", err)
}

func (s *AnyVersioned) decode(row bytestore.Row) (v Version[any], err error) {
	if len(row.Value) == 0 || row.Value[0] > presentVersion {
		return v, fatal.Mark(fmt.Errorf("store %q holds a row that no versioned store of this release wrote: give the step a new name",
			s.bytes.Name))
	}
	v.Time = row.Time
	v.Deleted = row.Value[0] == deletedVersion
	if !v.Deleted {
		v.Value = s.value
		err = s.values.DecodeStored(row.Value[1:], s.value)
	}
	return v, describe(s.bytes, "decode a stored value", err)
}

// Get returns the version of a key that held at a time. Before the history, only
// a key's latest version can be found. Assign from its value before the store is
// next used, as from those that iterators yield.
func (s *AnyVersioned) Get(key any, asOf int64) (Stamped[any], bool, error) {
	v, found, err := s.versionAt(key, asOf)
	if err != nil || !found || v.Deleted {
		return Stamped[any]{}, false, err
	}
	return v.Stamped, true, nil
}

func (s *AnyVersioned) versionAt(key any, asOf int64) (v Version[any], found bool, err error) {
	if err := s.encodeKey(key); err != nil {
		return v, false, err
	}
	if cached := s.cache.get(s.keyBuf); cached != nil && cached.Time <= asOf {
		s.values.Type.Clone(s.value, cached.Value)
		v.Stamped = Stamped[any]{Value: s.value, Time: cached.Time}
		return v, true, nil
	}
	row, found, err := s.bytes.Get(s.keyBuf)
	if err != nil || !found {
		return v, false, err
	}
	if row.Time <= asOf {
		v, err = s.decode(row)
		if err == nil && !v.Deleted {
			s.remember(s.keyBuf, v.Stamped, len(row.Value))
		}
		return v, true, err
	}
	if asOf < s.keptFrom() {
		return v, false, nil
	}
	for row, err := range s.bytes.Scan(historySpan(s.keyBuf[1:], 0, asOf, true)) {
		if err == nil {
			v, err = s.decode(row)
		}
		return v, true, err
	}
	return v, false, nil
}

// Put writes a version, and reports whether it is now the key's latest. It
// returns [ErrTooOld], and changes nothing, for one from before the history.
func (s *AnyVersioned) Put(key any, v Version[any]) (isLatest bool, err error) {
	if v.Time < 0 || v.Time > record.MaxTime {
		return false, fmt.Errorf("store %q cannot keep a version dated %d ms: use a time between 1970 and 2262", s.bytes.Name, v.Time)
	}
	if v.Time < s.horizon() {
		return false, ErrTooOld
	}
	s.valueBuf = append(s.valueBuf[:0], deletedVersion)
	if !v.Deleted {
		s.valueBuf[0] = presentVersion
		s.valueBuf, err = s.values.Encode(s.valueBuf, v.Value)
		if err != nil {
			return false, describe(s.bytes, "encode a value", err)
		}
	}
	latest, found, err := s.latest(key)
	if err != nil {
		return false, err
	}
	isLatest = !found || v.Time >= latest.Time
	switch {
	case !isLatest:
		err = s.archive(s.valueBuf, v.Time, latest.Time)
	case found && v.Time > latest.Time:
		err = s.archive(latest.Value, latest.Time, v.Time)
	case v.Deleted:
		err = s.expireAt(v.Time)
	}
	if err == nil && isLatest {
		s.cache.written(s.keyBuf)
		err = s.bytes.Put(s.keyBuf, s.valueBuf, v.Time)
	}
	if err != nil {
		return false, err
	}
	s.clock.Observe(v.Time)
	return isLatest, s.Expire()
}

// archive keeps a superseded version of the key in keyBuf until the history starts at until.
func (s *AnyVersioned) archive(value []byte, time, until int64) error {
	s.rowBuf = historyKey(s.rowBuf[:0], s.keyBuf[1:], time)
	if err := s.bytes.Put(s.rowBuf, value, time); err != nil {
		return err
	}
	return s.expireAt(until)
}

// History yields the versions of a key that held at any time from first to last,
// deletions included.
func (s *AnyVersioned) History(key any, first, last int64, reverse bool) iter.Seq2[Version[any], error] {
	return func(yield func(Version[any], error) bool) {
		for row, err := range s.historyRows(key, max(first, s.horizon()), last, reverse) {
			var v Version[any]
			if err == nil {
				v, err = s.decode(row)
			}
			// A deletion with nothing before it may or may not have been swept.
			if err == nil && (first > last || v.Deleted && v.Time <= max(first, s.horizon())) {
				continue
			}
			if !yield(v, err) || err != nil {
				return
			}
		}
	}
}

func (s *AnyVersioned) historyRows(key any, first, last int64, reverse bool) iter.Seq2[bytestore.Row, error] {
	return func(yield func(bytestore.Row, error) bool) {
		latest, found, err := s.latest(key)
		if err != nil {
			yield(latest, err)
		}
		if !found {
			return
		}
		latest.Value = bytes.Clone(latest.Value)
		span, hasLatest := historySpan(s.keyBuf[1:], 0, -1, reverse), latest.Time <= last
		if first < latest.Time && first <= last {
			for row, err := range s.bytes.Scan(historySpan(s.keyBuf[1:], 0, first, true)) {
				first = row.Time
				if err != nil {
					yield(row, err)
					return
				}
				break
			}
			span = historySpan(s.keyBuf[1:], first, last, reverse)
		}
		if hasLatest && reverse && !yield(latest, nil) {
			return
		}
		for row, err := range s.bytes.Scan(span) {
			if !yield(row, err) {
				return
			}
		}
		if hasLatest && !reverse {
			yield(latest, nil)
		}
	}
}

// All yields the latest value of every key, in the order of the keys' bytes. It decodes
// each key into the one given.
func (s *AnyVersioned) All(key any, reverse bool) iter.Seq2[Stamped[any], error] {
	return func(yield func(Stamped[any], error) bool) {
		for row, err := range s.bytes.Scan(bytestore.Span{From: []byte{latestRow}, To: []byte{latestRow + 1}, Reverse: reverse}) {
			var v Version[any]
			if err == nil {
				v, err = s.decode(row)
			}
			if v.Deleted {
				continue
			}
			if err == nil {
				err = describe(s.bytes, "decode a stored key", s.keys.DecodeStored(row.Key[1:], key))
			}
			if !yield(v.Stamped, err) || err != nil {
				return
			}
		}
	}
}
