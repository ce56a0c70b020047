package sketch

import (
	"bytes"
	"encoding/binary"
	"encoding/json/v2"
	"errors"
	"fmt"

	"github.com/axiomhq/hyperloglog"

	"github.com/millrace/millrace/serde"
)

// The first byte of a stored [Distinct]. Both forms are of XXH64 hashes with a seed of zero.
const (
	// listForm is followed by the hashes, in ascending order, each in eight big-endian bytes.
	listForm = 1
	// denseForm is followed by denseHeader, and a byte for each of the 16,384 registers.
	denseForm = 2
)

// denseHeader starts the library's bytes: its version, the precision, two zeros and the number of registers.
const denseHeader = "\x02\x0e\x00\x00\x00\x00\x40\x00"

const hashSize = 8

var errFormat = errors.New("the bytes are not those of a sketch.Distinct: check that the writer uses the same serde")

// AppendBinary implements [encoding.BinaryAppender].
func (d Distinct) AppendBinary(dst []byte) ([]byte, error) {
	if d.dense != nil {
		return d.dense.AppendBinary(append(dst, denseForm))
	}
	dst = append(dst, listForm)
	for _, hash := range d.hashes {
		dst = binary.BigEndian.AppendUint64(dst, hash)
	}
	return dst, nil
}

// MarshalBinary implements [encoding.BinaryMarshaler].
func (d Distinct) MarshalBinary() ([]byte, error) { return d.AppendBinary(nil) }

// UnmarshalBinary implements [encoding.BinaryUnmarshaler].
func (d *Distinct) UnmarshalBinary(data []byte) error {
	switch {
	case len(data) > 0 && data[0] == listForm:
		return d.readList(data[1:])
	case len(data) > 0 && data[0] == denseForm && bytes.HasPrefix(data[1:], []byte(denseHeader)):
		dense := new(hyperloglog.Sketch)
		if err := dense.UnmarshalBinary(data[1:]); err != nil {
			return fmt.Errorf("%w: %v", errFormat, err)
		}
		*d = Distinct{dense: dense}
		return nil
	default:
		return errFormat
	}
}

func (d *Distinct) readList(data []byte) error {
	if len(data)%hashSize != 0 || len(data) > exactLimit*hashSize {
		return errFormat
	}
	hashes := make([]uint64, len(data)/hashSize)
	for i := range hashes {
		hashes[i] = binary.BigEndian.Uint64(data[i*hashSize:])
		if i > 0 && hashes[i] <= hashes[i-1] {
			return errFormat
		}
	}
	*d = Distinct{hashes: hashes}
	return nil
}

type distinctJSON struct {
	Count  int64  `json:"count"`
	Sketch []byte `json:"sketch"`
}

// MarshalJSON writes {"count":…,"sketch":"…"}, with the binary form in base64. So a sketch can be a field of an
// accumulator that is stored as JSON, and a query over HTTP shows its count.
func (d Distinct) MarshalJSON() ([]byte, error) {
	data, err := d.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return json.Marshal(distinctJSON{Count: d.Count(), Sketch: data})
}

// UnmarshalJSON is the inverse of [Distinct.MarshalJSON]. It ignores the count.
func (d *Distinct) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		*d = Distinct{}
		return nil
	}
	var fields distinctJSON
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	return d.UnmarshalBinary(fields.Sketch)
}

// DistinctSerde stores a sketch in its binary form.
func DistinctSerde() serde.Serde[Distinct] { return distinctSerde{} }

type distinctSerde struct{}

func (distinctSerde) Encode(_ serde.Context, dst []byte, d Distinct) ([]byte, error) {
	return d.AppendBinary(dst)
}

func (distinctSerde) Decode(_ serde.Context, data []byte) (d Distinct, err error) {
	err = d.UnmarshalBinary(data)
	return d, err
}
