package avro

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

var (
	anyType    = reflect.TypeFor[any]()
	objectType = reflect.TypeFor[map[string]any]()
)

// goField is an exported field of a struct, or of a struct embedded in it.
type goField struct {
	reflect.StructField
	// name is the tag's name if tagged, else the Go name.
	name    string
	tagged  bool
	options string
}

func goFields(t reflect.Type) (fields []goField) {
	for i := range t.NumField() {
		f := t.Field(i)
		tag := f.Tag.Get("avro")
		name, options, _ := strings.Cut(tag, ",")
		switch {
		case tag == "-":
		case f.Anonymous && tag == "" && f.Type.Kind() == reflect.Struct && f.Type != timeType && f.Type != ratType:
			for _, inner := range goFields(f.Type) {
				inner.Index = append([]int{i}, inner.Index...)
				fields = append(fields, inner)
			}
		case !f.IsExported():
		case name == "":
			fields = append(fields, goField{f, f.Name, false, options})
		default:
			fields = append(fields, goField{f, name, true, options})
		}
	}
	return fields
}

func (f goField) answersTo(name string) bool {
	if f.tagged {
		return f.name == name
	}
	return looseName(f.name) == looseName(name)
}

func looseName(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// pair finds the Go field for each of a record's fields or a union's branches,
// or nil. A Go field that is left over would be lost, so it is an error.
func pair(s *Schema, t reflect.Type) ([]*goField, error) {
	var names []string
	for _, field := range s.Fields {
		names = append(names, field.Name)
	}
	for _, branch := range s.Branches {
		names = append(names, branch.Label())
	}
	paired := make([]*goField, len(names))
	for _, f := range goFields(t) {
		i := slices.Index(names, f.name)
		if i < 0 {
			i = slices.IndexFunc(names, func(name string) bool { return f.answersTo(shortName(name)) })
		}
		if i < 0 {
			return nil, fmt.Errorf("the Go field %s.%s has no place in %s: add it to the schema, or tag it `avro:\"-\"`", t, f.Name, s)
		}
		if paired[i] != nil {
			return nil, fmt.Errorf("the Go fields %s and %s of %s both stand for %s", paired[i].Name, f.Name, t, names[i])
		}
		paired[i] = &f
	}
	return paired, nil
}

// NaturalType is the Go type that an `any` holds for a schema that is not a union.
func NaturalType(s *Schema) reflect.Type {
	if t := logicalType(s); t != nil {
		return t
	}
	switch s.Kind {
	case Boolean:
		return reflect.TypeFor[bool]()
	case Int:
		return reflect.TypeFor[int32]()
	case Long:
		return reflect.TypeFor[int64]()
	case Float:
		return reflect.TypeFor[float32]()
	case Double:
		return reflect.TypeFor[float64]()
	case String, Enum:
		return reflect.TypeFor[string]()
	case Bytes, Fixed:
		return reflect.TypeFor[[]byte]()
	case Array:
		return reflect.TypeFor[[]any]()
	case Map, Record:
		return objectType
	}
	return anyType
}

func isAny(t reflect.Type) bool { return t.Kind() == reflect.Interface && t.NumMethod() == 0 }

func isObject(t reflect.Type) bool {
	return t.Kind() == reflect.Map && t.Key() == objectType.Key() && t.Elem() == anyType
}

func holdsBytes(t reflect.Type, kind reflect.Kind) bool {
	return t.Kind() == kind && t.Elem() == reflect.TypeFor[byte]()
}

// fits reports whether t can hold every value of s, looking one level deep.
func fits(s *Schema, t reflect.Type) bool {
	kind := t.Kind()
	switch s.Kind {
	case Null:
		return kind == reflect.Struct && t.NumField() == 0
	case Boolean:
		return kind == reflect.Bool
	case Int:
		return kind == reflect.Int32 || kind == reflect.Int64 || kind == reflect.Int
	case Long:
		return kind == reflect.Int64 || kind == reflect.Int
	case Float:
		return kind == reflect.Float32
	case Double:
		return kind == reflect.Float64
	case String, Enum:
		return kind == reflect.String
	case Bytes:
		return holdsBytes(t, reflect.Slice)
	case Fixed:
		return holdsBytes(t, reflect.Slice) || holdsBytes(t, reflect.Array) && t.Len() == s.Size
	case Array:
		return kind == reflect.Slice
	case Map:
		return kind == reflect.Map && t.Key().Kind() == reflect.String
	}
	return kind == reflect.Struct && t != timeType && t != ratType || isObject(t)
}

func misfit(s *Schema, t reflect.Type) error {
	want := NaturalType(s).String()
	switch s.Kind {
	case Null:
		want = "struct{}"
	case Record:
		want = "a struct or map[string]any"
	case Array:
		want = "a slice"
	case Map:
		want = "a map with string keys"
	case Union:
		want = "a struct with a pointer field for each branch"
		if s.SoleBranch() >= 0 {
			want = "a pointer"
		}
	}
	return fmt.Errorf("the Go type %s does not fit %s: use %s", t, s, want)
}
