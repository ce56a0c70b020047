package repo

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"testing"
)

// hiddenEffects describes the if and switch headers of a file that do more than declare variables.
// A reader takes a header for a question, and overlooks what it changes.
func hiddenEffects(files *token.FileSet, file *ast.File) (problems []string) {
	for node := range ast.Preorder(file) {
		var init ast.Stmt
		switch statement := node.(type) {
		case *ast.IfStmt:
			init = statement.Init
		case *ast.SwitchStmt:
			init = statement.Init
		case *ast.TypeSwitchStmt:
			init = statement.Init
		}
		if assignment, ok := init.(*ast.AssignStmt); init == nil || ok && assignment.Tok == token.DEFINE {
			continue
		}
		place := files.Position(init.Pos())
		problems = append(problems, fmt.Sprintf("%v: the header changes something: move that to a line before it", place))
	}
	return problems
}

func TestHeadersChangeNothing(t *testing.T) {
	files := token.NewFileSet()
	must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "build"):
			return fs.SkipDir
		case filepath.Ext(path) != ".go":
			return nil
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, problem := range hiddenEffects(files, file) {
			t.Error(problem)
		}
		return nil
	}))
}

func TestChangesInHeadersAreFound(t *testing.T) {
	const source = `package p
func f() {
	if err := g(); err != nil {}
	switch v := x.(type) {}
	if err = g(); err != nil {}
	if a {} else if n++; n > 1 {}
	switch s.n += 2; {}
	switch g(); x.(type) {}
	_ = func() { if c <- 1; a {} }
}`
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", source, 0)
	must(t, err)
	wantProblems(t, hiddenEffects(files, file), "p.go:5:", "p.go:6:", "p.go:7:", "p.go:8:", "p.go:9:")
}
