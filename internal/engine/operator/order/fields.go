package order

import (
	"encoding/binary"
	"math"
)

// AppendNumber appends a number that is not negative, as a uvarint.
func AppendNumber(dst []byte, number int64) []byte { return binary.AppendUvarint(dst, uint64(number)) }

// AppendBlob appends a number, which is zero for nil and otherwise one more than the length, and the bytes.
func AppendBlob(dst, data []byte) []byte {
	if data == nil {
		return AppendNumber(dst, 0)
	}
	return append(AppendNumber(dst, int64(len(data))+1), data...)
}

// Reader reads the numbers and blobs of a stored row. After a field that does not fit, it gives zeros.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader returns a reader at the start of data.
func NewReader(data []byte) *Reader { return &Reader{rest: data} }

// More reports whether there is anything left to read.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// OK reports whether every field so far has fitted.
func (r *Reader) OK() bool { return !r.failed }

// Number undoes [AppendNumber].
func (r *Reader) Number() int64 {
	number, size := binary.Uvarint(r.rest)
	if size <= 0 || number > math.MaxInt64 {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return int64(number)
}

// Blob undoes [AppendBlob]. The result aliases the data.
func (r *Reader) Blob() []byte {
	size := r.Number()
	if size == 0 {
		return nil
	}
	return r.take(size - 1)
}

func (r *Reader) take(size int64) []byte {
	if size > int64(len(r.rest)) {
		r.fail()
		return nil
	}
	data := r.rest[:size:size]
	r.rest = r.rest[size:]
	return data
}

func (r *Reader) fail() {
	r.rest = nil
	r.failed = true
}
