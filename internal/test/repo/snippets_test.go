package repo

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// checker type-checks each page as a package: its snippets, testdata/all.txt, and
// testdata/<page>.txt, which declares what the page's snippets take as given.
type checker struct {
	files    *token.FileSet
	importer types.Importer
	// header is the package clause and imports of every file.
	header string
}

func newChecker(t *testing.T) *checker {
	t.Helper()
	dependOnSources(t)
	imports, err := os.ReadFile("testdata/imports.txt")
	must(t, err)
	c := &checker{files: token.NewFileSet(), header: "package page\n" + string(imports)}
	file, err := parser.ParseFile(c.files, "testdata/imports.txt", c.header, 0)
	must(t, err)
	var paths []string
	for _, spec := range file.Imports {
		path, err := strconv.Unquote(spec.Path.Value)
		must(t, err)
		paths = append(paths, path)
	}
	c.importer, err = Importer(c.files, root, paths...)
	must(t, err)
	return c
}

var (
	declaration = regexp.MustCompile(`\A(//.*\n)*(func|type) `)
	// packageClause marks a whole file, which is compiled and run in examples/tutorial.
	packageClause = regexp.MustCompile(`\A(//.*\n)*package `)
	// unused is no fault in a snippet, whose reader will use the name.
	unused = regexp.MustCompile(`^declared and not used|imported (as \w+ )?and not used$`)
)

// source makes a file of a snippet. Statements go in a function that may return an
// error, and a body may be left out as { ... }.
func (c *checker) source(name string, s snippet) string {
	code := fmt.Sprintf("//line %s:%d:1\n%s", name, s.line, strings.ReplaceAll(s.code, "{ ... }", "{ panic(0) }"))
	if declaration.MatchString(s.code) {
		return c.header + code
	}
	return c.header + "func _() error {\n" + code + "return nil }"
}

func (c *checker) check(p page) (problems []string) {
	var files []*ast.File
	add := func(source string) {
		if file, err := parser.ParseFile(c.files, "", source, 0); err != nil {
			problems = append(problems, err.Error())
		} else {
			files = append(files, file)
		}
	}
	own := "testdata/" + strings.TrimSuffix(path.Base(p.name), ".md") + ".txt"
	for _, name := range []string{"testdata/all.txt", own} {
		prelude, err := os.ReadFile(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return []string{err.Error()}
		}
		add(fmt.Sprintf("%s//line internal/test/repo/%s:1:1\n%s", c.header, name, prelude))
	}
	for _, s := range p.snippets {
		if !packageClause.MatchString(s.code) {
			add(c.source(p.name, s))
		} else if !inTutorial(s.code) {
			problems = append(problems, fmt.Sprintf("%s:%d: no file of examples/tutorial has this text", p.name, s.line))
		}
	}
	config := types.Config{Importer: c.importer, Error: func(err error) {
		problem, _ := errors.AsType[types.Error](err)
		if strings.HasPrefix(problem.Msg, "undefined: ") && !strings.Contains(problem.Msg, ".") {
			problems = append(problems, fmt.Sprintf("%v (if the page takes it as given, declare it in internal/test/repo/%s)", err, own))
		} else if !unused.MatchString(problem.Msg) {
			problems = append(problems, err.Error())
		}
	}}
	_, _ = config.Check("page", c.files, files, nil) // Every error has gone to config.Error.
	return problems
}

func inTutorial(code string) bool {
	names, _ := filepath.Glob(root + "/examples/tutorial/*.go") // The pattern is sound.
	return slices.ContainsFunc(names, func(name string) bool {
		source, err := os.ReadFile(name)
		return err == nil && string(source) == code
	})
}

func TestSnippets(t *testing.T) {
	c := newChecker(t)
	t.Run("type-check", func(t *testing.T) {
		count := 0
		for _, p := range allPages(t) {
			count += len(p.snippets)
			for _, problem := range c.check(p) {
				t.Error(problem)
			}
		}
		t.Logf("%d snippets", count)
		if count == 0 {
			t.Error("the docs have no snippets")
		}
	})
	t.Run("a file that is not the tutorial's is found", func(t *testing.T) {
		wantProblems(t, c.check(parsePage("docs/new.md", "```go\npackage main\n```\n")), "docs/new.md:2:")
	})
	t.Run("wrong ones are found", func(t *testing.T) {
		for _, code := range []string{
			`b.Stream(words).Shuffle()`,
			`b.Stream(words).MapValues(func(int) int { return 0 })`,
			`b.Stream(missing)`,
			`b.Stream(words))`,
		} {
			text := "# New\n```go\nwords := streams.NewTopic(\"words\", serde.String(), serde.String()); _ = words\n" + code + "\n```\n"
			wantProblems(t, c.check(parsePage("docs/new.md", text)), "docs/new.md:4:")
		}
	})
}
