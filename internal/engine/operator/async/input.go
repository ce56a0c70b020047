package async

import (
	"encoding/binary"
	"fmt"

	"github.com/millrace/millrace/internal/base/fatal"
	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/serde"
)

const version = 1

var errFormat = fatal.Mark(fmt.Errorf("a pending record is not in format %d: run the release that wrote it", version))

// input is a pending record as it is stored, with the place that it came from.
type input struct {
	record.Raw
	from record.TopicPartition
}

// appendBlob writes one more than the length, or zero for null, and then the bytes.
func appendBlob(dst, data []byte) []byte {
	if data == nil {
		return append(dst, 0)
	}
	return append(binary.AppendUvarint(dst, uint64(len(data))+1), data...)
}

func (in *input) encode(dst []byte) []byte {
	dst = append(dst, version)
	for _, number := range []int64{in.Time, int64(in.from.Partition), in.Offset, int64(len(in.Headers))} {
		dst = binary.AppendVarint(dst, number)
	}
	dst = appendBlob(appendBlob(appendBlob(dst, []byte(in.from.Topic)), in.Key), in.Value)
	for _, h := range in.Headers {
		dst = appendBlob(appendBlob(dst, []byte(h.Key)), h.Value)
	}
	return dst
}

// reader takes fields off the front of data, until one does not fit.
type reader struct {
	data   []byte
	broken bool
}

func (r *reader) number() int64 {
	value, size := binary.Varint(r.data)
	r.broken = r.broken || size <= 0
	if r.broken {
		return 0
	}
	r.data = r.data[size:]
	return value
}

func (r *reader) blob() (data []byte) {
	length, size := binary.Uvarint(r.data)
	r.broken = r.broken || size <= 0 || length > uint64(len(r.data)-size)+1
	if r.broken {
		return nil
	}
	r.data = r.data[size:]
	if length > 0 {
		data, r.data = r.data[:length-1:length-1], r.data[length-1:]
	}
	return data
}

func decodeInput(stored string) (in input, err error) {
	if stored == "" || stored[0] != version {
		return in, errFormat
	}
	r := reader{data: []byte(stored[1:])}
	in.Time, in.from.Partition, in.Offset = r.number(), int32(r.number()), r.number()
	headers := r.number()
	in.from.Topic, in.Key, in.Value = string(r.blob()), r.blob(), r.blob()
	for ; headers > 0 && !r.broken; headers-- {
		in.Headers = append(in.Headers, serde.Header{Key: string(r.blob()), Value: r.blob()})
	}
	if r.broken || len(r.data) > 0 {
		return in, errFormat
	}
	return in, nil
}
