package suppress

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/typedstore"
	"github.com/millrace/millrace/serde"
)

// A held key has two rows: its change, found by key, and its place in the queue.
//
//	'k' ‖ key          version ‖ blob old ‖ blob new ‖ (blob name ‖ blob value) for each header
//	't' ‖ since ‖ key  version
const (
	changePrefix = 'k'
	queuePrefix  = 't'
	queueHeader  = 1 + 8
	version      = 1
)

const never = math.MaxInt64

// heldChange is a key's last change, with the old value of its first. Nil is null.
type heldChange struct {
	time       int64
	old, value []byte
	headers    []serde.Header
}

// queued is a key with the time at which it began to wait.
type queued struct {
	since int64
	key   []byte
}

// buffer holds changes as bytes, so every write to it can be undone.
type buffer[K, V any] struct {
	bytes  *bytestore.Store
	keys   typedstore.Codec[K]
	values typedstore.Codec[V]
}

func (p *plan[K, V]) open(s *task.Step) *buffer[K, V] {
	return task.Shared(s, p.def, func() *buffer[K, V] {
		return &buffer[K, V]{
			bytes:  s.Bytes(p.def),
			keys:   task.StoreCodec(s, p.def, p.keys.Serde, true),
			values: task.StoreCodec(s, p.def, p.values.Serde, false),
		}
	})
}

func changeKey(key []byte) []byte { return slices.Concat([]byte{changePrefix}, key) }

func (q queued) rowKey() []byte {
	return append(binary.BigEndian.AppendUint64([]byte{queuePrefix}, uint64(q.since)), q.key...)
}

func (b *buffer[K, V]) formatError() error {
	return fatal.Mark(fmt.Errorf("store %q: a row is not in format %d: run the release that wrote it, or give the step a new name",
		b.bytes.Name, version))
}

func (b *buffer[K, V]) get(key []byte) (c heldChange, held bool, err error) {
	row, held, err := b.bytes.Get(changeKey(key))
	if !held || err != nil {
		return c, false, err
	}
	blobs, ok := splitBlobs(bytes.Clone(row.Value))
	if !ok || len(blobs) < 2 || len(blobs)%2 != 0 {
		return c, false, b.formatError()
	}
	c = heldChange{time: row.Time, old: blobs[0], value: blobs[1]}
	for pair := range slices.Chunk(blobs[2:], 2) {
		c.headers = append(c.headers, serde.Header{Key: string(pair[0]), Value: pair[1]})
	}
	return c, true, nil
}

// put replaces a key's change, and reports whether the key was not yet held.
func (b *buffer[K, V]) put(c record.Change[K, V]) (isNew bool, err error) {
	key, err := b.keys.Encode(nil, c.Key)
	if err != nil {
		return false, fmt.Errorf("store %q: encode a key: %w", b.bytes.Name, err)
	}
	earlier, held, err := b.get(key)
	old, value := earlier.old, []byte(nil)
	if err == nil && !held && c.HasOld {
		old, err = b.encodeValue(c.Old)
	}
	if err == nil && !c.NullValue {
		value, err = b.encodeValue(c.Value)
	}
	if err == nil && !held {
		err = b.bytes.Put(queued{since: c.Time, key: key}.rowKey(), []byte{version}, c.Time)
	}
	if err != nil {
		return false, err
	}
	data := appendBlob(appendBlob([]byte{version}, old), value)
	for _, h := range c.Headers {
		data = appendBlob(appendBlob(data, []byte(h.Key)), h.Value)
	}
	return !held, b.bytes.Put(changeKey(key), data, c.Time)
}

func (b *buffer[K, V]) encodeValue(value V) ([]byte, error) {
	data, err := b.values.Encode(nil, value)
	if err != nil {
		return nil, fmt.Errorf("store %q: encode a value: %w", b.bytes.Name, err)
	}
	return data, nil
}

// queue yields the keys that began to wait at or after since, in order of that
// time and then of key. A key is valid until the next one.
func (b *buffer[K, V]) queue(since int64) iter.Seq2[queued, error] {
	return func(yield func(queued, error) bool) {
		for row, err := range b.bytes.Scan(bytestore.Span{From: queued{since: since}.rowKey()}) {
			if err == nil && (len(row.Key) < queueHeader || !bytes.Equal(row.Value, []byte{version})) {
				err = b.formatError()
			}
			if err != nil {
				yield(queued{}, err)
				return
			}
			if !yield(queued{since: int64(binary.BigEndian.Uint64(row.Key[1:])), key: row.Key[queueHeader:]}, nil) {
				return
			}
		}
	}
}

// take removes a key and returns its change.
func (b *buffer[K, V]) take(q queued) (heldChange, error) {
	c, held, err := b.get(q.key)
	if err == nil && !held {
		err = b.formatError()
	}
	if err == nil {
		err = b.bytes.Delete(q.rowKey(), c.time)
	}
	if err == nil {
		err = b.bytes.Delete(changeKey(q.key), c.time)
	}
	return c, err
}

func (b *buffer[K, V]) decode(key []byte, held heldChange) (c record.Change[K, V], err error) {
	c.Time = held.time
	c.Headers = held.headers
	c.NullValue = held.value == nil
	c.HasOld = held.old != nil
	c.Key, err = b.keys.Decode(key)
	if err == nil && !c.NullValue {
		c.Value, err = b.values.Decode(held.value)
	}
	if err == nil && c.HasOld {
		c.Old, err = b.values.Decode(held.old)
	}
	if err != nil {
		return c, fmt.Errorf("store %q: decode a stored row: %w", b.bytes.Name, err)
	}
	return c, nil
}

// appendBlob appends an i32 length, which is -1 for null, and the bytes.
func appendBlob(dst, data []byte) []byte {
	if data == nil {
		return binary.BigEndian.AppendUint32(dst, math.MaxUint32)
	}
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(data))), data...)
}

func splitBlobs(data []byte) (blobs [][]byte, ok bool) {
	if len(data) == 0 || data[0] != version {
		return nil, false
	}
	for data = data[1:]; len(data) >= 4; {
		size := int(int32(binary.BigEndian.Uint32(data)))
		data = data[4:]
		switch {
		case size == -1:
			blobs = append(blobs, nil)
		case size < 0 || size > len(data):
			return nil, false
		default:
			blobs = append(blobs, data[:size:size])
			data = data[size:]
		}
	}
	return blobs, len(data) == 0
}
