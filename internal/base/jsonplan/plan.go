// Package jsonplan reads and writes plain structs as JSON, from a plan that is made once for each type.
//
// It is a shortcut for encoding/json/v2, and defines nothing of its own. It either gives exactly
// what that package gives, or declines, and the caller then asks that package. So it reports no
// errors, and runs none of the user's methods. The options that it stands for are the defaults,
// with a time.Duration as nanoseconds.
//
// Only package serde calls it.
package jsonplan

import (
	"cmp"
	"encoding"
	"encoding/json/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// Plan says where the parts of one Go type are in memory, and how each is written. It is safe for concurrent use.
type Plan struct {
	kind reflect.Kind
	// goType is the type itself, and size its size in bytes.
	goType reflect.Type
	size   uintptr
	// element is the plan of what a pointer or a slice holds.
	element *Plan
	// fields are a struct's, with those of embedded structs in their place.
	fields []field
}

type field struct {
	name string
	// label is the name in quotes, and a colon.
	label               string
	offset              uintptr
	plan                *Plan
	omitZero, omitEmpty bool
}

const (
	// timeKind stands for time.Time, which is a struct but is written as a string.
	timeKind = reflect.Invalid
	// mostFields is how many fit in the word that finds a repeated name.
	mostFields = 64
)

// For returns the plan of a type, or nil if it has none.
//
// A plan covers booleans, numbers, strings and time.Time, and structs, pointers and slices of
// them. It does not cover maps, interfaces, arrays, bytes, a type that contains itself, a type
// with marshaling methods, or any tag option but omitzero and omitempty.
func For(t reflect.Type) *Plan { return planWithin(t, nil) }

// plans holds each type's plan, or nil. A program may make a serde for every record, as in a route to a
// topic, and one type may be a part of another many times over. The program's types bound its size.
var plans sync.Map

// planWithin plans a type that is a part of each of the enclosing types. The result does not
// depend on them, since a type that contains one of them also contains itself.
func planWithin(t reflect.Type, enclosing []reflect.Type) *Plan {
	known, ok := plans.Load(t)
	if !ok {
		known, _ = plans.LoadOrStore(t, newPlan(t, enclosing))
	}
	return known.(*Plan)
}

func newPlan(t reflect.Type, enclosing []reflect.Type) *Plan {
	p := &Plan{kind: t.Kind(), goType: t, size: t.Size()}
	if t == reflect.TypeFor[time.Time]() {
		p.kind = timeKind
		return p
	}
	if marshalsItself(t) || slices.Contains(enclosing, t) {
		return nil
	}
	enclosing = append(enclosing, t)
	switch t.Kind() {
	case reflect.Bool, reflect.String, reflect.Float32, reflect.Float64,
		reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64,
		reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return p
	case reflect.Pointer, reflect.Slice:
		p.element = planWithin(t.Elem(), enclosing)
		if p.element == nil || t.Kind() == reflect.Slice && p.element.kind == reflect.Uint8 {
			return nil
		}
		return p
	case reflect.Struct:
		if !p.planFields(enclosing) {
			return nil
		}
		return p
	default:
		return nil
	}
}

func marshalsItself(t reflect.Type) bool {
	return slices.ContainsFunc([]reflect.Type{
		reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.MarshalerTo](),
		reflect.TypeFor[json.Unmarshaler](), reflect.TypeFor[json.UnmarshalerFrom](),
		reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextAppender](),
		reflect.TypeFor[encoding.TextUnmarshaler](),
	}, reflect.PointerTo(t).Implements)
}

func (p *Plan) planFields(enclosing []reflect.Type) bool {
	for declared := range p.goType.Fields() {
		fields, ok := planField(declared, enclosing)
		if !ok {
			return false
		}
		p.fields = append(p.fields, fields...)
	}
	for i, f := range p.fields {
		if p.indexOf([]byte(f.name)) != i {
			return false // json/v2 has rules for which of the two counts.
		}
	}
	// json/v2 refuses a struct whose fields are all hidden.
	return len(p.fields) > 0 && len(p.fields) <= mostFields
}

// indexOf returns the index of the first field with that name, or -1. Among so few, a search beats a map.
func (p *Plan) indexOf(name []byte) int {
	for i := range p.fields {
		if p.fields[i].name == string(name) {
			return i
		}
	}
	return -1
}

// plainTag matches a name that needs no escapes, and the options that a plan covers.
var plainTag = regexp.MustCompile(`^([\w$@][\w$@.\- ]*)?(,omitempty|,omitzero|,omitempty,omitzero|,omitzero,omitempty)?$`)

// planField returns the members that one declared field gives: none if it is hidden, and several if it is embedded.
func planField(declared reflect.StructField, enclosing []reflect.Type) (_ []field, ok bool) {
	tag, tagged := declared.Tag.Lookup("json")
	if tag == "-" || !declared.IsExported() && !declared.Anonymous && !tagged {
		return nil, true
	}
	plan := planWithin(declared.Type, enclosing)
	if plan == nil {
		return nil, false
	}
	if declared.Anonymous {
		fields := slices.Clone(plan.fields)
		for i := range fields {
			fields[i].offset += declared.Offset
		}
		return fields, plan.kind == reflect.Struct && !tagged
	}
	parts := plainTag.FindStringSubmatch(tag)
	if parts == nil || !declared.IsExported() {
		return nil, false
	}
	f := field{name: cmp.Or(parts[1], declared.Name), offset: declared.Offset, plan: plan}
	f.label = `"` + f.name + `":`
	f.omitZero = strings.Contains(parts[2], "omitzero")
	f.omitEmpty = strings.Contains(parts[2], "omitempty")
	return []field{f}, !f.omitZero || plan.knowsZero()
}

// knowsZero reports whether isZero agrees with json/v2 about the type.
func (p *Plan) knowsZero() bool {
	type zeroer interface{ IsZero() bool }
	hasMethod := p.goType.Implements(reflect.TypeFor[zeroer]()) || reflect.PointerTo(p.goType).Implements(reflect.TypeFor[zeroer]())
	return p.kind == timeKind || !hasMethod && p.kind != reflect.Struct
}
