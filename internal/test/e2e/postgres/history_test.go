package postgres

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

// groupWait is for members to leave the group.
const groupWait = 30 * time.Second

func TestAResetIsRefusedUntilTheRowsAndPositionsAreGone(t *testing.T) {
	s := newSite(t)
	s.process("a", "b", "a")
	plan, err := admin.PlanReset(t.Context(), s.App(s.topology()), admin.ResetOptions{To: admin.Start(), Wait: groupWait})
	apptest.Must(t, err)
	apptest.Must(t, plan.Apply(t.Context()))
	apptest.WantError(t, s.runToEnd(), "as after a reset", "positions")
	s.want("a|2", "b|1")

	s.db.Exec("truncate log, counts, tallies")
	s.db.Exec("delete from millrace_sink_positions where application = $1", s.ID)
	s.process("b")
	s.want("a|2", "b|2")
}

func (s *site) savepoint() (dir string) {
	s.T.Helper()
	dir = filepath.Join(s.T.TempDir(), "savepoint")
	_, err := admin.CreateSavepoint(s.T.Context(), s.App(s.topology()), dir, admin.SavepointOptions{Wait: groupWait})
	apptest.Must(s.T, err)
	return dir
}

func (s *site) restore(dir string) {
	s.T.Helper()
	plan, err := admin.PlanRestore(s.T.Context(), s.App(s.topology()), dir, admin.RestoreOptions{Wait: groupWait})
	apptest.Must(s.T, err)
	apptest.Must(s.T, plan.Apply(s.T.Context()))
}

func TestASavepointCarriesOnOnlyFromADatabaseThatMatchesIt(t *testing.T) {
	for name, target := range map[string]func(*site) *site{
		"same id": func(s *site) *site { return s },
		"new id":  func(s *site) *site { return s.as("restored") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.process("a", "b")
			restoreEarlier := s.db.Backup()
			s.process("a", "b")
			dir, restoreMatching := s.savepoint(), s.db.Backup()
			s.process("a", "b")

			s = target(s)
			s.restore(dir)
			apptest.WantError(t, s.runToEnd(), "after the restored savepoint")
			s.want("a|3", "b|3")
			restoreEarlier()
			apptest.WantError(t, s.runToEnd(), "lacks records")
			s.want("a|1", "b|1")
			restoreMatching()
			s.process("a")
			s.want("a|4", "b|3")
		})
	}
}

func TestADatabaseFromABackupCatchesUpWhileTheTopicHasTheRecords(t *testing.T) {
	s := newSite(t)
	restoreEmpty := s.db.Backup()
	s.process("a", "b")
	restore := s.db.Backup()
	s.process("a", "b")
	for _, restore := range []func(){restore, restoreEmpty} {
		restore()
		apptest.Must(t, s.runToEnd())
		s.want("a|2", "b|2")
	}

	var purge kadm.Offsets
	for partition, end := range s.Offsets(s.ID+"-log-sink", true) {
		purge.AddOffset(s.ID+"-log-sink", partition, end, -1)
	}
	purged, err := s.Admin.DeleteRecords(t.Context(), purge)
	apptest.Must(t, err, purged.Error())
	restore()
	apptest.WantError(t, s.runToEnd(), `"log"`, "backup")
	apptest.Equal(t, s.db.Rows("select count(*) from log"), []string{"2"})
}

func TestACutoverHandsTheTablesOver(t *testing.T) {
	blue := newSite(t)
	green := blue.as("green")
	blue.process("a", "b")
	restore := blue.db.Backup()
	old := blue.Start(blue.topology())
	shadow := green.Start(green.topology(), streams.Shadow(blue.ID))
	blue.Send("a", "b")
	green.Drained(shadow, green.In)
	blue.await(old, "a|2", "b|2")

	plan, err := admin.PlanCutover(t.Context(), green.App(green.topology()), admin.CutoverOptions{MaxSilence: groupWait})
	apptest.Must(t, err)
	blue.Send("a", "b") // These race the cut.
	_, err = plan.Apply(t.Context())
	apptest.Must(t, err)
	blue.Send("a", "b")
	green.settle(shadow, "a|4", "b|4")

	// The old application's positions are still those of its last savepoint.
	back := blue.as("back")
	back.restore(blue.savepoint())
	apptest.WantError(t, back.runToEnd(), "after the restored savepoint", green.ID)

	// Only the old application could have written what this backup lacks.
	restore()
	apptest.WantError(t, green.runToEnd(), "lacks records", blue.ID)
	green.want("a|1", "b|1")
}
