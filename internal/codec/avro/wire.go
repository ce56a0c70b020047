package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/linkedin/goavro/v2"
)

// The codecs are never changed after this.
var (
	booleanCodec = scalarCodec(Boolean)
	longCodec    = scalarCodec(Long)
	floatCodec   = scalarCodec(Float)
	doubleCodec  = scalarCodec(Double)
	stringCodec  = scalarCodec(String)
	bytesCodec   = scalarCodec(Bytes)
)

func scalarCodec(kind Kind) *goavro.Codec {
	codec, err := goavro.NewCodec(`"` + string(kind) + `"`)
	if err != nil {
		panic(err) // The schema is a constant.
	}
	return codec
}

var (
	errTruncated = errors.New("the data is truncated")
	errTooDeep   = fmt.Errorf("the value nests deeper than the limit of %d", MaxDepth)
	errTooMany   = fmt.Errorf("the value holds more fields and items than the limit of %d plus %d for each byte", baseItems, itemsPerByte)
)

// writer counts depth and items as reader does, so that whatever it writes to a
// store can be read back.
type writer struct {
	buf   []byte
	depth int
	items int64
}

func (w *writer) enter(items int) error {
	w.items += int64(items)
	w.depth++
	if w.depth > MaxDepth {
		return errTooDeep
	}
	return nil
}

func (w *writer) scalar(codec *goavro.Codec, value any) error {
	buf, err := codec.BinaryFromNative(w.buf, value)
	if err == nil {
		w.buf = buf
	}
	return err
}

// count writes a block's count or the index of a branch or a symbol.
func (w *writer) count(n int) { w.buf = binary.AppendVarint(w.buf, int64(n)) }

// text writes a string here, since handing one to goavro costs an allocation.
func (w *writer) text(s string) {
	w.count(len(s))
	w.buf = append(w.buf, s...)
}

func (w *writer) openBlock(n int) {
	if n > 0 {
		w.count(n)
	}
}

func (w *writer) integer(kind Kind, n int64) error {
	if kind == Int && (n < math.MinInt32 || n > math.MaxInt32) {
		return fmt.Errorf("%d does not fit an Avro int", n)
	}
	return w.scalar(longCodec, n)
}

// blob writes bytes or a fixed.
func (w *writer) blob(s *Schema, data []byte) error {
	if s.Kind != Fixed {
		return w.scalar(bytesCodec, data)
	}
	if len(data) != s.Size {
		return fmt.Errorf("%d bytes do not fit %s", len(data), s)
	}
	w.buf = append(w.buf, data...)
	return nil
}

type reader struct {
	buf       []byte
	depth     int
	itemsLeft int64
}

func newReader(data []byte) reader { return reader{buf: data, itemsLeft: maxItems(len(data))} }

func (r *reader) enter(items int) error {
	r.depth++
	if r.depth > MaxDepth {
		return errTooDeep
	}
	return r.spend(int64(items))
}

func (r *reader) spend(items int64) error {
	r.itemsLeft -= items
	if r.itemsLeft < 0 {
		return errTooMany
	}
	return nil
}

// peek returns the next variable-length number and its size. goavro lets one
// that is too long wrap around.
func (r *reader) peek() (n int64, size int, err error) {
	n, size = binary.Varint(r.buf)
	switch {
	case size == 0:
		return 0, 0, errTruncated
	case size < 0:
		return 0, 0, errors.New("a number overflows 64 bits")
	}
	return n, size, nil
}

func (r *reader) count() (int64, error) {
	n, size, err := r.peek()
	r.buf = r.buf[size:]
	return n, err
}

func (r *reader) index(of *Schema, choices int) (int, error) {
	n, err := r.count()
	if err == nil && (n < 0 || n >= int64(choices)) {
		return 0, fmt.Errorf("index %d is out of range for %s", n, of)
	}
	return int(n), err
}

// scalar has goavro read a value that takes at least size bytes.
func scalar[T any](r *reader, codec *goavro.Codec, size int) (value T, err error) {
	if len(r.buf) < size {
		return value, errTruncated
	}
	native, rest, err := codec.NativeFromBinary(r.buf)
	if err != nil {
		return value, err
	}
	r.buf = rest
	value, _ = native.(T)
	return value, nil
}

func (r *reader) integer(kind Kind) (int64, error) {
	n, size, err := r.peek()
	if err != nil {
		return 0, err
	}
	if kind == Int && (n < math.MinInt32 || n > math.MaxInt32) {
		return 0, fmt.Errorf("%d does not fit an Avro int", n)
	}
	return scalar[int64](r, longCodec, size)
}

// span checks the length that a string or bytes claims, and returns the size of
// both together.
func (r *reader) span() (int, error) {
	n, size, err := r.peek()
	switch left := len(r.buf) - size; {
	case err != nil:
		return 0, err
	case n < 0:
		return 0, fmt.Errorf("a length of %d is negative", n)
	case n > int64(left):
		return 0, fmt.Errorf("%w: a length claims %d bytes, but %d are left", errTruncated, n, left)
	}
	return size + int(n), nil
}

func (r *reader) text() (string, error) {
	size, err := r.span()
	if err != nil {
		return "", err
	}
	return scalar[string](r, stringCodec, size)
}

// blob reads a string, bytes or a fixed. The result aliases the input.
func (r *reader) blob(s *Schema) ([]byte, error) {
	if s.Kind == Fixed {
		return r.take(s.Size)
	}
	size, err := r.span()
	if err != nil {
		return nil, err
	}
	return scalar[[]byte](r, bytesCodec, size)
}

func (r *reader) take(size int) ([]byte, error) {
	if size > len(r.buf) {
		return nil, errTruncated
	}
	data := r.buf[:size]
	r.buf = r.buf[size:]
	return data, nil
}

// block returns the checked count of an array's or map's next block, or zero at the end.
func (r *reader) block(s *Schema) (int, error) {
	n, err := r.count()
	if n < 0 { // The block's size in bytes follows.
		n = -max(n, -math.MaxInt64)
		_, err = r.count()
	}
	if err != nil {
		return 0, err
	}
	if n > int64(len(r.buf)) && (s.Kind == Map || !s.Elem.takesNoBytes) {
		return 0, fmt.Errorf("%w: a count claims %d items, but %d bytes are left", errTruncated, n, len(r.buf))
	}
	return int(n), r.spend(n)
}

// blocks calls read with the count of each block of an array or a map.
func (r *reader) blocks(s *Schema, read func(n int) error) error {
	if err := r.enter(0); err != nil {
		return err
	}
	for {
		n, err := r.block(s)
		if err != nil || n == 0 {
			r.depth--
			return err
		}
		if err := read(n); err != nil {
			return err
		}
	}
}

// skip passes over a value that the reader's schema has no place for.
func (r *reader) skip(s *Schema) (err error) {
	switch s.Kind {
	case Null:
	case Boolean:
		_, err = r.take(1)
	case Int, Long, Enum:
		_, err = r.count()
	case Float:
		_, err = r.take(4)
	case Double:
		_, err = r.take(8)
	case Bytes, String, Fixed:
		_, err = r.blob(s)
	case Union:
		var i int
		i, err = r.index(s, len(s.Branches))
		if err == nil {
			err = r.skip(s.Branches[i])
		}
	case Record:
		err = r.enter(len(s.Fields))
		for i := 0; i < len(s.Fields) && err == nil; i++ {
			err = r.skip(s.Fields[i].Schema)
		}
		r.depth--
	case Array, Map:
		err = r.blocks(s, func(n int) error { return r.skipItems(s, n) })
	}
	return err
}

func (r *reader) skipItems(s *Schema, n int) error {
	for range n {
		if s.Kind == Map {
			if _, err := r.blob(s); err != nil {
				return err
			}
		}
		if err := r.skip(s.Elem); err != nil {
			return err
		}
	}
	return nil
}
