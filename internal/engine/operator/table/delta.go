package table

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/serde"
)

// delta is what one row's change takes from a group and gives to it.
type delta[V any] struct {
	old, fresh       V
	hasOld, hasFresh bool
}

// The last byte of a delta, as Java writes it.
const (
	oldOnly   = 0 // old
	freshOnly = 1 // new
	both      = 2 // zigzag varint length of new ‖ new ‖ old
)

type deltaSerde[V any] struct {
	// inner is nil for values that nothing looks at, which take no bytes.
	inner *operator.SerdeRef[V]
}

func (s deltaSerde[V]) encode(c serde.Context, dst []byte, value V) ([]byte, error) {
	if s.inner == nil {
		return dst, nil
	}
	return s.inner.Encode(c, dst, value)
}

func (s deltaSerde[V]) decode(c serde.Context, data []byte) (value V, err error) {
	if s.inner == nil {
		return value, nil
	}
	return s.inner.Decode(c, data)
}

func (s deltaSerde[V]) Encode(c serde.Context, dst []byte, d delta[V]) (_ []byte, err error) {
	if !d.hasFresh {
		dst, err = s.encode(c, dst, d.old)
		return append(dst, oldOnly), err
	}
	start := len(dst)
	dst, err = s.encode(c, dst, d.fresh)
	if err != nil || !d.hasOld {
		return append(dst, freshOnly), err
	}
	var length [binary.MaxVarintLen64]byte
	dst = slices.Insert(dst, start, binary.AppendVarint(length[:0], int64(len(dst)-start))...)
	dst, err = s.encode(c, dst, d.old)
	return append(dst, both), err
}

var errNotDelta = errors.New("the record is not a change to a regrouped table: nothing else may write to this topic")

func (s deltaSerde[V]) Decode(c serde.Context, data []byte) (d delta[V], err error) {
	if len(data) == 0 {
		return d, errNotDelta
	}
	body, form := data[:len(data)-1], data[len(data)-1]
	old, fresh := body, body
	if form == both {
		length, n := binary.Varint(body)
		if n <= 0 || length < 0 || length > int64(len(body)-n) {
			return d, errNotDelta
		}
		fresh = body[n : n+int(length)]
		old = body[n+int(length):]
	} else if form > both {
		return d, errNotDelta
	}
	d.hasOld = form != freshOnly
	if d.hasOld {
		d.old, err = s.decode(c, old)
	}
	d.hasFresh = form != oldOnly
	if d.hasFresh && err == nil {
		d.fresh, err = s.decode(c, fresh)
	}
	return d, err
}
