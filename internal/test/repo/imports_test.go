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

// layers lists directories from the bottom up. A package belongs to the longest that holds it,
// and imports only from its own layer and those below.
var layers = []struct {
	name string
	dirs []string
}{
	{"the serde interface and the base", []string{"serde", "internal/base"}},
	{"the codecs", []string{"internal/codec", "serde/avro", "serde/debezium", "serde/jsonschema", "serde/protobuf", "serde/registry"}},
	{"the stores", []string{"internal/storage"}},
	{"the public stores", []string{"state"}},
	{"the topology", []string{"internal/topology"}},
	{"the engine", []string{"internal/engine"}},
	{"the Kafka clients", []string{"internal/kafka"}},
	{"the control plane", []string{"internal/control"}},
	{"the runtime", []string{"internal/runtime"}},
	{"the admin tools", []string{"internal/admin"}},
	{"the DSL", []string{"streams"}},
	{"the optional parts", []string{
		"streams/admin", "streams/cli", "streams/metrics", "streams/query", "streams/sketch", "streams/tracing", "streams/web",
		"streams/bucket", "streams/postgres",
	}},
	{"the test tools", []string{"testutil"}},
	{"the examples and harnesses", []string{"examples", "internal/test"}},
}

func within(path, dir string) bool { return strings.HasPrefix(path+"/", dir+"/") }

// layerOf returns -1 for a package in none of the directories.
func layerOf(path string) int {
	found, longest := -1, 0
	for i, layer := range layers {
		for _, dir := range layer.dirs {
			if within(path, Module+dir) && len(dir) > longest {
				found = i
				longest = len(dir)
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
			t.Errorf("%s is in no layer: move it, or add its directory to the layers", p.ImportPath)
			continue
		}
		for _, imported := range p.Imports {
			if other := layerOf(imported); other > own {
				t.Errorf("%s, of %s, imports %s, of %s above it", p.ImportPath, layers[own].name, imported, layers[other].name)
			}
		}
	}
}

// The engine runs under the test driver too, which predicts production only while nothing in it knows of Kafka.
func TestTheEngineImportsNothingOfKafkas(t *testing.T) {
	for _, p := range list(t, "-deps", "./internal/engine/...") {
		for _, imported := range p.Imports {
			if within(imported, "github.com/twmb/franz-go") && strings.HasPrefix(p.ImportPath, Module) {
				t.Errorf("%s imports %s, and the engine depends on it", p.ImportPath, imported)
			}
		}
	}
}

func TestTheCoreLinksNoOptionalDependency(t *testing.T) {
	optional := []string{
		"github.com/spf13", "go.opentelemetry.io", "github.com/twmb/franz-go/pkg/kfake", "github.com/linkedin/goavro",
		"google.golang.org/protobuf", "github.com/golang/protobuf", "github.com/gogo/protobuf",
		"github.com/bufbuild", "github.com/dlclark", "github.com/prometheus", "github.com/axiomhq",
	}
	comesWithPebble := map[string]bool{}
	for _, p := range list(t, "-deps", "github.com/cockroachdb/pebble/v2") {
		comesWithPebble[p.ImportPath] = true
	}
	isOptional := func(path string) bool {
		return slices.ContainsFunc(optional, func(dir string) bool { return within(path, dir) })
	}
	for _, p := range list(t, "-deps", "./streams", "./state", "./serde") {
		for _, imported := range p.Imports {
			if isOptional(imported) && !comesWithPebble[imported] && !isOptional(p.ImportPath) {
				t.Errorf("%s imports %s, which every application would then link", p.ImportPath, imported)
			}
		}
	}
}
