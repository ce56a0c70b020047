package operator

import (
	"encoding/binary"
	"slices"
	"strconv"
	"unsafe"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/serde"
)

// recordsHeader says, in decimal, how many records are in a pane's partial result, so that
// all of them are counted if it is late. The partial result of one record has none.
const recordsHeader = "__millrace.records"

// spanHeader says, in decimal, how many milliseconds before its own time the first record of a session's partial result is.
// One whose records have the same time has none.
const spanHeader = "__millrace.span"

// takeRecordCount removes the [recordsHeader] of a partial result, and returns its number.
func takeRecordCount(partial *record.Ref) int64 { return max(takeNumber(partial, recordsHeader), 1) }

// TakeEarliestTime removes the [spanHeader] of a partial result, and returns the time of its earliest record.
func TakeEarliestTime(partial *record.Ref) int64 {
	return partial.Time - min(max(takeNumber(partial, spanHeader), 0), partial.Time)
}

// takeNumber removes a header, and returns its number, or zero if there is none.
func takeNumber(partial *record.Ref, header string) int64 {
	i := slices.IndexFunc(partial.Headers, func(h serde.Header) bool { return h.Key == header })
	if i < 0 {
		return 0
	}
	number, _ := strconv.ParseInt(string(partial.Headers[i].Value), 10, 64)
	partial.Headers = slices.Concat(partial.Headers[:i], partial.Headers[i+1:])
	return number
}

func withNumber(headers []serde.Header, header string, number int64) []serde.Header {
	return append(slices.Clip(headers), serde.Header{Key: header, Value: strconv.AppendInt(nil, number, 10)})
}

// partials holds each key's accumulator until the next flush. None outlives a
// commit, so they need no store.
type partials struct {
	step         *task.Step
	accumulator  *Accumulator
	keys, values *typedstore.AnyCodec
	next         func(*record.Ref) error
	// paneOf is nil unless the step has windows.
	paneOf          func(time int64) Pane
	takesTombstones bool
	// index gives the place in rows of each encoded key, with its pane. The rows after those are cleared, and wait for reuse.
	index  map[string]int
	rows   []partial
	bytes  int
	keyBuf []byte
	// single is the accumulator of a record that is forwarded by itself.
	single any
	out    record.Ref
}

type partial struct {
	key, acc any
	// time is that of the latest record. If the pane asks for it, the earliest is span before that.
	time, span int64
	records    int64
	headers    []serde.Header
}

func (p *partials) add(r *record.Ref) (err error) {
	p.step.MarkActive()
	switch {
	case r.NullKey:
		return Drop(p.step, NullKey)
	case r.NullValue && !p.takesTombstones:
		return Drop(p.step, NullValue)
	case p.step.Scope().WriteThrough, p.step.Node.FeedsLookup: // In a replay, nothing may be kept that a failure could not undo.
		if err := p.accumulator.Fold(r.Key, r.Value, p.single, false); err != nil {
			return noTombstone(err)
		}
		return p.forward(&partial{key: r.Key, acc: p.single, time: r.Time, headers: r.Headers})
	}
	p.keyBuf, err = p.keys.Encode(p.keyBuf[:0], r.Key)
	if err != nil {
		return err
	}
	var pane Pane
	if p.paneOf != nil {
		pane = p.paneOf(r.Time)
		p.keyBuf = binary.BigEndian.AppendUint64(p.keyBuf, uint64(pane.First))
		p.keyBuf = binary.BigEndian.AppendUint64(p.keyBuf, uint64(pane.Last))
	}
	p.step.Scope().UnrecoverableWrites++
	i, present := p.index[string(p.keyBuf)]
	if !present {
		i = len(p.index)
		if err := p.begin(i, r.Key); err != nil {
			return err
		}
	}
	row := &p.rows[i]
	if present && pane.SendsEarliest {
		row.span = max(row.time, r.Time) - min(row.time-row.span, r.Time)
	}
	row.time = max(row.time, r.Time)
	row.headers = r.Headers
	row.records++
	return noTombstone(p.accumulator.Fold(r.Key, r.Value, row.acc, present))
}

// begin gives row i to the key whose bytes are in keyBuf.
func (p *partials) begin(i int, key any) error {
	if i == len(p.rows) {
		p.rows = append(p.rows, partial{key: p.keys.Type.New(), acc: p.values.Type.New()})
	}
	if err := p.keys.Copy(p.rows[i].key, key); err != nil {
		return err
	}
	const mapSlot = 40
	p.bytes += int(unsafe.Sizeof(p.rows[i])+p.keys.Type.Reflect.Size()+p.values.Type.Reflect.Size()) + mapSlot + 2*len(p.keyBuf)
	p.index[string(p.keyBuf)] = i
	return nil
}

func (p *partials) forward(row *partial) error {
	p.out = record.Ref{Key: row.key, Value: row.acc, Time: row.time, Headers: row.headers}
	if p.paneOf != nil && row.records > 1 {
		p.out.Headers = withNumber(p.out.Headers, recordsHeader, row.records)
	}
	if row.span > 0 {
		p.out.Headers = withNumber(p.out.Headers, spanHeader, row.span)
	}
	return p.next(&p.out)
}

// Flush implements [typedstore.Cache], as do the methods below.
func (p *partials) Flush() error {
	used := p.rows[:len(p.index)]
	for i := range used {
		p.step.MarkActive()
		p.step.Scope().Time = used[i].time
		if err := p.forward(&used[i]); err != nil {
			return err
		}
	}
	for i, row := range used {
		p.keys.Type.Clear(row.key)
		p.values.Type.Clear(row.acc)
		used[i] = partial{key: row.key, acc: row.acc}
	}
	clear(p.index)
	p.bytes = 0
	return nil
}

func (p *partials) Dirty() (rows, bytes int) { return len(p.index), p.bytes }

func (*partials) Size() int { return 0 }

func (*partials) Trim(int) {}
