package protoschema

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Canonical returns the same string for two schemas if Confluent's registry takes them
// for one, when it is not asked to normalize. It compares the text that it prints for
// each, so layout and comments make no difference, and little else is forgiven.
func Canonical(text string) (string, error) {
	f, err := asWritten(text)
	if err != nil {
		return "", err
	}
	data, err := proto.MarshalOptions{Deterministic: true, AllowPartial: true}.Marshal(f)
	return string(data), err
}

// SameDeclarations reports whether a schema declares the same messages, fields and enums
// as own, a descriptor. Their order, options, services and reserved numbers do not count.
func SameDeclarations(own, other string) bool {
	ours, err := asWritten(own)
	if err != nil {
		return false
	}
	theirs, err := asWritten(other)
	if err != nil {
		return false
	}
	used := map[string]bool{}
	eachField(ours, func(_ string, fd *field) { used[fd.GetTypeName()] = true })
	eachMessage(theirs, func(name string, _ *message) { used[name] = true })
	return slices.Equal(outline(ours, used), outline(theirs, used))
}

// outline lists a file's declarations in order. types holds the full names that a field's type may have.
func outline(f *file, types map[string]bool) []string {
	DropDefaultJSONNames(f)
	lines := []string{fmt.Sprint("syntax ", f.GetSyntax(), f.GetEdition())}
	addEnums := func(scope string, enums []*descriptorpb.EnumDescriptorProto) {
		for _, enum := range enums {
			for _, value := range enum.GetValue() {
				lines = append(lines, fmt.Sprintln("symbol", scope, enum.GetName(), value.GetName(), value.GetNumber()))
			}
		}
	}
	addEnums(packageScope(f), f.GetEnumType())
	eachMessage(f, func(name string, m *message) {
		lines = append(lines, "message "+name)
		addEnums(name, m.GetEnumType())
		for _, fd := range m.GetField() {
			oneof := ""
			if i := int(fd.GetOneofIndex()); fd.OneofIndex != nil && !fd.GetProto3Optional() && i >= 0 && i < len(m.GetOneofDecl()) {
				oneof = m.GetOneofDecl()[i].GetName()
			}
			lines = append(lines, fmt.Sprintln("field", name, fd.GetName(), fd.GetNumber(), fd.GetLabel(), fd.GetProto3Optional(), oneof,
				fd.GetType(), resolve(fd.GetTypeName(), name, types), fd.GetJsonName(), defaultOf(fd)))
		}
	})
	slices.Sort(lines)
	return lines
}

// resolve returns the full name of a type, looking from a scope outwards.
func resolve(name, scope string, types map[string]bool) string {
	if name == "" || name[0] == '.' {
		return name
	}
	for scope != "" && !types[scope+"."+name] {
		scope = scope[:strings.LastIndexByte(scope, '.')]
	}
	return scope + "." + name
}

// defaultOf finds an enum's default too, which stays an option in text while its type is unresolved.
func defaultOf(fd *field) string {
	for _, option := range fd.GetOptions().GetUninterpretedOption() {
		if name := option.GetName(); len(name) == 1 && name[0].GetNamePart() == "default" {
			return option.GetIdentifierValue()
		}
	}
	return fd.GetDefaultValue()
}
