package protobuf

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/millrace/millrace/internal/codec/protoschema"
	"github.com/millrace/millrace/internal/codec/schemareg"
)

const maxIndexes = 32

// describe gives a file as a base64 descriptor, which a registry takes in place
// of .proto text. Generated code does not hold the text.
func describe(
	file protoreflect.FileDescriptor, edit func(*descriptorpb.FileDescriptorProto), known map[string]*schemareg.Schema,
) (*schemareg.Schema, error) {
	if schema := known[file.Path()]; schema != nil {
		return schema, nil
	}
	descriptor := protodesc.ToFileDescriptorProto(file)
	edit(descriptor)
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(descriptor)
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
		reference, err := describe(imported.FileDescriptor, edit, known)
		if err != nil {
			return nil, err
		}
		schema.References = append(schema.References, reference)
	}
	return schema, nil
}

// same reports whether a registered file and its imports declare what ours do. The registry
// compares texts, so it finds no descriptor among the versions that were sent as .proto text.
func same(own, theirs *schemareg.Schema) bool {
	compared := map[[2]*schemareg.Schema]bool{}
	for queue := [][2]*schemareg.Schema{{own, theirs}}; len(queue) > 0; queue = queue[1:] {
		pair := queue[0]
		if compared[pair] {
			continue
		}
		compared[pair] = true
		if !protoschema.SameDeclarations(pair[0].Text, pair[1].Text) {
			return false
		}
		// A registry has some imports built in, such as google/type/money.proto, and those need no reference.
		for _, imported := range pair[0].References {
			if i := slices.IndexFunc(pair[1].References, func(r *schemareg.Schema) bool { return r.Name == imported.Name }); i >= 0 {
				queue = append(queue, [2]*schemareg.Schema{imported, pair[1].References[i]})
			}
		}
	}
	return true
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
