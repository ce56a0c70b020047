package main

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"
	"time"
)

// userPackage is the import path of the measured package.
const userPackage = "example.com/user"

//go:embed user.go.tmpl
var userSource string

// cost is what one compilation of the user's package took.
type cost struct {
	// CPU is the compiler's user and system time.
	CPU       time.Duration
	PeakBytes int64
	// Functions counts those in the object file. Unlike the rest, it does not vary between runs.
	Functions int
}

// project is a user's module that depends on one version of the library.
type project struct{ dir string }

// newProject makes a module in a new directory under scratch.
func newProject(scratch, library string) (*project, error) {
	library, err := filepath.Abs(library)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(scratch, "user")
	if err != nil {
		return nil, err
	}
	p := &project{dir: dir}
	if _, err := p.runGo("mod", "init", userPackage); err != nil {
		return nil, err
	}
	_, err = p.runGo("work", "init", ".", library)
	return p, err
}

func (p *project) reportPath() string { return filepath.Join(p.dir, "report.json") }

func (p *project) runGo(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Dir = p.dir
	cmd.Env = append(cmd.Environ(), "GOWORK=", "GOFLAGS=", reportVariable+"="+p.reportPath())
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(out), nil
}

// edit writes the user's package, with one line that no earlier build has seen.
func (p *project) edit(types int) error {
	numbers := make([]int, types)
	for i := range numbers {
		numbers[i] = i + 1
	}
	var source bytes.Buffer
	err := template.Must(template.New("user").Parse(userSource)).Execute(&source, map[string]any{
		"Types": numbers,
		"Edit":  time.Now().UnixNano(),
	})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(p.dir, "user.go"), source.Bytes(), 0o600)
}

// compile edits the package and builds it. Dependencies that are not yet cached are built
// too, and not counted.
func (p *project) compile(types int) (c cost, err error) {
	self, err := os.Executable()
	if err != nil {
		return c, err
	}
	if err := errors.Join(p.edit(types), os.RemoveAll(p.reportPath())); err != nil {
		return c, err
	}
	if _, err := p.runGo("build", "-toolexec", "'"+self+"'", "-o", "user.a", "."); err != nil {
		return c, err
	}
	report, err := os.ReadFile(p.reportPath())
	if err != nil {
		return c, fmt.Errorf("the build did not compile %s: %w", userPackage, err)
	}
	if err := json.Unmarshal(report, &c); err != nil {
		return c, err
	}
	symbols, err := p.runGo("tool", "nm", "user.a")
	for line := range strings.Lines(symbols) {
		if fields := strings.Fields(line); len(fields) > 2 && fields[1] == "T" {
			c.Functions++
		}
	}
	return c, err
}
