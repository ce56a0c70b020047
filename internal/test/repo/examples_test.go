package repo

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
)

// internalImports describes the imports in a directory, those of tests too, that no other module could make.
func internalImports(dir fs.FS) (problems []string, err error) {
	files := token.NewFileSet()
	err = fs.WalkDir(dir, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		source, err := fs.ReadFile(dir, path)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(files, path, source, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			if imported, _ := strconv.Unquote(spec.Path.Value); slices.Contains(strings.Split(imported, "/"), "internal") {
				problems = append(problems, fmt.Sprintf("%v: it imports %s, so nobody can copy the example: "+
					"use the public API, or move a test to internal/test", files.Position(spec.Pos()), imported))
			}
		}
		return nil
	})
	return problems, err
}

func TestExamplesImportOnlyThePublicAPI(t *testing.T) {
	problems, err := internalImports(os.DirFS(root + "/examples"))
	must(t, err)
	for _, problem := range problems {
		t.Error("examples/" + problem)
	}
}

func TestInternalImportsAreFound(t *testing.T) {
	importing := func(path string) *fstest.MapFile {
		return &fstest.MapFile{Data: fmt.Appendf(nil, "package p\nimport %q", Module+path)}
	}
	problems, err := internalImports(fstest.MapFS{
		"a/main.go":      importing("streams"),
		"a/main_test.go": importing("internal/test/kafkatest"),
		"b/main.go":      importing("examples/internal/shared"),
	})
	must(t, err)
	wantProblems(t, problems, "a/main_test.go:2:", "b/main.go:2:")
}
