package protobuf

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/millrace/millrace/internal/codec/schemareg"
)

const (
	maxIndexes    = 32
	maxSchemaSize = 1 << 20
)

// describe gives a file as a base64 descriptor, which a registry takes in place
// of .proto text. Generated code does not hold the text.
func describe(file protoreflect.FileDescriptor, known map[string]*schemareg.Schema) (*schemareg.Schema, error) {
	if schema := known[file.Path()]; schema != nil {
		return schema, nil
	}
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(protodesc.ToFileDescriptorProto(file))
	if err != nil {
		return nil, fmt.Errorf("describe %s: %w", file.Path(), err)
	}
	schema := &schemareg.Schema{Name: file.Path(), Subject: file.Path(), Text: base64.StdEncoding.EncodeToString(data)}
	known[file.Path()] = schema
	for i := range file.Imports().Len() {
		imported := file.Imports().Get(i)
		if strings.HasPrefix(imported.Path(), "google/protobuf/") { // Every registry has these.
			continue
		}
		reference, err := describe(imported.FileDescriptor, known)
		if err != nil {
			return nil, err
		}
		schema.References = append(schema.References, reference)
	}
	return schema, nil
}

// parse reads a base64 descriptor or .proto text. Only the messages' names and
// order matter, so imports stay unresolved.
func parse(text string) (*descriptorpb.FileDescriptorProto, error) {
	if len(text) > maxSchemaSize {
		return nil, fmt.Errorf("the Protobuf schema has %d bytes, over the limit of %d", len(text), maxSchemaSize)
	}
	if data, err := base64.StdEncoding.DecodeString(text); err == nil {
		file := &descriptorpb.FileDescriptorProto{}
		if err := (proto.UnmarshalOptions{RecursionLimit: maxDepth}).Unmarshal(data, file); err != nil {
			return nil, fmt.Errorf("invalid Protobuf descriptor: %w", err)
		}
		return file, nil
	}
	if !utf8.ValidString(text) { // The parser can panic on it.
		return nil, errors.New("invalid Protobuf schema: the text is not UTF-8")
	}
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse("schema.proto", strings.NewReader(text), handler)
	if err != nil {
		return nil, fmt.Errorf("invalid Protobuf schema: %w", err)
	}
	result, err := parser.ResultFromAST(tree, false, handler)
	if err != nil {
		return nil, fmt.Errorf("invalid Protobuf schema: %w", err)
	}
	file := result.FileDescriptorProto()
	file.MessageType = declared(file.GetMessageType())
	return file, nil
}

// declared leaves out the entries that the parser makes for map fields. Message
// indexes count the messages that the registered schema spells out.
func declared(messages []*descriptorpb.DescriptorProto) []*descriptorpb.DescriptorProto {
	messages = slices.DeleteFunc(messages, func(m *descriptorpb.DescriptorProto) bool { return m.GetOptions().GetMapEntry() })
	for _, message := range messages {
		message.NestedType = declared(message.GetNestedType())
	}
	return messages
}

func join(scope, name string) string { return strings.TrimPrefix(scope+"."+name, ".") }

// find returns the indexes of the message with a full name, or nil.
func find(messages []*descriptorpb.DescriptorProto, scope, name string) []int {
	for i, message := range messages {
		full := join(scope, message.GetName())
		if full == name {
			return []int{i}
		}
		if inner := find(message.GetNestedType(), full, name); inner != nil {
			return append([]int{i}, inner...)
		}
	}
	return nil
}

func checkMessage(file *descriptorpb.FileDescriptorProto, indexes, own []int) error {
	if slices.Equal(indexes, own) {
		return nil
	}
	name, messages := file.GetPackage(), file.GetMessageType()
	for _, index := range indexes {
		if index >= len(messages) {
			return fmt.Errorf("the message indexes %v lead to no message of the schema", slices.Clone(indexes))
		}
		name, messages = join(name, messages[index].GetName()), messages[index].GetNestedType()
	}
	return fmt.Errorf("the data holds the message %s: read it with that type", name)
}

var errBadIndexes = errors.New("the message indexes are truncated or invalid: " +
	"check that the writer uses a Protobuf serializer for the schema registry")

func readIndexes(indexes []int, data []byte) ([]int, []byte, error) {
	count, size := binary.Varint(data)
	switch {
	case size <= 0 || count < 0:
		return nil, nil, errBadIndexes
	case count > maxIndexes:
		return nil, nil, fmt.Errorf("the data claims %d message indexes, over the limit of %d", count, maxIndexes)
	case count == 0:
		return append(indexes, 0), data[size:], nil
	}
	data = data[size:]
	for range count {
		index, size := binary.Varint(data)
		if size <= 0 || index < 0 || index > math.MaxInt32 {
			return nil, nil, errBadIndexes
		}
		indexes = append(indexes, int(index))
		data = data[size:]
	}
	return indexes, data, nil
}
