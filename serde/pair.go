package serde

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
)

// Pair is a key of two parts, such as a customer and an order number.
type Pair[A, B any] struct {
	First  A
	Second B
}

// OrderedPair stores pairs so that their bytes sort as they do: by First, then by
// Second. A store's range from one pair to another is therefore what it seems,
// with negative numbers and strings of any length.
//
// A number takes eight bytes. A string takes its own, with each zero byte followed
// by 0xff, and then the bytes 0 and 1.
func OrderedPair[A, B cmp.Ordered]() Serde[Pair[A, B]] { return pairSerde[A, B]{} }

type pairSerde[A, B cmp.Ordered] struct{}

func (pairSerde[A, B]) Encode(_ Context, dst []byte, p Pair[A, B]) ([]byte, error) {
	dst = appendOrdered(dst, reflect.ValueOf(&p.First).Elem())
	return appendOrdered(dst, reflect.ValueOf(&p.Second).Elem()), nil
}

func (pairSerde[A, B]) Decode(_ Context, data []byte) (Pair[A, B], error) {
	var p Pair[A, B]
	rest, err := cutOrdered(data, reflect.ValueOf(&p.First).Elem())
	if err == nil {
		rest, err = cutOrdered(rest, reflect.ValueOf(&p.Second).Elem())
	}
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("%d bytes are left", len(rest))
	}
	if err != nil {
		return Pair[A, B]{}, fmt.Errorf("decode an ordered pair: %w: check that the writer uses the same serde", err)
	}
	return p, nil
}

// OneSpelling marks a serde under which no other bytes decode to an equal key.
func (pairSerde[A, B]) OneSpelling() {}

const (
	signBit     = 1 << 63
	escapedZero = "\x00\xff"
	stringEnd   = "\x00\x01"
)

func appendOrdered(dst []byte, v reflect.Value) []byte {
	switch {
	case v.CanInt():
		return binary.BigEndian.AppendUint64(dst, uint64(v.Int())^signBit)
	case v.CanUint():
		return binary.BigEndian.AppendUint64(dst, v.Uint())
	case v.CanFloat():
		return binary.BigEndian.AppendUint64(dst, orderedBits(v.Float()))
	}
	for _, c := range []byte(v.String()) {
		if c == 0 {
			dst = append(dst, escapedZero...)
		} else {
			dst = append(dst, c)
		}
	}
	return append(dst, stringEnd...)
}

// orderedBits follows cmp.Compare: every NaN comes first, and the two zeros are equal.
func orderedBits(f float64) uint64 {
	switch {
	case math.IsNaN(f):
		return 0
	case f < 0:
		return ^math.Float64bits(f)
	}
	return math.Float64bits(f) | signBit
}

// cutOrdered sets v from the start of data, and returns the rest.
func cutOrdered(data []byte, v reflect.Value) ([]byte, error) {
	if v.Kind() == reflect.String {
		escaped, rest, found := bytes.Cut(data, []byte(stringEnd))
		if !found || bytes.Count(escaped, []byte{0}) != bytes.Count(escaped, []byte(escapedZero)) {
			return nil, errors.New("a string has no end")
		}
		v.SetString(string(bytes.ReplaceAll(escaped, []byte(escapedZero), []byte{0})))
		return rest, nil
	}
	if len(data) < 8 {
		return nil, fmt.Errorf("a number takes 8 bytes, but %d are left", len(data))
	}
	switch bits := binary.BigEndian.Uint64(data); {
	case v.CanInt():
		v.SetInt(int64(bits ^ signBit))
	case v.CanUint():
		v.SetUint(bits)
	case bits&signBit == 0:
		v.SetFloat(math.Float64frombits(^bits))
	default:
		v.SetFloat(math.Float64frombits(bits ^ signBit))
	}
	var again [8]byte
	if !bytes.Equal(appendOrdered(again[:0], v), data[:8]) {
		return nil, fmt.Errorf("a number does not fit a %s", v.Type())
	}
	return data[8:], nil
}
