package window

import (
	"encoding/binary"
	"errors"
	"fmt"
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
	ends     typedstore.WindowEnds
	// invalid says why the windows have no ends.
	invalid error
}

// Inner returns the serde of the keys without their windows.
func (k Keys[K]) Inner() any { return k.inner }

// NewKeys returns the serde for the keys of some windows.
func NewKeys[K any](inner serde.Serde[K], spec Spec) Keys[K] {
	if spec.Kind == Session {
		return Keys[K]{inner: inner, sessions: true}
	}
	ends, err := spec.ends()
	return Keys[K]{inner: inner, ends: ends, invalid: err}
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
	} else if k.invalid != nil {
		return state.Windowed[K]{}, k.invalid
	} else if at < 0 {
		return state.Windowed[K]{}, fmt.Errorf("a windowed key has at least %d bytes, and this one has %d", k.suffixSize(), len(data))
	}
	inner, err := k.inner.Decode(c, data[:at])
	w := typedstore.Window{Start: int64(binary.BigEndian.Uint64(data[len(data)-timeSize:]))}
	if k.sessions {
		w.End = int64(binary.BigEndian.Uint64(data[at:]))
	} else {
		w.End = k.ends.End(w.Start)
	}
	return windowed(inner, w), err
}

// HashedBytes implements [ops.PartlyHashed]: all windows of a key share its partition.
func (k Keys[K]) HashedBytes(key []byte) []byte {
	key = key[:max(0, len(key)-k.suffixSize())]
	if partly, ok := k.inner.(operator.PartlyHashed); ok {
		return partly.HashedBytes(key)
	}
	return key
}

func windowed[K any](key K, w typedstore.Window) state.Windowed[K] {
	return state.Windowed[K]{Key: key, Start: time.UnixMilli(w.Start).UTC(), End: time.UnixMilli(w.End).UTC()}
}

// keyType stands for state.Windowed[K] in code that is not generic. Keys are pointers.
type keyType struct {
	new    func() any
	wrap   func(to, key any, w typedstore.Window)
	unwrap func(from any) (key any, w typedstore.Window)
	// keying describes windowed keys that are placed by the keys inside them.
	keying func(step *operator.Step, inner operator.AnyKeying, settled *operator.AnySerdeRef, spec Spec) operator.AnyKeying
}

//go:noinline
func keyTypeOf[K any]() *keyType {
	return &keyType{
		new:  func() any { return new(state.Windowed[K]) },
		wrap: func(to, key any, w typedstore.Window) { *to.(*state.Windowed[K]) = windowed(*key.(*K), w) },
		unwrap: func(from any) (any, typedstore.Window) {
			key := from.(*state.Windowed[K])
			return &key.Key, typedstore.Window{Start: key.Start.UnixMilli(), End: key.End.UnixMilli()}
		},
		keying: keying[K],
	}
}

func keying[K any](step *operator.Step, erased operator.AnyKeying, settled *operator.AnySerdeRef, spec Spec) operator.AnyKeying {
	inner := operator.TypedKeying[K](erased)
	if inner.Serde == nil {
		inner.Serde = operator.TypedSerdeRef[K](step, settled)
	}
	keys := operator.AnyKeying{Serde: NewKeys(inner.Serde, spec)}
	if place := inner.Partitioner; place != nil {
		keys.Partitioner = new(operator.Partitioner[state.Windowed[K]](func(key state.Windowed[K], partitions int) int {
			return (*place)(key.Key, partitions)
		}))
	}
	return keys
}
