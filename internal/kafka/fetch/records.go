package fetch

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/millrace/millrace/serde"
)

var errCutShort = errors.New("a record is cut short")

// readRecords moves the open batch's next records to d.records.
//
// Every input record passes through here, so it reads by index, and writes each record in its place.
func (d *decoder) readRecords() error {
	count := len(d.records)
	room := max(0, min(int(d.left), maxRecords-count))
	records := slices.Grow(d.records, room)[:count+room]
	d.written = max(d.written, len(records))
	appendTime := d.batch.Attributes&logAppendTimeBit != 0
	body, at := d.unread, 0
	for ; d.left > 0 && count < len(records); d.left-- {
		length, start := varint(body, at)
		if length < 1 || length > int64(len(body)-start) {
			return errCutShort
		}
		at = start + int(length)
		data := body[start:at]
		timeDelta, next := varint(data, 1) // The first byte, of attributes, is unused.
		offsetDelta, next := varint(data, next)
		key, next := nullableBytes(data, next)
		value, next := nullableBytes(data, next)
		headerCount, next := varint(data, next)
		if next > len(data) {
			return errCutShort
		}
		r := &records[count]
		r.Key = key
		r.Value = value
		r.Headers = nil
		if headerCount > 0 {
			var err error
			r.Headers, err = d.readHeaders(data[next:], headerCount)
			if err != nil {
				return err
			}
		}
		r.Offset = d.batch.FirstOffset + offsetDelta
		r.Time = d.batch.FirstTimestamp + timeDelta
		if appendTime {
			r.Time = d.batch.MaxTimestamp
		}
		if r.Offset >= d.position {
			d.position = r.Offset + 1
			count++
		}
	}
	d.unread = body[at:]
	d.records = records[:count]
	return nil
}

func (d *decoder) readHeaders(data []byte, count int64) ([]serde.Header, error) {
	first := len(d.headers)
	in := kbin.Reader{Src: data}
	for ; count > 0 && in.Ok(); count-- {
		d.headers = append(d.headers, serde.Header{Key: in.VarintString(), Value: in.VarintBytes()})
	}
	if !in.Ok() {
		return nil, errCutShort
	}
	return slices.Clip(d.headers[first:]), nil
}

// varint reads the zigzag varint at an index, and returns the index after it. If there is none,
// that index is past the end of data, as are those of all reads that go on from it.
func varint(data []byte, at int) (value int64, next int) {
	if at+1 < len(data) {
		first, second := int64(data[at]), int64(data[at+1])
		if first < 0x80 {
			return first>>1 ^ -(first & 1), at + 1
		}
		if second < 0x80 {
			return (first&0x7f|second<<7)>>1 ^ -(first & 1), at + 2
		}
	}
	value, size := binary.Varint(data[min(at, len(data)):])
	if size <= 0 {
		return 0, len(data) + 1
	}
	return value, at + size
}

// nullableBytes is varint for bytes that follow their length. A negative length is null.
func nullableBytes(data []byte, at int) (value []byte, next int) {
	length, start := varint(data, at)
	switch {
	case length < 0:
		return nil, start
	case length > int64(len(data)-start):
		return nil, len(data) + 1
	}
	next = start + int(length)
	return data[start:next:next], next
}
