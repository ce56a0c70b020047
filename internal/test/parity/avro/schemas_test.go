package avro

import (
	"encoding/json/v2"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/codec/avro"
)

type generator struct {
	*rand.Rand
	names    int
	finished []*avro.Schema
	open     []*avro.Schema
	evolved  map[*avro.Schema]*avro.Schema
	defaults map[*avro.Field]any
}

func newGenerator(seed, number uint64) *generator {
	return &generator{
		Rand:     rand.New(rand.NewPCG(seed, number)),
		evolved:  map[*avro.Schema]*avro.Schema{},
		defaults: map[*avro.Field]any{},
	}
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g *generator) name(prefix string) string {
	g.names++
	return fmt.Sprint(prefix, g.names)
}

func (g *generator) typeName() string { return g.name(pick(g, "a.T", "a.b.T", "c.T")) }

func (g *generator) primitive() *avro.Schema {
	return &avro.Schema{Kind: pick(g, avro.Null, avro.Boolean, avro.Int, avro.Long, avro.Float, avro.Double, avro.Bytes, avro.String)}
}

func (g *generator) logical() *avro.Schema {
	precision := 1 + g.IntN(38)
	s := pick(g,
		avro.Schema{Kind: avro.Bytes, Logical: "decimal", Precision: precision, Scale: g.IntN(precision + 1)},
		avro.Schema{Kind: avro.Fixed, Size: precision/2 + 1, Logical: "decimal", Precision: precision, Scale: g.IntN(precision + 1)},
		avro.Schema{Kind: avro.Bytes, Logical: "big-decimal"},
		avro.Schema{Kind: avro.String, Logical: "uuid"},
		avro.Schema{Kind: avro.Fixed, Size: 16, Logical: "uuid"},
		avro.Schema{Kind: avro.Fixed, Size: 12, Logical: "duration"},
		avro.Schema{Kind: avro.Int, Logical: pick(g, "date", "time-millis")},
		avro.Schema{Kind: avro.Long, Logical: "time-micros"},
		avro.Schema{Kind: avro.Long, Logical: "timestamp-" + pick(g, "millis", "micros", "nanos")},
		avro.Schema{Kind: avro.Long, Logical: "local-timestamp-" + pick(g, "millis", "micros", "nanos")},
	)
	if s.Kind == avro.Fixed {
		s.Name = g.typeName()
	}
	return &s
}

func (g *generator) schema(depth int) *avro.Schema {
	choice := g.IntN(14)
	if depth > 3 {
		choice = g.IntN(7)
	}
	var s *avro.Schema
	switch choice {
	case 0, 1, 2:
		return g.primitive()
	case 3, 4:
		return g.logical()
	case 5:
		s = &avro.Schema{Kind: avro.Enum, Name: g.typeName(), Symbols: []string{"A", "B", "C", "D"}[:1+g.IntN(4)]}
	case 6:
		s = &avro.Schema{Kind: avro.Fixed, Name: g.typeName(), Size: g.IntN(5)}
	case 7, 8:
		return &avro.Schema{Kind: pick(g, avro.Array, avro.Map), Elem: g.schema(depth + 1)}
	case 9:
		return g.nullable(g.schema(depth + 1))
	case 10:
		return g.union(g.schema(depth+1), g.schema(depth+1), g.schema(depth+1), g.primitive())
	case 11:
		if len(g.finished) > 0 && g.oneIn(2) {
			return pick(g, g.finished...)
		}
		if len(g.open) > 0 {
			return g.nullable(pick(g, g.open...))
		}
		return g.record(depth)
	default:
		return g.record(depth)
	}
	g.finished = append(g.finished, s)
	return s
}

func (g *generator) record(depth int) *avro.Schema {
	s := &avro.Schema{Kind: avro.Record, Name: g.typeName()}
	g.open = append(g.open, s)
	for range g.IntN(6) {
		s.Fields = append(s.Fields, &avro.Field{Name: g.name("f"), Schema: g.schema(depth + 1)})
	}
	g.open = g.open[:len(g.open)-1]
	g.finished = append(g.finished, s)
	return s
}

func (g *generator) nullable(s *avro.Schema) *avro.Schema {
	return g.union(&avro.Schema{Kind: avro.Null}, s)
}

// union flattens and shuffles its members, and keeps the first of each label.
func (g *generator) union(members ...*avro.Schema) *avro.Schema {
	s := &avro.Schema{Kind: avro.Union}
	for _, member := range members {
		branches := []*avro.Schema{member}
		if member.Kind == avro.Union {
			branches = member.Branches
		}
		for _, branch := range branches {
			if !slices.ContainsFunc(s.Branches, func(b *avro.Schema) bool { return b.Label() == branch.Label() }) {
				s.Branches = append(s.Branches, branch)
			}
		}
	}
	shuffle(g, s.Branches)
	return s
}

func shuffle[T any](g *generator, items []T) {
	g.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
}

// evolve returns a reader's schema for w. Some of its changes are incompatible.
// Logical types stay as they are: there Java reinterprets the raw number.
func (g *generator) evolve(w *avro.Schema) *avro.Schema {
	r := g.evolveInPlace(w)
	switch {
	case r.Kind != avro.Union && g.oneIn(8):
		return g.union(r, g.primitive(), g.primitive())
	case g.oneIn(60):
		return g.primitive()
	}
	return r
}

func (g *generator) evolveInPlace(w *avro.Schema) *avro.Schema {
	if r := g.evolved[w]; r != nil {
		return r
	}
	r := new(*w)
	if w.Name != "" {
		g.evolved[w] = r
		if g.oneIn(6) {
			r.Name, r.Aliases = g.typeName(), []string{w.Name}
		}
	}
	if w.Logical != "" {
		return r
	}
	switch w.Kind {
	case avro.Int:
		r.Kind = pick(g, avro.Int, avro.Long, avro.Float, avro.Double)
	case avro.Long:
		r.Kind = pick(g, avro.Long, avro.Float, avro.Double)
	case avro.Float:
		r.Kind = pick(g, avro.Float, avro.Double)
	case avro.String, avro.Bytes:
		r.Kind = pick(g, avro.String, avro.Bytes)
	case avro.Fixed:
		if g.oneIn(20) {
			r.Size++
		}
	case avro.Array, avro.Map:
		r.Elem = g.evolve(w.Elem)
	case avro.Enum:
		r.Symbols = append(slices.Clone(w.Symbols), "E")
		shuffle(g, r.Symbols)
		r.Symbols = r.Symbols[g.IntN(2):]
		r.DefaultSymbol = pick(g, "", r.Symbols[0])
	case avro.Union:
		return g.evolveUnion(w)
	case avro.Record:
		g.evolveFields(w, r)
	}
	return r
}

func (g *generator) evolveUnion(w *avro.Schema) *avro.Schema {
	hasLogical := slices.ContainsFunc(w.Branches, func(b *avro.Schema) bool { return b.Logical != "" })
	var branches []*avro.Schema
	for _, branch := range w.Branches {
		if hasLogical && branch.Name == "" && branch.Elem == nil {
			branches = append(branches, branch) // Nothing may be promoted into a logical type.
		} else {
			branches = append(branches, g.evolveInPlace(branch))
		}
	}
	switch {
	case hasLogical:
	case g.oneIn(12):
		return pick(g, branches...)
	case len(branches) > 1 && g.oneIn(8):
		branches = branches[1:]
	}
	return g.union(append(branches, g.primitive())[:len(branches)+g.IntN(2)]...)
}

func (g *generator) evolveFields(w, r *avro.Schema) {
	r.Fields = nil
	for _, old := range w.Fields {
		if g.oneIn(6) {
			continue
		}
		field := &avro.Field{Name: old.Name, Schema: g.evolve(old.Schema)}
		if g.oneIn(6) {
			field.Name, field.Aliases = g.name("f"), []string{old.Name}
		}
		r.Fields = append(r.Fields, field)
	}
	for range g.IntN(3) {
		g.finished = nil // A new field must not use the writer's version of a type.
		field := &avro.Field{Name: g.name("f"), Schema: g.schema(2)}
		field.HasDefault = !g.oneIn(20)
		if field.HasDefault {
			g.defaults[field] = g.defaultFor(field.Schema, 0)
		}
		r.Fields = append(r.Fields, field)
	}
	shuffle(g, r.Fields)
}

func (g *generator) defaultFor(s *avro.Schema, depth int) any {
	switch {
	case s.Logical == "uuid" && s.Kind == avro.String:
		return "123e4567-e89b-12d3-a456-426614174000"
	case s.Logical == "big-decimal":
		return "\x02\x7b\x04"
	case s.Logical == "decimal":
		return strings.Repeat("ÿ", max(s.Size, 1))
	case s.Logical != "" && s.Kind != avro.Fixed:
		return g.IntN(1000)
	}
	switch s.Kind {
	case avro.Boolean:
		return g.oneIn(2)
	case avro.Int:
		return -g.Int32()
	case avro.Long:
		return g.Int64()
	case avro.Float, avro.Double:
		return float64(g.IntN(1000)) + 0.1
	case avro.String:
		return g.text()
	case avro.Bytes:
		return "\x00aÿ"
	case avro.Fixed:
		return strings.Repeat("é", s.Size)
	case avro.Enum:
		return pick(g, s.Symbols...)
	case avro.Array:
		return []any{g.defaultFor(s.Elem, depth+1)}
	case avro.Map:
		return map[string]any{g.text(): g.defaultFor(s.Elem, depth+1)}
	case avro.Union:
		// Null ends a recursive default. Java's resolver applies a default to the
		// first branch only, where the specification takes the first that fits.
		if null := s.NullBranch(); depth > 0 && null >= 0 {
			s.Branches[0], s.Branches[null] = s.Branches[null], s.Branches[0]
		}
		return g.defaultFor(s.Branches[0], depth+1)
	case avro.Record:
		object := map[string]any{}
		for _, field := range s.Fields {
			object[field.Name] = g.defaultFor(field.Schema, depth+1)
		}
		return object
	}
	return nil
}

func (g *generator) print(s *avro.Schema) string {
	text, err := json.Marshal(g.node(s, "", map[string]bool{}), json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return string(text)
}

// node leaves out a namespace that the enclosing type supplies.
func (g *generator) node(s *avro.Schema, namespace string, defined map[string]bool) any {
	node := map[string]any{"type": s.Kind}
	if s.Name != "" {
		dot := strings.LastIndexByte(s.Name, '.')
		name := s.Name
		if s.Name[:dot] == namespace {
			name = s.Name[dot+1:]
		}
		if defined[s.Name] {
			return name
		}
		defined[s.Name] = true
		namespace = s.Name[:dot]
		node["name"] = name
		if g.oneIn(2) {
			node["name"], node["namespace"] = s.Name[dot+1:], namespace
		}
	}
	if s.Aliases != nil {
		node["aliases"] = s.Aliases
	}
	if s.Logical != "" {
		node["logicalType"] = s.Logical
	}
	if s.Logical == "decimal" {
		node["precision"], node["scale"] = s.Precision, s.Scale
	}
	switch s.Kind {
	case avro.Union:
		var branches []any
		for _, branch := range s.Branches {
			branches = append(branches, g.node(branch, namespace, defined))
		}
		return branches
	case avro.Array:
		node["items"] = g.node(s.Elem, namespace, defined)
	case avro.Map:
		node["values"] = g.node(s.Elem, namespace, defined)
	case avro.Fixed:
		node["size"] = s.Size
	case avro.Enum:
		node["symbols"] = s.Symbols
		if s.DefaultSymbol != "" {
			node["default"] = s.DefaultSymbol
		}
	case avro.Record:
		fields := []any{}
		for _, f := range s.Fields {
			field := map[string]any{"name": f.Name, "aliases": f.Aliases, "type": g.node(f.Schema, namespace, defined)}
			if f.HasDefault {
				field["default"] = g.defaults[f]
			}
			fields = append(fields, field)
		}
		node["fields"] = fields
	}
	if len(node) == 1 {
		return s.Kind
	}
	return node
}
