package repo

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"
)

func TestBreaksAreFoundAndAdditionsAreNot(t *testing.T) {
	const before = `package p
		const Limit = 1
		type Stream[K any] struct{ Name string; hidden int }
		func (s Stream[K]) Map[T any](f func(key K) T) Stream[T] { return Stream[T]{} }
		type Serde interface{ Encode() }
		type Plain struct{ A int }
		type inner struct{ Count int }
		func New(id string) inner { return inner{} }`
	api := func(source string) []string {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "p.go", source, 0)
		if err != nil {
			t.Fatal(err)
		}
		p, err := new(types.Config).Check(Module+"p", files, []*ast.File{file}, nil)
		if err != nil {
			t.Fatal(err)
		}
		return describe(p)
	}
	for _, c := range []struct{ old, new, want string }{
		{"const Limit", "func More() {}; const Limit", ""},
		{"hidden int", "Added bool", ""},
		{"id string", "name string", ""},
		{"func New", "func Make", "func p.New"},
		{"id string", "id string, more ...int", "func p.New"},
		{"Limit = 1", "Limit = 2", "const p.Limit"},
		{"Name string", "Name []byte", "field p.Stream.Name"},
		{"(s Stream[K])", "(s *Stream[K])", "method p.Stream.Map"},
		{"Map[T any]", "Map[T comparable]", "method p.Stream.Map"},
		{"Encode()", "Encode(); Decode()", "type p.Serde"},
		{"A int", "A int; b []int", "type p.Plain is comparable"},
		{"Count int", "Total int", "field p.inner.Count"},
	} {
		got := strings.Join(Breaks(api(before), api(strings.Replace(before, c.old, c.new, 1))), "\n")
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("from %q to %q, the breaks are %q; want %q", c.old, c.new, got, c.want)
		}
	}
}
