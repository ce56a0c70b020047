package repo

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// page is a Markdown file, split into its prose and its Go code.
type page struct {
	name string
	// prose has every line, with those of fenced blocks left empty.
	prose    []string
	snippets []snippet
}

type snippet struct {
	line int
	code string
}

func parsePage(name, text string) page {
	p := page{name: name}
	var fenced, isGo bool
	for i, line := range strings.Split(text, "\n") {
		if language, fence := strings.CutPrefix(strings.TrimSpace(line), "```"); fence {
			fenced = !fenced
			isGo = fenced && (language == "go" || language == "golang")
			if isGo {
				p.snippets = append(p.snippets, snippet{line: i + 2})
			}
		} else if isGo {
			p.snippets[len(p.snippets)-1].code += line + "\n"
		}
		if fenced {
			line = ""
		}
		p.prose = append(p.prose, line)
	}
	return p
}

func readPage(name string) (page, error) {
	text, err := os.ReadFile(filepath.Join(root, name))
	return parsePage(name, string(text)), err
}

func allPages(t *testing.T) (pages []page) {
	t.Helper()
	names := []string{"README.md"}
	must(t, fs.WalkDir(os.DirFS(root), "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			names = append(names, name)
		}
		return err
	}))
	for _, name := range names {
		p, err := readPage(name)
		must(t, err)
		pages = append(pages, p)
	}
	return pages
}

var (
	codeSpan    = regexp.MustCompile("`[^`]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	heading     = regexp.MustCompile(`^#+ +(.*)`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors names the headings as GitHub does.
func (p page) anchors() map[string]bool {
	anchors := map[string]bool{}
	for _, line := range p.prose {
		if match := heading.FindStringSubmatch(line); match != nil {
			first := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
			anchor := first
			for n := 1; anchors[anchor]; n++ {
				anchor = fmt.Sprint(first, "-", n)
			}
			anchors[anchor] = true
		}
	}
	return anchors
}

func (p page) brokenLinks() (problems []string) {
	for i, line := range p.prose {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
			if err := p.follow(match[1]); err != nil {
				problems = append(problems, fmt.Sprintf("%s:%d: link to %s: %v", p.name, i+1, match[1], err))
			}
		}
	}
	return problems
}

func (p page) follow(link string) error {
	address, err := url.Parse(link)
	if err != nil || address.IsAbs() {
		return err
	}
	target := p
	if address.Path != "" {
		name := path.Join(path.Dir(p.name), address.Path)
		if path.Ext(name) != ".md" {
			_, err := os.Stat(filepath.Join(root, name))
			return err
		}
		target, err = readPage(name)
		if err != nil {
			return err
		}
	}
	if address.Fragment != "" && !target.anchors()[address.Fragment] {
		return fmt.Errorf("%s has no such heading", target.name)
	}
	return nil
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, p := range allPages(t) {
		for _, problem := range p.brokenLinks() {
			t.Error(problem)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	p := parsePage("docs/internals/new.md", strings.Join([]string{
		"# One, `Two`",
		"[a](#one-two) [b](formats.md#changelogs) [c](../../Makefile) `New[T](x)`",
		"[d](#three)",
		"[e](formats.md#three)",
		"![f](missing.png)",
	}, "\n"))
	wantProblems(t, p.brokenLinks(), "docs/internals/new.md:3:", "docs/internals/new.md:4:", "docs/internals/new.md:5:")
}

var pageMention = regexp.MustCompile(`docs/[\w/-]+\.md`)

func TestCodeMentionsOnlyPagesThatExist(t *testing.T) {
	mentions := 0
	must(t, fs.WalkDir(os.DirFS(root), ".", func(name string, _ fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name == "build" || name == "internal/test/repo": // These tests make up pages.
			return fs.SkipDir
		case path.Ext(name) != ".go" && path.Ext(name) != ".mk":
			return nil
		}
		source, err := os.ReadFile(filepath.Join(root, name))
		for _, mention := range pageMention.FindAllString(string(source), -1) {
			mentions++
			if _, err := os.Stat(filepath.Join(root, mention)); err != nil {
				t.Errorf("%s mentions a page: %v", name, err)
			}
		}
		return err
	}))
	if mentions == 0 {
		t.Error("no page is mentioned")
	}
}

func wantProblems(t *testing.T, got []string, places ...string) {
	t.Helper()
	if len(got) != len(places) {
		t.Fatalf("got %q, want problems at %q", got, places)
	}
	for i, place := range places {
		if !strings.HasPrefix(got[i], place) {
			t.Errorf("got %q, want a problem at %s", got[i], place)
		}
	}
}
