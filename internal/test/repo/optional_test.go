package repo

import (
	"slices"
	"strings"
	"testing"
)

// A program pays for a bucket or a database only by importing the package that is for it.
func TestOnlyTheirOwnPackagesLinkBucketsAndDatabases(t *testing.T) {
	owners := map[string]string{"gocloud.dev": "streams/bucket", "github.com/jackc": "streams/postgres"}
	packages := list(t, "-deps", "./streams/...", "./state/...", "./serde/...", "./testutil/...")
	// Each package comes after those that it imports.
	links := map[string][]string{}
	for _, p := range packages {
		if within(p.ImportPath, "github.com/aws") {
			t.Errorf("%s is linked, but a driver is the program's to import", p.ImportPath)
		}
		for library := range owners {
			through := func(imported string) bool { return slices.Contains(links[imported], library) }
			if within(p.ImportPath, library) || slices.ContainsFunc(p.Imports, through) {
				links[p.ImportPath] = append(links[p.ImportPath], library)
			}
		}
		for _, library := range links[p.ImportPath] {
			if strings.HasPrefix(p.ImportPath, Module) && !within(p.ImportPath, Module+owners[library]) {
				t.Errorf("%s links %s", p.ImportPath, library)
			}
		}
	}
	for library, owner := range owners {
		if !slices.Contains(links[Module+owner], library) {
			t.Errorf("%s was not seen to link %s: has the listing changed?", owner, library)
		}
	}
}
