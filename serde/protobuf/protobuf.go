// Package protobuf reads and writes generated Protobuf messages, with or without
// a schema registry.
//
// Map entries are written in order and unknown fields are kept. Protobuf has no
// canonical form, though: another language, or another release of the Go
// library, may write other bytes for an equal message. Prefer a primitive or
// Avro for keys.
package protobuf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/millrace/millrace/internal/codec/protoschema"
	"github.com/millrace/millrace/internal/codec/schemareg"
	"github.com/millrace/millrace/serde"
	"github.com/millrace/millrace/serde/registry"
)

const maxDepth = 256

// Plain returns a serde for messages with no header. T is a pointer to a
// generated message, such as *orderpb.Order.
func Plain[T proto.Message]() (serde.Serde[T], error) {
	c, err := newCodec[T]()
	if err != nil {
		return nil, err
	}
	everywhere := schemareg.Codec[T]{Encode: c.encode, Decode: c.decode}
	return schemareg.Unframed(c.name, everywhere, everywhere), nil
}

// New returns a serde for messages with a schema registry header and message
// indexes. T is a pointer to a generated message. The schema it registers is the
// message's file, with each import as a reference under the import's path. Data
// that holds a message of another name is an error. A version that declares the
// same messages and enums is used as it is, whoever registered it. New sends no request.
func New[T proto.Message](client *registry.Client) (serde.Serde[T], error) {
	c, err := newCodec[T]()
	if err != nil {
		return nil, err
	}
	// Other clients' descriptors give a JSON name only where the .proto text does. Stores
	// give every field one, since that text decides the ids in the keys that they hold.
	format, err := c.format(protoschema.DropDefaultJSONNames)
	if err != nil {
		return nil, err
	}
	internal, err := c.format(func(*descriptorpb.FileDescriptorProto) {})
	if err != nil {
		return nil, err
	}
	// Stores take only their exact text, imports included. With a version that merely declares
	// the same, two releases in one group would give one key two ids.
	format.Same = same
	format.Internal = &internal
	return schemareg.NewSerde((*schemareg.Client)(client), format)
}

func (c codec[T]) format(edit func(*descriptorpb.FileDescriptorProto)) (schemareg.Format[T], error) {
	schema, err := describe(c.message.Descriptor().ParentFile(), edit, map[string]*schemareg.Schema{})
	// There is no Encode: message indexes count in the text that the registry
	// serves, which may or may not spell out the entries of map fields.
	return schemareg.Format[T]{
		Type:       sr.TypeProtobuf,
		Record:     c.name,
		Schema:     schema,
		EncoderFor: c.encoderFor,
		DecoderFor: c.decoderFor,
	}, err
}

type codec[T proto.Message] struct {
	message protoreflect.MessageType
	name    string
}

func newCodec[T proto.Message]() (codec[T], error) {
	var zero T
	t := reflect.TypeFor[T]()
	if t.Kind() != reflect.Pointer || t.Elem().PkgPath() == "google.golang.org/protobuf/types/dynamicpb" {
		return codec[T]{}, fmt.Errorf("make a Protobuf serde for %s: use a pointer to a generated message", t)
	}
	message := zero.ProtoReflect().Type()
	return codec[T]{message, string(message.Descriptor().FullName())}, nil
}

func (codec[T]) encode(dst []byte, v T) ([]byte, error) {
	if !v.ProtoReflect().IsValid() {
		return dst, errors.New("the message is nil: send a tombstone for a null")
	}
	data, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(dst, v)
	// Each level takes two bytes or more, so only a long message can be too deep
	// to read back from a store.
	if err == nil && len(data)-len(dst) >= 2*maxDepth && tooDeep(v.ProtoReflect(), maxDepth) {
		err = fmt.Errorf("messages nest deeper than the limit of %d", maxDepth)
	}
	return data, err
}

// tooDeep counts a map's entry as a level, as the wire format does.
func tooDeep(m protoreflect.Message, levels int) bool {
	deep := levels < 1
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case deep || field.Message() == nil:
		case field.IsMap():
			holdsMessages := field.MapValue().Message() != nil
			value.Map().Range(func(_ protoreflect.MapKey, item protoreflect.Value) bool {
				deep = levels < 2 || holdsMessages && tooDeep(item.Message(), levels-2)
				return !deep && holdsMessages
			})
		case field.IsList():
			for i := 0; i < value.List().Len() && !deep; i++ {
				deep = tooDeep(value.List().Get(i).Message(), levels-1)
			}
		default:
			deep = tooDeep(value.Message(), levels-1)
		}
		return !deep
	})
	return deep
}

func (c codec[T]) decode(_ serde.Context, data []byte) (T, error) {
	v, _ := c.message.New().Interface().(T)
	return v, proto.UnmarshalOptions{RecursionLimit: maxDepth}.Unmarshal(data, v)
}

func (c codec[T]) encoderFor(schema *schemareg.Schema) (schemareg.EncodeFunc[T], error) {
	file, err := protoschema.Parse(schema.Text)
	if err != nil {
		return nil, err
	}
	indexes := find(file.GetMessageType(), file.GetPackage(), c.name)
	if indexes == nil {
		return nil, fmt.Errorf("the schema has no message %s", c.name)
	}
	prefix := []byte{0} // The short form of [0].
	if len(indexes) > 1 || indexes[0] != 0 {
		prefix = binary.AppendVarint(nil, int64(len(indexes)))
		for _, index := range indexes {
			prefix = binary.AppendVarint(prefix, int64(index))
		}
	}
	return func(dst []byte, v T) ([]byte, error) { return c.encode(append(dst, prefix...), v) }, nil
}

func (c codec[T]) decoderFor(schema *schemareg.Schema) (schemareg.DecodeFunc[T], error) {
	file, err := protoschema.Parse(schema.Text)
	if err != nil {
		return nil, err
	}
	own := find(file.GetMessageType(), file.GetPackage(), c.name)
	return func(at serde.Context, data []byte) (zero T, _ error) {
		var room [4]int
		indexes, rest, err := readIndexes(room[:0], data)
		if err != nil {
			return zero, err
		}
		if err := checkMessage(file, indexes, own); err != nil {
			return zero, err
		}
		return c.decode(at, rest)
	}, nil
}
