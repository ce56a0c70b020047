package avro

import (
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/codec/connect"
)

// matches reports whether data written as w can be read as r, looking one level
// deep. Neither is a union.
func matches(w, r *Schema) bool {
	if w.Kind != r.Kind {
		return promotes(w.Kind, r.Kind)
	}
	return w.Size == r.Size && (r.AnyName || shortName(w.Name) == shortName(r.Name) || slices.Contains(r.Aliases, w.Name))
}

func promotes(w, r Kind) bool {
	switch w {
	case Int:
		return r == Long || r == Float || r == Double
	case Long:
		return r == Float || r == Double
	case Float:
		return r == Double
	case String:
		return r == Bytes
	case Bytes:
		return r == String
	}
	return false
}

// branchFor returns the branch of the reader's union that takes w, or -1. Like
// Java, it prefers the same type to an earlier promotion; otherwise a union such
// as [double, long] could not read its own values back.
func branchFor(w, union *Schema) int {
	for _, fit := range []func(*Schema) bool{
		func(r *Schema) bool { return r.Kind == w.Kind && r.Name == w.Name },
		func(r *Schema) bool { return r.Kind == w.Kind && slices.Contains(r.Aliases, w.Name) },
		func(r *Schema) bool { return r.Kind == w.Kind && matches(w, r) },
		func(r *Schema) bool { return matches(w, r) },
	} {
		if i := slices.IndexFunc(union.Branches, fit); i >= 0 {
			return i
		}
	}
	return -1
}

// sources returns, for each of the reader's fields, the index of the writer's
// field that fills it, or -1. A name wins over an alias, and an alias over
// another spelling.
func sources(w, r *Schema) []int {
	free := make(map[string]int, len(w.Fields))
	for i, field := range w.Fields {
		free[field.Name] = i
	}
	from := slices.Repeat([]int{-1}, len(r.Fields))
	claim := func(field int, name string) {
		if i, ok := free[name]; ok && from[field] < 0 {
			from[field] = i
			delete(free, name)
		}
	}
	for i, field := range r.Fields {
		claim(i, field.Name)
	}
	for i, field := range r.Fields {
		for _, alias := range field.Aliases {
			claim(i, alias)
		}
	}
	for i, field := range r.Fields {
		if !field.AnySpelling || from[i] >= 0 {
			continue
		}
		for _, written := range w.Fields {
			if looseName(written.Name) == looseName(field.Name) {
				claim(i, written.Name)
			}
		}
	}
	return from
}

func unreadable(w, r *Schema) error {
	if w.Kind == r.Kind && w.Size == r.Size && w.Name != r.Name {
		return fmt.Errorf("the writer's %s cannot be read as %s: if they are the same thing, add the alias %q to the reader's schema",
			w, r, w.Name)
	}
	return fmt.Errorf("the writer's %s cannot be read as %s", w, r)
}

func noDefault(field *Field) error {
	return inField(field.Name, fmt.Errorf("the writer's schema lacks it, and the reader's %s has no default: give it one", field.Schema))
}

func unknownSymbol(symbol string, r *Schema) error {
	return fmt.Errorf("the reader's %s has no symbol %s: add it, or give the enum a default", r, symbol)
}

// changesMeaning reports whether the same number or bytes stand for different
// things under the two logical types, as millis and micros do.
func changesMeaning(w, r *Schema) bool {
	if !w.stored && (w.stated.Kind != 0 || r.stated.Kind != 0) {
		hasMeaning := func(s *Schema) bool { return s.Logical != "" || s.stated.Kind != 0 }
		return hasMeaning(w) && hasMeaning(r) && meaningOf(w) != meaningOf(r)
	}
	return w.Logical != "" && r.Logical != "" && (w.Logical != r.Logical || w.Scale != r.Scale)
}

// CanRead returns nil if every value written as w can be read as r, and else the
// first obstacle. Like a schema registry, it ignores logical types.
func CanRead(r, w *Schema) error { return checker{seen: map[[2]*Schema]bool{}}.check(w, r) }

// SameMeaning returns an error if a logical type differs between two schemas at
// a place that both have.
func SameMeaning(r, w *Schema) error {
	return checker{seen: map[[2]*Schema]bool{}, logicalOnly: true}.check(w, r)
}

// restatesSpan reports whether two spans differ at most in a unit that the specification
// ignores. A time.Duration is converted to that unit when it is written.
func restatesSpan(w, r *Schema) bool {
	return meaningOf(w).Kind == connect.Span && meaningOf(r).Kind == connect.Span && (w.Logical == "" || r.Logical == "")
}

type checker struct {
	seen        map[[2]*Schema]bool
	logicalOnly bool
}

func (c checker) structural(err error) error {
	if c.logicalOnly {
		return nil
	}
	return err
}

func (c checker) check(w, r *Schema) error {
	if c.seen[[2]*Schema{w, r}] {
		return nil
	}
	c.seen[[2]*Schema{w, r}] = true
	switch {
	case w.Kind == Union:
		for _, branch := range w.Branches {
			if err := c.check(branch, r); err != nil {
				return err
			}
		}
	case r.Kind == Union:
		if i := branchFor(w, r); i >= 0 {
			return c.check(w, r.Branches[i])
		}
		return c.structural(unreadable(w, r))
	case c.logicalOnly && changesMeaning(w, r) && !restatesSpan(w, r):
		return unreadable(w, r)
	case !matches(w, r) && (!c.logicalOnly || w.Kind != r.Kind):
		return c.structural(unreadable(w, r))
	case r.Elem != nil:
		return c.check(w.Elem, r.Elem)
	case r.Kind == Record:
		return c.checkFields(w, r)
	case r.Kind == Enum && r.DefaultSymbol == "":
		for _, symbol := range w.Symbols {
			if !slices.Contains(r.Symbols, symbol) {
				return c.structural(unknownSymbol(symbol, r))
			}
		}
	}
	return nil
}

func (c checker) checkFields(w, r *Schema) error {
	for i, from := range sources(w, r) {
		field := r.Fields[i]
		if from >= 0 {
			if err := c.check(w.Fields[from].Schema, field.Schema); err != nil {
				return inField(field.Name, err)
			}
		} else if !field.HasDefault && !c.logicalOnly {
			return noDefault(field)
		}
	}
	return nil
}
