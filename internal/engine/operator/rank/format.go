package rank

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/base/copartition"
	"github.com/millrace/millrace/internal/engine/operator"
	"github.com/millrace/millrace/serde"
)

// appendScore appends bytes that sort the highest score first, and of which none is the start of another.
// They are those of a [serde.OrderedPair] of the score and an empty string, inverted.
func appendScore[S cmp.Ordered](dst []byte, score S) []byte {
	start := len(dst)
	dst, _ = serde.OrderedPair[S, string]().Encode(serde.Context{}, dst, serde.Pair[S, string]{First: score}) // It cannot fail.
	for i := start; i < len(dst); i++ {
		dst[i] = ^dst[i]
	}
	return dst
}

var errFormat = errors.New("the bytes are not those of a TopN: run the release that wrote them, or give the step a new name")

// sizeFrom puts the length of all that follows start before it, as a uvarint.
func sizeFrom(data []byte, start int) []byte {
	var size [binary.MaxVarintLen64]byte
	return slices.Insert(data, start, binary.AppendUvarint(size[:0], uint64(len(data)-start))...)
}

// cutSized is the inverse of sizeFrom.
func cutSized(data []byte) (part, rest []byte, err error) {
	size, n := binary.Uvarint(data)
	if n <= 0 || size > uint64(len(data)-n) {
		return nil, nil, errFormat
	}
	end := n + int(size)
	return data[n:end], data[end:], nil
}

// countSized returns the number of parts that cutSized can take from data.
func countSized(data []byte) (count int) {
	for ; len(data) > 0; count++ {
		_, data, _ = cutSized(data)
	}
	return count
}

const listVersion = 1

// listSerde is the serde of a step's results unless the user gives one:
//
//	01 ‖ (uvarint length ‖ item) for each item
type listSerde[T any] struct{ items serde.Serde[T] }

func (s *listSerde[T]) Encode(c serde.Context, dst []byte, list []T) (_ []byte, err error) {
	dst = append(dst, listVersion)
	for _, item := range list {
		start := len(dst)
		dst, err = s.items.Encode(c, dst, item)
		if err != nil {
			return nil, err
		}
		dst = sizeFrom(dst, start)
	}
	return dst, nil
}

func (s *listSerde[T]) Decode(c serde.Context, data []byte) (list []T, err error) {
	if len(data) == 0 || data[0] != listVersion {
		return nil, errFormat
	}
	list = slices.Grow(list, countSized(data[1:]))
	for rest := data[1:]; len(rest) > 0; {
		var encoded []byte
		encoded, rest, err = cutSized(rest)
		if err != nil {
			return nil, err
		}
		item, err := s.items.Decode(c, encoded)
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	return list, nil
}

// Row is the constraint of the public type that pairs a row's key with its value.
type Row[K, V any] interface {
	~struct {
		Key   K
		Value V
	}
}

// row is what a [Row] is converted to, to reach its fields.
type row[K, V any] struct {
	Key   K
	Value V
}

// rowSerde writes a table's row as an item of a list, or of a repartition topic:
//
//	uvarint length of key ‖ key ‖ value
type rowSerde[R Row[K, V], K, V any] struct {
	keys   *operator.SerdeRef[K]
	values *operator.SerdeRef[V]
}

// rowKeyContext is the context of the rows' keys in a topic whose own keys are groups.
// A schema registry needs a subject for each of the two.
func rowKeyContext(c serde.Context) serde.Context {
	c.Topic += "-row"
	c.IsKey = true
	return c.WithContext(copartition.Without(c.Context()))
}

func (s *rowSerde[R, K, V]) Encode(c serde.Context, dst []byte, item R) ([]byte, error) {
	r, start := row[K, V](item), len(dst)
	dst, err := s.keys.Encode(rowKeyContext(c), dst, r.Key)
	if err != nil {
		return nil, err
	}
	return s.values.Encode(c, sizeFrom(dst, start), r.Value)
}

func (s *rowSerde[R, K, V]) Decode(c serde.Context, data []byte) (R, error) {
	var r row[K, V]
	key, value, err := cutSized(data)
	if err == nil {
		r.Key, err = s.keys.Decode(rowKeyContext(c), key)
	}
	if err == nil {
		r.Value, err = s.values.Decode(c, value)
	}
	return R(r), err
}
