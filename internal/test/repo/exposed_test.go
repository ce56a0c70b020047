package repo

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// An alias of an internal type makes its members public for good, yet `go doc` hides them.
func TestTheCommentsOfAliasesNameEveryInternalMemberThatIsExposed(t *testing.T) {
	dependOnSources(t)
	api, err := API(root)
	must(t, err)
	alias := regexp.MustCompile(`^type (\S+)\.(\w+) = (internal\.\w+)$`)
	comments, all := map[string]string{}, ""
	for _, line := range api {
		if m := alias.FindStringSubmatch(line); m != nil {
			comments[m[3]] = typeComment(t, m[1], m[2])
			all += comments[m[3]]
		}
	}
	if len(comments) == 0 {
		t.Fatal("no alias was found: has the listing changed?")
	}
	member := regexp.MustCompile(`^(?:field |method \*)(internal\.\w+)\.(\w+) `)
	for _, line := range api {
		m := member.FindStringSubmatch(line)
		if m == nil || m[2] == "Error" || m[2] == "Unwrap" {
			continue
		}
		comment, aliased := comments[m[1]]
		if !aliased { // It is reached through a field of one that is.
			comment = all
		}
		if !regexp.MustCompile(`\b` + m[2] + `\b`).MatchString(comment) {
			t.Errorf("%s.%s is public: unexport it, or name it in the comment of its alias", m[1], m[2])
		}
	}
}

func typeComment(t *testing.T, dir, name string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(root, dir, "*.go"))
	must(t, err)
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		must(t, err)
		for _, decl := range file.Decls {
			if d, ok := decl.(*ast.GenDecl); ok && d.Tok == token.TYPE && d.Specs[0].(*ast.TypeSpec).Name.Name == name {
				return d.Doc.Text()
			}
		}
	}
	return ""
}
