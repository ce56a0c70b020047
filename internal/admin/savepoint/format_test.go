package savepoint

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/internal/control/meta"
	"github.com/millrace/millrace/internal/storage/objectstore/flaky"
)

func TestTheStoredManifestOfAnEditAfterRedrivesOpens(t *testing.T) {
	s, err := Open("testdata/format1-edited")
	must(t, err)
	want := Manifest{
		Application: "shop", Cluster: "c", Created: hour(3),
		EditedFrom: "0682c5f2076f099c34cfdd15a9e063849ed437a49677e6fcc5b4198c76575be5",
		Redrives:   meta.RedriveMark{Last: "R2", Positions: 7},
		Inputs:     []Input{}, Repartitions: []Repartition{}, Stores: []Store{},
	}
	if diff := cmp.Diff(want, s.Manifest); diff != "" {
		t.Errorf("-want +got\n%s", diff)
	}
}

// Under other names, what an interrupted upload or deletion has left would never be listed, or removed.
func TestTheStoredMarksOfUnfinishedSavepointsInABucketAreFound(t *testing.T) {
	at, _, dir := inBucket(t, flaky.Faults{})
	for _, key := range []string{"a/millrace-unfinished/XG2ZQ7LMN4", "b/millrace-unfinished/deleting", "c/other"} {
		path := filepath.Join(dir, key)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600))
	}
	entries, err := at.List(t.Context())
	must(t, err)
	unfinished := map[string]bool{}
	for _, entry := range entries {
		unfinished[entry.Name] = entry.Unfinished
	}
	if diff := cmp.Diff(map[string]bool{"a": true, "b": true}, unfinished); diff != "" {
		t.Errorf("-want +got\n%s", diff)
	}
}
