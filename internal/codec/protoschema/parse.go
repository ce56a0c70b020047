// Package protoschema reads and compares Protobuf schemas in both forms that a
// registry takes: .proto text and a base64 descriptor. Imports stay unresolved. The
// Protobuf serde and the fake registry use it.
package protoschema

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bufbuild/protocompile/options"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
)

const (
	maxSchemaSize = 1 << 20
	maxDepth      = 256
)

type (
	file    = descriptorpb.FileDescriptorProto
	message = descriptorpb.DescriptorProto
	field   = descriptorpb.FieldDescriptorProto
)

// Parse returns the messages that a schema spells out, which are those that message
// indexes count. So it leaves out the entries that the parser makes for map fields.
func Parse(text string) (*descriptorpb.FileDescriptorProto, error) {
	f, parsed, err := read(text)
	if parsed != nil {
		f.MessageType = declared(f.GetMessageType())
	}
	return f, err
}

func declared(messages []*message) []*message {
	messages = slices.DeleteFunc(messages, func(m *message) bool { return m.GetOptions().GetMapEntry() })
	for _, m := range messages {
		m.NestedType = declared(m.GetNestedType())
	}
	return messages
}

// read returns a result too if the schema is text.
func read(text string) (*file, parser.Result, error) {
	if len(text) > maxSchemaSize {
		return nil, nil, fmt.Errorf("the Protobuf schema has %d bytes, over the limit of %d", len(text), maxSchemaSize)
	}
	if data, err := base64.StdEncoding.DecodeString(text); err == nil {
		f := &file{}
		if err := (proto.UnmarshalOptions{RecursionLimit: maxDepth}).Unmarshal(data, f); err != nil {
			return nil, nil, fmt.Errorf("invalid Protobuf descriptor: %w", err)
		}
		return f, nil, nil
	}
	if !utf8.ValidString(text) { // The parser can panic on it.
		return nil, nil, errors.New("invalid Protobuf schema: the text is not UTF-8")
	}
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse("schema.proto", strings.NewReader(text), handler)
	if err != nil {
		return nil, nil, fmt.Errorf("invalid Protobuf schema: %w", err)
	}
	result, err := parser.ResultFromAST(tree, false, handler)
	if err != nil {
		return nil, nil, fmt.Errorf("invalid Protobuf schema: %w", err)
	}
	return result.FileDescriptorProto(), result, nil
}

// asWritten gives both forms in the same terms, and keeps all that a registry prints:
// the order, the options, each type's name as it is spelled, and the JSON names that are given.
func asWritten(text string) (*file, error) {
	f, parsed, err := read(text)
	if err != nil {
		return nil, err
	}
	if parsed != nil {
		DropDefaultJSONNames(f) // The parser adds them. Those in the text are still options.
		if _, err := options.InterpretUnlinkedOptions(parsed); err != nil {
			return nil, fmt.Errorf("invalid Protobuf schema: %w", err)
		}
	}
	f.Name = nil
	f.SourceCodeInfo = nil
	if f.GetSyntax() == "proto2" {
		f.Syntax = nil
	}
	eachField(f, func(_ string, fd *field) {
		if fd.TypeName != nil { // Text does not say whether that is a message or an enum.
			fd.Type = nil
		}
		fd.Label = fd.GetLabel().Enum()
	})
	return f, nil
}

// eachMessage visits every message, with its full name after a dot.
func eachMessage(f *file, visit func(name string, m *message)) {
	var walk func(scope string, messages []*message)
	walk = func(scope string, messages []*message) {
		for _, m := range messages {
			visit(scope+"."+m.GetName(), m)
			walk(scope+"."+m.GetName(), m.GetNestedType())
		}
	}
	walk(packageScope(f), f.GetMessageType())
}

func packageScope(f *file) string { return strings.TrimSuffix("."+f.GetPackage(), ".") }

// eachField visits every field and extension, with the scope that declares it.
func eachField(f *file, visit func(scope string, fd *field)) {
	for _, fd := range f.GetExtension() {
		visit(packageScope(f), fd)
	}
	eachMessage(f, func(name string, m *message) {
		for _, fd := range slices.Concat(m.GetField(), m.GetExtension()) {
			visit(name, fd)
		}
	})
}

// DropDefaultJSONNames removes each json_name that follows from its field's name.
func DropDefaultJSONNames(f *descriptorpb.FileDescriptorProto) {
	eachField(f, func(_ string, fd *field) {
		words := strings.Split(fd.GetName(), "_")
		for i, word := range words {
			if i > 0 && word != "" {
				words[i] = strings.ToUpper(word[:1]) + word[1:]
			}
		}
		if fd.GetJsonName() == strings.Join(words, "") {
			fd.JsonName = nil
		}
	})
}
