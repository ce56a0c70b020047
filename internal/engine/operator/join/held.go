package join

import (
	"encoding/binary"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/serde"
)

// appendHeld appends the row value of a record that a join holds: its headers and its value.
func appendHeld(dst []byte, r record.Raw) []byte {
	dst = binary.AppendUvarint(append(dst, formatVersion), uint64(len(r.Headers)))
	for _, h := range r.Headers {
		dst = appendSized(dst, []byte(h.Key))
		if h.Value == nil {
			dst = append(dst, 0)
		} else {
			dst = appendSized(append(dst, 1), h.Value)
		}
	}
	return append(dst, r.Value...)
}

// parseHeld undoes [appendHeld]. Only the value aliases the data.
func parseHeld(data []byte) (r record.Raw, err error) {
	if len(data) == 0 || data[0] != formatVersion {
		return r, errFormat
	}
	count, n := binary.Uvarint(data[1:])
	if n <= 0 {
		return r, errFormat
	}
	for r.Value = data[1+n:]; count > 0; count-- {
		name, rest, err := cutSized(r.Value)
		if err != nil || len(rest) == 0 {
			return r, errFormat
		}
		h := serde.Header{Key: string(name)}
		r.Value = rest[1:]
		if rest[0] != 0 {
			h.Value, r.Value, err = cutSized(r.Value)
			if err != nil {
				return r, err
			}
		}
		r.Headers = append(r.Headers, h)
	}
	r.Headers = record.CloneHeaders(r.Headers)
	return r, nil
}
