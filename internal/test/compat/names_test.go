package compat

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/engine/orders"
	"github.com/millrace/millrace/internal/runtime"
	"github.com/millrace/millrace/internal/storage/statedir"
	"github.com/millrace/millrace/internal/test/apptest"
)

// Members compare this text in their profiles, and refuse to run beside one that spells it otherwise.
func TestABoundKeepsItsSpelling(t *testing.T) {
	for want, until := range map[string]*runtime.Until{
		"end":                     {},
		"2024-01-01T00:00:00.25Z": {Time: origin.Add(250 * time.Millisecond).In(time.FixedZone("East", 3600))},
		"orders:0=7,orders:1=5":   {Offsets: orders.Bound{{Topic: "orders", Partition: 1}: 5, {Topic: "orders"}: 7}},
	} {
		apptest.Equal(t, until.String(), want)
	}
}

// Under another name, the files of a download that a power cut interrupted would pass for sound ones.
func TestTheMarkOfAnUnsyncedDownloadKeepsItsName(t *testing.T) {
	dir := t.TempDir()
	apptest.Equal(t, statedir.Unsynced(dir), false)
	apptest.Must(t, os.WriteFile(filepath.Join(dir, "unsynced"), nil, 0o600))
	apptest.Equal(t, statedir.Unsynced(dir), true)
}
