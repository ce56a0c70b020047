// Package avro parses Avro schemas, binds them to Go types and resolves a
// writer's schema against a reader's.
//
// goavro reads the scalars, and writes all but strings. The walk over records, unions, arrays
// and maps is done here, because goavro's own has no resolution, writes maps in
// random order and allocates whatever a count claims.
package avro

import (
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/codec/connect"
)

// Limits on schemas and on data.
const (
	// MaxSchemaSize is the longest schema text, in bytes.
	MaxSchemaSize = 1 << 20
	// MaxDepth is how deeply records, arrays and maps may nest.
	MaxDepth = 256

	baseItems    = 1 << 16
	itemsPerByte = 4
)

// maxItems is how many fields, array items and map entries a value of size
// bytes may hold in all. Nulls and empty records take no bytes, so the size
// alone bounds neither time nor memory.
func maxItems(size int) int64 { return baseItems + itemsPerByte*int64(size) }

// Kind is an Avro type, spelled as in a schema.
type Kind string

// The Avro types.
const (
	Null    Kind = "null"
	Boolean Kind = "boolean"
	Int     Kind = "int"
	Long    Kind = "long"
	Float   Kind = "float"
	Double  Kind = "double"
	Bytes   Kind = "bytes"
	String  Kind = "string"
	Record  Kind = "record"
	Enum    Kind = "enum"
	Array   Kind = "array"
	Map     Kind = "map"
	Union   Kind = "union"
	Fixed   Kind = "fixed"
)

// Schema is one node of a parsed schema. Recursive records make cycles.
type Schema struct {
	Kind Kind
	// Name is the full name of a record, enum or fixed.
	Name    string
	Aliases []string
	// AnyName lets a reader's record match a writer's of any name.
	AnyName bool

	Fields        []*Field
	Symbols       []string
	DefaultSymbol string
	// Elem is an array's items or a map's values.
	Elem     *Schema
	Branches []*Schema
	Size     int

	// Logical is empty unless the logical type is known and valid.
	Logical          string
	Precision, Scale int

	// stated is a meaning that the schema gives outside the specification, under statedName.
	stated     connect.Type
	statedName string
	// fromConnect says that the type has a "connect.name", whether or not that is needed.
	fromConnect bool
	// unparsed says why a unit or a scale that the schema tries to give is unknown.
	unparsed error
	// defaultUnit marks a derived timestamp whose unit nobody chose.
	defaultUnit bool
	// stored says that [MarkStored] has been here.
	stored bool
	// wide lets a stored int hold a long's range. Connect's Time is an int, and in nanoseconds
	// that would end at 2 seconds. Both are the same varint, so what fits an int keeps its bytes.
	wide bool
	// takesNoBytes is true when a value's encoding is empty.
	takesNoBytes bool
}

// Field is one field of a record.
type Field struct {
	Name       string
	Aliases    []string
	Schema     *Schema
	HasDefault bool
	// AnySpelling lets a reader's field match a writer's that differs only in
	// case and underscores.
	AnySpelling bool

	defaultJSON any
}

// Label is the name of a named type and the kind of any other. It identifies a
// branch of a union.
func (s *Schema) Label() string {
	if s.Name != "" {
		return s.Name
	}
	return string(s.Kind)
}

// String describes the type for a message.
func (s *Schema) String() string {
	text := string(s.Kind)
	switch {
	case s.Kind == Union:
		labels := make([]string, len(s.Branches))
		for i, branch := range s.Branches {
			labels[i] = branch.Label()
		}
		return "union [" + strings.Join(labels, ", ") + "]"
	case s.Kind == Fixed:
		text = fmt.Sprintf("fixed %s of %d bytes", s.Name, s.Size)
	case s.Name != "":
		text += " " + s.Name
	}
	switch s.Logical {
	case "":
		if s.statedName != "" {
			return text + " (" + s.statedName + ")"
		}
		return text
	case "decimal":
		return fmt.Sprintf("%s (decimal %d,%d)", text, s.Precision, s.Scale)
	}
	return text + " (" + s.Logical + ")"
}

// NullBranch is the index of a union's null branch, or -1.
func (s *Schema) NullBranch() int {
	return slices.IndexFunc(s.Branches, func(b *Schema) bool { return b.Kind == Null })
}

// SoleBranch is the index of a union's only branch beside null, or -1 if it has
// none or several.
func (s *Schema) SoleBranch() int {
	null := s.NullBranch()
	switch {
	case len(s.Branches) == 1 && null < 0:
		return 0
	case len(s.Branches) == 2 && null >= 0:
		return 1 - null
	}
	return -1
}

func shortName(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// fieldError says where in a value or a schema a failure lies.
type fieldError struct {
	inward []string // innermost first
	cause  error
}

const maxShownPath = 12

func (e *fieldError) Error() string {
	path := slices.Clone(e.inward)
	slices.Reverse(path)
	if len(path) > maxShownPath {
		path = append(path[:maxShownPath], "..")
	}
	return "field " + strings.Join(path, ".") + ": " + e.cause.Error()
}

func (e *fieldError) Unwrap() error { return e.cause }

// inField never changes err, which a compiled decoder may return many times.
func inField(name string, err error) error {
	if inner, ok := err.(*fieldError); ok { //nolint:errorlint // Only a direct child extends the path.
		kept := inner.inward[max(0, len(inner.inward)-maxShownPath):]
		return &fieldError{inward: append(slices.Clip(kept), name), cause: inner.cause}
	}
	return &fieldError{inward: []string{name}, cause: err}
}
