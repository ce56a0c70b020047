package task

import (
	"encoding/binary"
	"fmt"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/serde"
)

// markerHeader is the only header of a progress marker, whose key and value are null.
const markerHeader = "__millrace.progress"

const (
	markerVersion = 1
	markerSize    = 30
)

// marker is an upstream task's word on how far its event time has come.
type marker struct {
	writer   int32
	progress int64
	// idle says that the writer has nothing to read, and so holds nobody back
	// beyond held, the time of the oldest result that it or its own writers hold.
	idle bool
	held int64
	// quietFor is how long, in milliseconds, nothing has moved upstream.
	quietFor int64
}

func (m marker) headers() []serde.Header {
	data := binary.BigEndian.AppendUint32([]byte{markerVersion}, uint32(m.writer))
	data = binary.BigEndian.AppendUint64(data, uint64(m.progress))
	data = binary.BigEndian.AppendUint64(data, uint64(m.quietFor))
	data = binary.BigEndian.AppendUint64(data, uint64(m.held))
	data = append(data, 0)
	if m.idle {
		data[markerSize-1] = 1
	}
	return []serde.Header{{Key: markerHeader, Value: data}}
}

// IsWatermark reports whether a record of a repartition topic is a progress marker.
func IsWatermark(r *record.Raw) bool {
	return r.Key == nil && r.Value == nil && len(r.Headers) == 1 && r.Headers[0].Key == markerHeader
}

// isMarker does not ask whether the input is timed: an earlier topology's may have been.
func isMarker(in *input) bool {
	return IsWatermark(in.head()) && in.Sources[0].Source.Repartition != nil
}

func parseMarker(r *record.Raw) (marker, error) {
	data := r.Headers[0].Value
	if len(data) < markerSize || data[0] != markerVersion {
		return marker{}, fmt.Errorf("the progress marker at offset %d is not of version %d: "+
			"a newer release wrote it, so upgrade this instance", r.Offset, markerVersion)
	}
	return marker{
		writer:   int32(binary.BigEndian.Uint32(data[1:])),
		progress: int64(binary.BigEndian.Uint64(data[5:])),
		quietFor: int64(binary.BigEndian.Uint64(data[13:])),
		held:     int64(binary.BigEndian.Uint64(data[21:])),
		idle:     data[29] == 1,
	}, nil
}
