package repo

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Each listing was printed from a released commit, and is never recorded again.
func TestTheAPIOfEveryReleaseIsKept(t *testing.T) {
	dependOnSources(t)
	today, err := API(root)
	must(t, err)
	listings, err := filepath.Glob("testdata/api/*.txt")
	must(t, err)
	if len(listings) == 0 {
		t.Fatal("testdata/api holds no listing")
	}
	for _, listing := range listings {
		text, err := os.ReadFile(listing)
		must(t, err)
		released := strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
		for _, line := range Breaks(released, today) {
			t.Errorf("%s: removed or changed: %s", listing, line)
		}
	}
}
