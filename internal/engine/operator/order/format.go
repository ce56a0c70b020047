package order

import (
	"bytes"
	"encoding/binary"
	"hash/fnv"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/serde"
)

// A held record is one row, and rows sort in the order in which they leave.
//
//	key    time ‖ length of key ‖ key ‖ tie
//	tie    [rank] ‖ [content] ‖ sequence
//	value  version ‖ blob value ‖ (blob name ‖ blob value) for each header
//
// A tie is only ever compared, so it has no need to say which parts it has.

// comparedBytes is how much of a value is in its row's key. A hash stands for the rest.
const comparedBytes = 32

func appendTime(dst []byte, time int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(time))
}

func appendSizedKey(dst, key []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(key))), key...)
}

// appendRank flips the sign, so that negative ranks sort first.
func appendRank(dst []byte, rank int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(rank)^1<<63)
}

// appendContent appends what sorts records by their values, null first, and then by their headers.
func appendContent(dst, value, encodedHeaders []byte) []byte {
	const null, present = 0, 1
	if value == nil {
		dst = append(dst, null)
	} else {
		dst = appendValueStart(append(dst, present), value)
	}
	if len(encodedHeaders) == 0 {
		return append(dst, null)
	}
	return appendHash(append(dst, present), encodedHeaders)
}

// appendValueStart escapes zeros, so that a value sorts before those that it is a prefix of.
func appendValueStart(dst, value []byte) []byte {
	const whole, shortened, escaped = 0, 1, 0xff
	for _, b := range value[:min(len(value), comparedBytes)] {
		dst = append(dst, b)
		if b == 0 {
			dst = append(dst, escaped)
		}
	}
	if len(value) <= comparedBytes {
		return append(dst, 0, whole)
	}
	return appendHash(append(dst, 0, shortened), value)
}

func appendHash(dst, data []byte) []byte {
	hash := fnv.New64a()
	hash.Write(data)
	return hash.Sum(dst)
}

func appendHeaders(dst []byte, headers []serde.Header) []byte {
	for _, h := range headers {
		dst = AppendBlob(dst, append([]byte{}, h.Key...))
		dst = AppendBlob(dst, h.Value)
	}
	return dst
}

// parseRow returns a held record and its tie. All but the headers alias the row.
func parseRow(row bytestore.Row) (r record.Raw, tie []byte, ok bool) {
	if len(row.Key) < timeSize || len(row.Value) == 0 || row.Value[0] != version {
		return r, nil, false
	}
	r.Time = int64(binary.BigEndian.Uint64(row.Key))
	key := NewReader(row.Key[timeSize:])
	r.Key = key.take(key.Number())
	value := NewReader(row.Value[1:])
	r.Value = value.Blob()
	for value.More() {
		r.Headers = append(r.Headers, serde.Header{Key: string(value.Blob()), Value: bytes.Clone(value.Blob())})
	}
	return r, key.rest, key.OK() && value.OK()
}
