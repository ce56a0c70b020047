package cli_test

import (
	"encoding/json/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams/admin"
)

func TestASavepointIsCreatedEditedAndRestored(t *testing.T) {
	s, root := newShell(apptest.NewSite(t, 1)), t.TempDir()
	dir := func(name string) string { return filepath.Join(root, name) }
	s.Send("a", "a", "b", "c")
	s.runTo(4)
	var info admin.SavepointInfo
	apptest.Must(t, json.Unmarshal([]byte(s.call("savepoint", "create", dir("first"), "--json")), &info))
	apptest.Equal(t, info.Offsets, []admin.Offset{{Topic: s.In, Offset: 4}})

	offline := &shell{Site: s.Site, store: s.store, typed: `{"key":"d","value":20}`}
	if text := offline.call("savepoint", "inspect", dir("first")); !strings.Contains(text, info.Checksum[:12]) ||
		!strings.Contains(text, "counts") {
		t.Errorf("inspect printed:\n%s", text)
	}
	offline.call("state", "put", dir("first"), "counts", "a", "10", "--to", dir("second"))
	offline.call("state", "delete", dir("second"), "counts", `"b"`, "--to", dir("third"))
	offline.call("state", "import", dir("third"), "counts", "-", "--to", dir("last"))
	apptest.Equal(t, strings.Count(offline.call("state", "export", dir("last"), "counts"), "\n"), 3)
	apptest.Equal(t, strings.HasPrefix(offline.call("state", "get", dir("last"), "counts", "a"), `{"key":"a","value":10,`), true)
	apptest.WantError(t, offline.refusal("state", "get", dir("last"), "counts", "b"), `no row for the key "b"`)

	s.Send("a", "b", "d")
	s.runTo(7)
	if text := s.call("savepoint", "restore", dir("last"), "--dry-run"); !strings.Contains(text,
		"see the results of input after the savepoint again") {
		t.Errorf("the plan is:\n%s", text)
	}
	apptest.WantError(t, s.refusal("savepoint", "restore", dir("last")), "not confirmed")
	apptest.Equal(t, s.Committed(s.In, 0), 7)
	s.typed = s.ID + "\n"
	s.call("savepoint", "restore", dir("last"))
	apptest.Equal(t, s.Committed(s.In, 0), 4)
	s.runTo(7)
	apptest.Equal(t, apptest.LatestCounts(kafkatest.ReadAll(t, s.Brokers, s.Out)), map[string]int64{"a": 11, "b": 1, "c": 1, "d": 21})
}

func TestABadImportOrCallWritesNothing(t *testing.T) {
	const saved = "../../internal/admin/savepoint/testdata/format1"
	s := &shell{
		Site:  &apptest.Site{T: t, ID: "shop", In: "orders", Out: "out"},
		store: "counts",
		typed: "{\"key\":\"a\",\"value\":1}\n{\"key\":\"b\"}\n",
	}
	to := filepath.Join(t.TempDir(), "edited")
	apptest.WantError(t, s.refusal("state", "import", saved, "counts", "-", "--to", to), "line 2")
	apptest.WantError(t, s.refusal("state", "put", saved, "counts", "a", "many", "--to", to), "the value")
	apptest.WantError(t, s.refusal("state", "put", saved, "counts", "a", "1"), `"to"`)
	apptest.WantError(t, s.refusal("state", "export", saved), "give DIR STORE")
	apptest.WantError(t, s.refusal("savepoint", "restor", saved), "unknown command")
	apptest.WantError(t, s.refusal("savepoint", "inspect", to), "is not a savepoint")
	if _, err := os.Stat(to); err == nil {
		t.Error("a savepoint was written")
	}
}
