// Package repo checks what a release promises beyond its behaviour: that the
// docs' code and links work, that imports run one way, that the style holds, and that
// the API is kept. Only its own command and tests call it.
package repo

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
)

// Module is the path of this module, with a slash after it.
const Module = "github.com/millrace/millrace/"

// Package is what `go list` says of a package.
type Package struct {
	ImportPath, Export string
	Imports            []string
}

// List runs `go list` in a directory.
func List(dir string, args ...string) ([]Package, error) {
	out, err := Run(dir, "go", append([]string{"list", "-json=ImportPath,Export,Imports"}, args...)...)
	if err != nil {
		return nil, err
	}
	var packages []Package
	for decoder := json.NewDecoder(strings.NewReader(out)); decoder.More(); {
		var p Package
		if err := decoder.Decode(&p); err != nil {
			return nil, fmt.Errorf("read the output of go list: %w", err)
		}
		packages = append(packages, p)
	}
	return packages, nil
}

// Importer reads the compiler's export data for some packages, as built in a directory.
func Importer(files *token.FileSet, dir string, paths ...string) (types.Importer, error) {
	packages, err := List(dir, append([]string{"-export", "-deps"}, paths...)...)
	if err != nil {
		return nil, err
	}
	exports := map[string]string{}
	for _, p := range packages {
		exports[p.ImportPath] = p.Export
	}
	return importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) }), nil
}

// Run returns the output of a program, or an error with what it complained of.
func Run(dir, program string, args ...string) (string, error) {
	var complaints bytes.Buffer
	command := exec.Command(program, args...)
	command.Dir = dir
	command.Stderr = &complaints
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", command, err, &complaints)
	}
	return string(out), nil
}
