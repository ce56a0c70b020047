package repo

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
)

// example is an Example function. Its listing in the documentation is its body alone, unless it is the
// one example of a file that has other declarations and no test: then it is the whole file.
type example struct {
	file      *ast.File
	function  *ast.FuncDecl
	wholeFile bool
}

func examplesOf(file *ast.File) (found []example) {
	var others, tests int
	for _, decl := range file.Decls {
		function, isFunction := decl.(*ast.FuncDecl)
		general, isGeneral := decl.(*ast.GenDecl)
		named := func(prefix string) bool {
			return isFunction && function.Recv == nil && strings.HasPrefix(function.Name.Name, prefix)
		}
		switch {
		case isGeneral && general.Tok == token.IMPORT:
		case named("Example"):
			found = append(found, example{file: file, function: function})
		case named("Test"), named("Benchmark"), named("Fuzz"):
			tests++
		default:
			others++
		}
	}
	if len(found) == 1 && others > 0 && tests == 0 {
		found[0].wholeFile = true
	}
	return found
}

// shown returns what the reader of the listing sees.
func (e example) shown() ast.Node {
	if e.wholeFile {
		return e.file
	}
	return e.function
}

// fieldKeys returns the keys in literals other than maps. They name fields, which the parser takes for variables.
func fieldKeys(code ast.Node) map[ast.Expr]bool {
	keys := map[ast.Expr]bool{}
	for node := range ast.Preorder(code) {
		literal, ok := node.(*ast.CompositeLit)
		if !ok {
			continue
		}
		_, isMap := literal.Type.(*ast.MapType)
		for _, element := range literal.Elts {
			if pair, ok := element.(*ast.KeyValueExpr); ok && !isMap {
				keys[pair.Key] = true
			}
		}
	}
	return keys
}

// hidden returns the first use of each name that the listing needs and a reader cannot have: one that
// is declared outside it, or an internal package. Declared has the names at the top of the test package.
func (e example) hidden(declared map[string]bool) (uses []*ast.Ident) {
	internal := map[string]bool{}
	for _, spec := range e.file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		name := path.Base(imported)
		if spec.Name != nil {
			name = spec.Name.Name
		}
		internal[name] = slices.Contains(strings.Split(imported, "/"), "internal")
	}
	shown := e.shown()
	fields := fieldKeys(shown)
	for node := range ast.Preorder(shown) {
		name, ok := node.(*ast.Ident)
		if !ok || fields[name] || slices.ContainsFunc(uses, func(use *ast.Ident) bool { return use.Name == name.Name }) {
			continue
		}
		// The parser's own resolution is enough here, and spares the test a compilation of every package.
		elsewhere := (declared[name.Name] || internal[name.Name]) && slices.Contains(e.file.Unresolved, name)
		own := name.Obj
		if elsewhere || own != nil && (own.Pos() < shown.Pos() || own.Pos() >= shown.End()) {
			uses = append(uses, name)
		}
	}
	return uses
}

// unrunnableExamples describes the Example functions under a directory that would not compile once copied.
func unrunnableExamples(dir fs.FS) (problems []string, examples int, err error) {
	files := token.NewFileSet()
	var found []example
	declared := map[string]map[string]bool{}
	packageOf := func(file *ast.File) string { return path.Dir(files.File(file.Pos()).Name()) + " " + file.Name.Name }
	err = fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "build", "testdata"}, entry.Name()):
			return fs.SkipDir
		case !strings.HasSuffix(name, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(dir, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(files, name, source, 0)
		if err != nil {
			return err
		}
		if declared[packageOf(file)] == nil {
			declared[packageOf(file)] = map[string]bool{}
		}
		for name := range file.Scope.Objects {
			declared[packageOf(file)][name] = true
		}
		found = append(found, examplesOf(file)...)
		return nil
	})
	for _, e := range found {
		if !strings.HasSuffix(e.file.Name.Name, "_test") {
			problems = append(problems, fmt.Sprintf("%v: %s is inside its package, so names lack their qualifier: move it to %s_test",
				files.Position(e.function.Pos()), e.function.Name.Name, e.file.Name.Name))
		}
		for _, use := range e.hidden(declared[packageOf(e.file)]) {
			problems = append(problems, fmt.Sprintf("%v: %s uses %s, which a reader of its listing lacks: "+
				"declare it in the function, or give the two a file of their own",
				files.Position(use.Pos()), e.function.Name.Name, use.Name))
		}
	}
	return problems, len(found), err
}

func TestExampleFunctionsCanBeCopiedAndRun(t *testing.T) {
	problems, examples, err := unrunnableExamples(os.DirFS(root))
	must(t, err)
	for _, problem := range problems {
		t.Error(problem)
	}
	if examples == 0 {
		t.Error("no Example function was found")
	}
}

func TestWhatAListingHidesIsFound(t *testing.T) {
	file := func(lines ...string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(strings.Join(lines, "\n"))} }
	problems, _, err := unrunnableExamples(fstest.MapFS{
		"p/a_test.go": file("package p_test", "type row int", "func must() {}",
			"func ExampleA() { must := row(1); _ = must }",
			"func ExampleB() { type row struct{ must int }; _ = row{must: 1}.must }"),
		"p/b_test.go": file("package p_test", `import "a/internal/tool"`,
			"func ExampleC() { must(); must() }",
			"func ExampleD() { tool.Run() }"),
		"p/c_test.go": file("package p_test", "type shown int", "func ExampleE() { _ = shown(1) }"),
		"p/d_test.go": file("package p_test", "func helper() { must() }", "func ExampleF() { helper() }"),
		"p/e_test.go": file("package p_test", "var besideATest int", "func TestG() {}", "func ExampleG() { _ = besideATest }"),
		"p/f_test.go": file("package p", "func ExampleH() {}"),
	})
	must(t, err)
	wantProblems(t, problems, "p/a_test.go:4:", "p/b_test.go:3:", "p/b_test.go:4:", "p/d_test.go:2:", "p/e_test.go:4:", "p/f_test.go:2:")
}
