package join

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/serde"
)

// formatVersion starts each value in a format of our own; see docs/internals/formats.md.
const formatVersion = 1

var errFormat = errors.New("the bytes are not in a format that this release's joins write: upgrade, or give the join a new name")

// appendSized appends data after its length.
func appendSized(dst, data []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}

// cutSized undoes [appendSized].
func cutSized(data []byte) (sized, rest []byte, err error) {
	length, n := binary.Uvarint(data)
	if n <= 0 || length > uint64(len(data)-n) {
		return nil, nil, errFormat
	}
	return data[n : n+int(length)], data[n+int(length):], nil
}

// instruction is what a left row asks of a right one.
type instruction byte

const (
	leave instruction = iota
	leaveAndAnswer
	follow
	// followQuietly is answered too if there is no right row, since that may be
	// the only word to remove an earlier result. It makes no idle tombstone.
	followQuietly
)

// request is the value of a record in the registration topic, whose key is the foreign key.
type request struct {
	instruction instruction
	// partition is that of the left row's task.
	partition int32
	primary   []byte
}

const requestHeaderSize = 1 + 1 + 4

type requestSerde struct{}

func (requestSerde) Encode(_ serde.Context, dst []byte, r request) ([]byte, error) {
	dst = binary.BigEndian.AppendUint32(append(dst, formatVersion, byte(r.instruction)), uint32(r.partition))
	return append(dst, r.primary...), nil
}

func (requestSerde) Decode(_ serde.Context, data []byte) (request, error) {
	if len(data) < requestHeaderSize || data[0] != formatVersion || instruction(data[1]) > followQuietly {
		return request{}, errFormat
	}
	return request{
		instruction: instruction(data[1]),
		partition:   int32(binary.BigEndian.Uint32(data[2:])),
		primary:     bytes.Clone(data[requestHeaderSize:]),
	}, nil
}

func appendSubscription(dst []byte, partition int32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, formatVersion), uint32(partition))
}

func parseSubscription(data []byte) (partition int32, err error) {
	if len(data) != 1+4 || data[0] != formatVersion {
		return 0, errFormat
	}
	return int32(binary.BigEndian.Uint32(data[1:])), nil
}

// fanOutPrefix starts the key of each unfinished fan-out in the store of subscriptions. It is a zero
// written as a varint of two bytes, so no subscription's key starts with it, and the first release never reads it.
const fanOutPrefix = "\x80\x00"

// fanOut is a change to a right row, which each of its subscribers is to hear of.
type fanOut struct {
	foreignKey []byte
	time       int64
	headers    []serde.Header
	// next is at or before the left key of the first subscriber that has not.
	next []byte
}

// rowKey orders fan-outs by time.
func (o *fanOut) rowKey() []byte {
	return append(appendTime([]byte(fanOutPrefix), o.time), o.foreignKey...)
}

func (o *fanOut) rowValue() []byte {
	return appendHeld(nil, record.Raw{Headers: o.headers, Value: o.next})
}

// parseFanOut returns a fan-out that does not alias the row.
func parseFanOut(key, value []byte) (o fanOut, err error) {
	held, err := parseHeld(value)
	if err != nil || len(key) < len(fanOutPrefix)+timeSize {
		return o, errFormat
	}
	o.time = int64(binary.BigEndian.Uint64(key[len(fanOutPrefix):]))
	o.foreignKey = bytes.Clone(key[len(fanOutPrefix)+timeSize:])
	o.headers = held.Headers
	o.next = bytes.Clone(held.Value)
	return o, nil
}

// response is the value of a record in the response topic, whose key is the left row's.
type response[R any] struct {
	// foreignKey is nil in the answer to a row that has none.
	foreignKey []byte
	row        Side[R]
	quiet      bool
	// partition places the record, and is not written.
	partition int32
}

// The flags of a response.
const (
	hasForeignKey = 1 << iota
	hasRow
	isQuiet
)

type responseSerde[R any] struct{ rows *operator.SerdeRef[R] }

func (s responseSerde[R]) Encode(c serde.Context, dst []byte, r response[R]) ([]byte, error) {
	var flags byte
	if r.foreignKey != nil {
		flags |= hasForeignKey
	}
	if r.quiet {
		flags |= isQuiet
	}
	if !r.row.Present {
		return appendSized(append(dst, formatVersion, flags), r.foreignKey), nil
	}
	return s.rows.Encode(c, appendSized(append(dst, formatVersion, flags|hasRow), r.foreignKey), r.row.Value)
}

func (s responseSerde[R]) Decode(c serde.Context, data []byte) (r response[R], err error) {
	if len(data) < 2 || data[0] != formatVersion {
		return r, errFormat
	}
	foreignKey, rest, err := cutSized(data[2:])
	if err != nil {
		return r, err
	}
	flags := data[1]
	r.quiet = flags&isQuiet != 0
	if flags&hasForeignKey != 0 {
		r.foreignKey = append([]byte{}, foreignKey...)
	}
	r.row.Present = flags&hasRow != 0
	if r.row.Present {
		r.row.Value, err = s.rows.Decode(c, rest)
	}
	return r, err
}
