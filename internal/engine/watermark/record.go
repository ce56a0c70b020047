// Package watermark says how far event time has come on the paths into a step.
// Package task and the shells call it.
package watermark

import (
	"encoding/binary"
	"fmt"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/serde"
)

const recordHeader = "__millrace.progress"

const (
	recordVersion = 1
	recordSize    = 30
)

// Record is an upstream task's word, inside a repartition topic, on how far its event time has come.
// It has one header, and a null key and value.
type Record struct {
	Writer    int32
	Watermark int64
	// Idle says that the writer has nothing to read, and so holds nobody back
	// beyond Held, the time of the oldest result that it or its own writers hold.
	Idle bool
	Held int64
	// QuietFor is how long, in milliseconds, nothing has moved upstream.
	QuietFor int64
}

// Headers encodes the record.
func (r Record) Headers() []serde.Header {
	data := binary.BigEndian.AppendUint32([]byte{recordVersion}, uint32(r.Writer))
	data = binary.BigEndian.AppendUint64(data, uint64(r.Watermark))
	data = binary.BigEndian.AppendUint64(data, uint64(r.QuietFor))
	data = binary.BigEndian.AppendUint64(data, uint64(r.Held))
	data = append(data, 0)
	if r.Idle {
		data[recordSize-1] = 1
	}
	return []serde.Header{{Key: recordHeader, Value: data}}
}

// IsRecord reports whether a record of a repartition topic is a watermark record.
func IsRecord(r *record.Raw) bool {
	return r.Key == nil && r.Value == nil && len(r.Headers) == 1 && r.Headers[0].Key == recordHeader
}

// ParseRecord decodes a record for which [IsRecord] holds.
func ParseRecord(r *record.Raw) (Record, error) {
	data := r.Headers[0].Value
	if len(data) < recordSize || data[0] != recordVersion {
		return Record{}, fmt.Errorf(
			"the watermark record at offset %d is not of version %d: a newer release wrote it, so upgrade this instance",
			r.Offset, recordVersion)
	}
	return Record{
		Writer:    int32(binary.BigEndian.Uint32(data[1:])),
		Watermark: int64(binary.BigEndian.Uint64(data[5:])),
		QuietFor:  int64(binary.BigEndian.Uint64(data[13:])),
		Held:      int64(binary.BigEndian.Uint64(data[21:])),
		Idle:      data[29] == 1,
	}, nil
}
