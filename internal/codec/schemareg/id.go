package schemareg

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"uuid"

	"github.com/millrace/millrace/serde"
)

// HeaderSize is the size of the magic byte and the schema id.
const HeaderSize = 5

// The record headers in which Confluent's serializers can name a schema, in the prefix's stead.
const (
	keyIDHeader   = "__key_schema_id"
	valueIDHeader = "__value_schema_id"
)

// schemaID is a schema's number in a context or, if that is zero, its GUID.
type schemaID struct {
	number int
	guid   uuid.UUID
}

func (id schemaID) String() string {
	if id.guid != (uuid.UUID{}) {
		return id.guid.String()
	}
	return strconv.Itoa(id.number)
}

func (id schemaID) path() string {
	if id.guid != (uuid.UUID{}) {
		return "/schemas/guids/" + id.String()
	}
	return "/schemas/ids/" + id.String()
}

// IDHeader names the record header that would override the id which the serde writes.
// A sink drops one that came with its input, since it describes other bytes.
func (*framed[T]) IDHeader(isKey bool) string { return idHeaderName(isKey) }

func idHeaderName(isKey bool) string {
	if isKey {
		return keyIDHeader
	}
	return valueIDHeader
}

// idHeader returns the value of the last header that names a schema, or nil. In our own
// topics such a header is only passing through.
func idHeader(c serde.Context) []byte {
	for _, header := range slices.Backward(c.Headers) {
		if header.Key == idHeaderName(c.IsKey) && !c.Internal {
			return header.Value
		}
	}
	return nil
}

// headerID reads the byte 0 and a number, or the byte 1 and a GUID.
func headerID(header []byte) (id schemaID, rest []byte, err error) {
	const guidSize = 1 + len(uuid.UUID{})
	switch {
	case len(header) >= HeaderSize && header[0] == 0:
		id, err = prefixID(header)
		return id, header[HeaderSize:], err
	case len(header) >= guidSize && header[0] == 1:
		return schemaID{guid: uuid.UUID(header[1:guidSize])}, header[guidSize:], nil
	}
	return id, nil, fmt.Errorf("the record's schema id header holds neither an id nor a GUID, but % .20x", header)
}

func prefixID(data []byte) (schemaID, error) {
	switch {
	case len(data) > 0 && data[0] != 0:
		return schemaID{}, otherFraming(data)
	case len(data) < HeaderSize:
		return schemaID{}, fmt.Errorf("the data is truncated: a schema registry header takes %d bytes, but there are %d",
			HeaderSize, len(data))
	}
	id := int32(binary.BigEndian.Uint32(data[1:]))
	if id < 0 {
		return schemaID{}, fmt.Errorf("unknown schema id %d: an id is never negative, so check the writer's serializer", id)
	}
	return schemaID{number: int(id)}, nil
}

// otherFraming names what data is, if it is not in Confluent's format.
func otherFraming(data []byte) error {
	const glueHeaderSize = 18 // The version 3, a byte for compression (0 or 5), and a UUID.
	const unread = "which this serde does not read: have the writer use Confluent's wire format"
	switch {
	case looksLikeJSON(data):
		return errors.New("the data looks like plain JSON, with no schema registry header: read it with serde.JSON, or fix its writer")
	case len(data) >= glueHeaderSize && data[0] == 3 && (data[1] == 0 || data[1] == 5):
		return fmt.Errorf("the data has the framing of AWS Glue Schema Registry (schema version %v), %s",
			uuid.UUID(data[2:glueHeaderSize]), unread)
	case bytes.HasPrefix(data, []byte("\xc3\x01")):
		return errors.New("the data has Avro's single-object encoding, " + unread)
	case bytes.HasPrefix(data, []byte("Obj\x01")):
		return errors.New("the data is an Avro container file, " + unread)
	}
	return fmt.Errorf("wrong magic byte 0x%02x: "+
		"data with a schema registry header starts with 0x00, so check the writer's serializer", data[0])
}

// nameApicurio adds the likely cause to an error, if the record's headers show Apicurio's serializer.
func nameApicurio(c serde.Context, err error) error {
	prefix := "apicurio.value."
	if c.IsKey {
		prefix = "apicurio.key."
	}
	for _, header := range c.Headers {
		if strings.HasPrefix(header.Key, prefix) && strings.HasSuffix(header.Key, "Id") {
			return fmt.Errorf("%w; the header %.80q shows that Apicurio's serializer wrote it: have that write Confluent's wire format",
				err, header.Key)
		}
	}
	return err
}

func looksLikeJSON(data []byte) bool {
	start := bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
	return len(start) > 0 && bytes.ContainsAny(start[:1], `{["`)
}
