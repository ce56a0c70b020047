package repo

import (
	"fmt"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"
)

// API returns a line for each thing that a program may use in a checkout's public
// packages. A change that keeps every line breaks no program.
//
// golang.org/x/exp/cmd/apidiff runs out of memory on the DSL's generic methods.
func API(dir string) ([]string, error) {
	packages, err := List(dir, "./...")
	if err != nil {
		return nil, err
	}
	var public []string
	for _, p := range packages {
		if path := p.ImportPath; !isInternal(path) && !strings.HasPrefix(path, Module+"examples/") {
			public = append(public, path)
		}
	}
	importer, err := Importer(token.NewFileSet(), dir, public...)
	if err != nil {
		return nil, err
	}
	var imported []*types.Package
	for _, path := range public {
		p, err := importer.Import(path)
		if err != nil {
			return nil, err
		}
		imported = append(imported, p)
	}
	return describe(imported...), nil
}

func isInternal(path string) bool { return strings.HasPrefix(path, Module+"internal/") }

// Breaks returns the lines of an earlier API that a later one lacks.
func Breaks(before, after []string) []string {
	return slices.DeleteFunc(slices.Clone(before), func(line string) bool { return slices.Contains(after, line) })
}

// listing follows public names into the internal types that they expose.
type listing struct {
	lines map[string]bool
	seen  map[*types.TypeName]bool
}

// internalPrefix starts the name of an internal type. Programs cannot see which package
// declares it, so the listing leaves that out, and a move breaks nothing.
const internalPrefix = "internal."

func describe(packages ...*types.Package) []string {
	l := listing{lines: map[string]bool{}, seen: map[*types.TypeName]bool{}}
	for _, p := range packages {
		for _, name := range p.Scope().Names() {
			if object := p.Scope().Lookup(name); object.Exported() {
				l.object(object)
			}
		}
	}
	return slices.Sorted(maps.Keys(l.lines))
}

func (l listing) add(parts ...string) { l.lines[strings.Join(parts, " ")] = true }

func nameOf(o types.Object) string {
	if o.Pkg() == nil {
		return o.Name()
	}
	if isInternal(o.Pkg().Path()) {
		return internalPrefix + o.Name()
	}
	return strings.TrimPrefix(o.Pkg().Path(), Module) + "." + o.Name()
}

func (l listing) object(object types.Object) {
	switch o := object.(type) {
	case *types.Const:
		l.add("const", nameOf(o), l.spell(o.Type()), "=", o.Val().ExactString())
	case *types.Var:
		l.add("var", nameOf(o), l.spell(o.Type()))
	case *types.Func:
		l.add("func", nameOf(o), l.spell(o.Type()))
	case *types.TypeName:
		if alias, ok := o.Type().(*types.Alias); ok {
			l.add("type", nameOf(o)+l.parameters(alias.TypeParams()), "=", l.spell(alias.Rhs()))
		} else {
			l.named(o.Type().(*types.Named))
		}
	}
}

func (l listing) named(t *types.Named) {
	if l.seen[t.Obj()] {
		return
	}
	l.seen[t.Obj()] = true
	name := nameOf(t.Obj())
	if fields, ok := t.Underlying().(*types.Struct); ok {
		l.add("type", name+l.parameters(t.TypeParams()), "struct")
		l.fields(name, fields)
	} else {
		l.add("type", name+l.parameters(t.TypeParams()), l.spell(t.Underlying()))
	}
	if t.TypeParams() == nil && types.Comparable(t) {
		l.add("type", name, "is comparable")
	}
	for method := range t.Methods() {
		if !method.Exported() {
			continue
		}
		signature := l.spell(method.Type())
		l.add("method", "*"+name+"."+method.Name(), signature)
		if _, pointer := method.Signature().Recv().Type().(*types.Pointer); !pointer {
			l.add("method", name+"."+method.Name(), signature)
		}
	}
}

func (l listing) fields(owner string, fields *types.Struct) {
	for i := range fields.NumFields() {
		if field := fields.Field(i); field.Exported() {
			l.add("field", owner+"."+field.Name(), l.spell(field.Type()), fields.Tag(i))
		} else if field.Embedded() {
			l.add("embedded in", owner, l.spell(field.Type()))
		}
	}
}

func (l listing) parameters(list *types.TypeParamList) string {
	var constraints []string
	for p := range list.TypeParams() {
		constraints = append(constraints, l.spell(p.Constraint()))
	}
	if constraints == nil {
		return ""
	}
	return "[" + strings.Join(constraints, ", ") + "]"
}

// spell writes a type without the names of parameters. It never instantiates one.
func (l listing) spell(of types.Type) string {
	switch t := types.Unalias(of).(type) {
	case *types.Named:
		if o := t.Obj(); o.Pkg() != nil && strings.HasPrefix(o.Pkg().Path(), Module) {
			l.named(t.Origin())
		}
		if t.TypeArgs() == nil {
			return nameOf(t.Obj())
		}
		return nameOf(t.Obj()) + "[" + l.list(slices.Collect(t.TypeArgs().Types())) + "]"
	case *types.Signature:
		return fmt.Sprintf("%s(%s%s) (%s)", l.parameters(t.TypeParams()), l.tuple(t.Params()),
			map[bool]string{true: "..."}[t.Variadic()], l.tuple(t.Results()))
	case *types.Interface: // One line, since a new method breaks those who implement it.
		var methods []string
		for method := range t.Methods() {
			methods = append(methods, method.Name()+l.spell(method.Type()))
		}
		if t.IsMethodSet() {
			return "interface{" + strings.Join(methods, "; ") + "}"
		}
	case *types.Pointer:
		return "*" + l.spell(t.Elem())
	case *types.Slice:
		return "[]" + l.spell(t.Elem())
	case *types.Map:
		return "map[" + l.spell(t.Key()) + "]" + l.spell(t.Elem())
	}
	return types.TypeString(of, (*types.Package).Name)
}

func (l listing) tuple(t *types.Tuple) string {
	var all []types.Type
	for v := range t.Variables() {
		all = append(all, v.Type())
	}
	return l.list(all)
}

func (l listing) list(all []types.Type) string {
	spelt := make([]string, len(all))
	for i, t := range all {
		spelt[i] = l.spell(t)
	}
	return strings.Join(spelt, ", ")
}
