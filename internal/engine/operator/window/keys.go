package window

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/state"
)

const timeSize = 8

// Keys is the serde of windowed keys, in Java's bytes: the key and the start, or
// for a session the key, the end and the start.
type Keys[K any] struct {
	inner    serde.Serde[K]
	sessions bool
	size     int64
}

// Inner returns the serde of the keys without their windows.
func (k Keys[K]) Inner() any { return k.inner }

// NewKeys returns the serde for the keys of some windows.
func NewKeys[K any](inner serde.Serde[K], spec Spec) Keys[K] {
	layout := spec.Layout()
	return Keys[K]{inner: inner, sessions: layout.Sessions, size: layout.Size}
}

func (k Keys[K]) suffixSize() int {
	if k.sessions {
		return 2 * timeSize
	}
	return timeSize
}

var errNoInner = errors.New("the serde of a windowed key has none for the key inside: pass one")

// Encode implements [serde.Serde].
func (k Keys[K]) Encode(c serde.Context, dst []byte, key state.Windowed[K]) ([]byte, error) {
	if k.inner == nil {
		return nil, errNoInner
	}
	dst, err := k.inner.Encode(c, dst, key.Key)
	if err != nil {
		return nil, err
	}
	if k.sessions {
		dst = binary.BigEndian.AppendUint64(dst, uint64(key.End.UnixMilli()))
	}
	return binary.BigEndian.AppendUint64(dst, uint64(key.Start.UnixMilli())), nil
}

// Decode implements [serde.Serde].
func (k Keys[K]) Decode(c serde.Context, data []byte) (state.Windowed[K], error) {
	at := len(data) - k.suffixSize()
	if k.inner == nil {
		return state.Windowed[K]{}, errNoInner
	} else if at < 0 {
		return state.Windowed[K]{}, fmt.Errorf("a windowed key has at least %d bytes, and this one has %d", k.suffixSize(), len(data))
	}
	inner, err := k.inner.Decode(c, data[:at])
	key := typedstore.WindowKey[K]{Key: inner, Start: int64(binary.BigEndian.Uint64(data[len(data)-timeSize:]))}
	if k.sessions {
		key.End = int64(binary.BigEndian.Uint64(data[at:]))
	} else {
		key.End = key.Start + k.size
		if key.End < key.Start {
			key.End = math.MaxInt64
		}
	}
	return windowed(key), err
}

// HashedBytes implements [ops.PartlyHashed]: all windows of a key share its partition.
func (k Keys[K]) HashedBytes(key []byte) []byte {
	key = key[:max(0, len(key)-k.suffixSize())]
	if partly, ok := k.inner.(operator.PartlyHashed); ok {
		return partly.HashedBytes(key)
	}
	return key
}

func windowed[K any](key typedstore.WindowKey[K]) state.Windowed[K] {
	return state.Windowed[K]{Key: key.Key, Start: time.UnixMilli(key.Start).UTC(), End: time.UnixMilli(key.End).UTC()}
}

// keying describes windowed keys that are placed by the keys inside them.
func keying[K any](inner operator.Keying[K], settled *operator.SerdeRef[K], spec Spec) operator.Keying[state.Windowed[K]] {
	if inner.Serde == nil {
		inner.Serde = settled
	}
	keys := operator.Keying[state.Windowed[K]]{Serde: NewKeys(inner.Serde, spec)}
	if place := inner.Partitioner; place != nil {
		keys.Partitioner = new(operator.Partitioner[state.Windowed[K]](func(key state.Windowed[K], partitions int) int {
			return (*place)(key.Key, partitions)
		}))
	}
	return keys
}
