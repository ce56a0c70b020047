package repo

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const root = "../../.."

// layers lists folders from the bottom up. A package belongs to the longest that holds it.
var layers = []struct {
	name    string
	folders []string
}{
	{"the leaves", []string{
		"serde", "internal/codec/avro", "internal/base/copartition", "internal/base/fatal", "internal/base/record", "internal/codec/schemareg",
		"internal/storage/bytestore", "internal/storage/typedstore", "internal/base/taskid", "internal/base/wake",
	}},
	{"the typed stores", []string{"state"}},
	{"the engine", []string{"internal"}},
	{"the DSL", []string{"streams"}},
	{"the optional parts", []string{"streams/admin", "streams/cli", "streams/metrics", "streams/query", "streams/tracing", "streams/web"}},
	{"the test tools", []string{"testutil"}},
	{"the examples and harnesses", []string{
		"examples", "internal/test/apptest", "internal/test/bench", "internal/test/browser", "internal/test/chaos", "internal/test/compat",
		"internal/test/kafkatest", "internal/test/parity", "internal/test/e2e/idle", "internal/test/repo", "internal/test/e2e/redrive", "internal/test/e2e/process",
	}},
}

func within(path, folder string) bool { return strings.HasPrefix(path+"/", folder+"/") }

// layerOf returns -1 for a package in none of the folders.
func layerOf(path string) int {
	found, longest := -1, 0
	for i, layer := range layers {
		for _, folder := range layer.folders {
			if within(path, Module+folder) && len(folder) > longest {
				found, longest = i, len(folder)
			}
		}
	}
	return found
}

// dependOnSources makes the test cache, which cannot see what `go list` reads,
// run the test again when any code changes.
func dependOnSources(t *testing.T) {
	t.Helper()
	must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "build"):
			return fs.SkipDir
		case filepath.Ext(path) == ".go" || entry.Name() == "go.mod":
			_, err = os.Stat(path)
		}
		return err
	}))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func list(t *testing.T, args ...string) []Package {
	t.Helper()
	dependOnSources(t)
	packages, err := List(root, args...)
	must(t, err)
	if len(packages) == 0 {
		t.Fatalf("go list %v found nothing", args)
	}
	return packages
}

func TestImportsRunOneWay(t *testing.T) {
	for _, p := range list(t, "./...") {
		own := layerOf(p.ImportPath)
		if own < 0 {
			t.Errorf("%s is in no layer: move it, or add its folder to the layers", p.ImportPath)
			continue
		}
		for _, imported := range p.Imports {
			if other := layerOf(imported); other > own {
				t.Errorf("%s, of %s, imports %s, of %s above it", p.ImportPath, layers[own].name, imported, layers[other].name)
			}
		}
	}
}

func TestTheCoreLinksNoOptionalDependency(t *testing.T) {
	optional := []string{
		"github.com/spf13", "go.opentelemetry.io", "github.com/twmb/franz-go/pkg/kfake", "github.com/linkedin/goavro",
		"google.golang.org/protobuf", "github.com/golang/protobuf", "github.com/gogo/protobuf", "github.com/bufbuild", "github.com/prometheus",
	}
	comesWithPebble := map[string]bool{}
	for _, p := range list(t, "-deps", "github.com/cockroachdb/pebble/v2") {
		comesWithPebble[p.ImportPath] = true
	}
	isOptional := func(path string) bool {
		return slices.ContainsFunc(optional, func(folder string) bool { return within(path, folder) })
	}
	for _, p := range list(t, "-deps", "./streams", "./state", "./serde") {
		for _, imported := range p.Imports {
			if isOptional(imported) && !comesWithPebble[imported] && !isOptional(p.ImportPath) {
				t.Errorf("%s imports %s, which every application would then link", p.ImportPath, imported)
			}
		}
	}
}
