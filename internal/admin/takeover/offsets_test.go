package takeover_test

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/test/kafkatest"
	"github.com/millrace/millrace/streams"
	"github.com/millrace/millrace/streams/admin"
)

func counting(s *apptest.Site) *streams.Topology {
	b := streams.NewBuilder()
	b.Stream(text(s.In)).GroupByKey().Count("counts").ToStream().To(numbers(s.Out))
	return build(s, b)
}

func TestLiveGroupOfAnotherTypeStopsEveryCommand(t *testing.T) {
	t.Parallel()
	for _, groupType := range apptest.GroupTypes {
		t.Run(groupType, func(t *testing.T) {
			s := apptest.NewSite(t, 1)
			topology, dir := counting(s), filepath.Join(t.TempDir(), "saved")
			s.Send("a")
			in := s.Start(topology)
			s.WantCounts(in, map[string]int64{"a": 1})
			in.Stop()
			_, saveErr := call(s, topology, "savepoint", "create", dir)
			_, deleteErr := s.Admin.DeleteGroup(t.Context(), s.ID) // A share group cannot succeed a classic one.
			stale, err := admin.PlanReset(t.Context(), s.App(topology), admin.ResetOptions{To: admin.Start()})
			apptest.Must(t, saveErr, deleteErr, err)

			leave := s.JoinAs(groupType)
			for _, args := range [][]string{
				{"reset", "--to", "start", "--dry-run"}, {"savepoint", "create", dir + "2"},
				{"savepoint", "restore", dir, "--dry-run"}, {"takeover", "--dry-run"},
			} {
				if _, err := call(s, topology, args...); !errors.Is(err, admin.ErrRunning) {
					t.Fatalf("%v: got %v, want ErrRunning", args, err)
				}
			}
			apptest.WantError(t, stale.Apply(t.Context()), "is running", "protocol "+groupType)
			apptest.WantError(t, s.Start(topology).Failure(), "another kind of consumer")
			apptest.Equal(t, len(kafkatest.ReadAll(t, s.Brokers, s.ID+"-counts-changelog")), 1)

			leave()
			_, err = call(s, topology, "savepoint", "restore", dir, "--yes", "--wait", "1m")
			apptest.Must(t, err)
			s.Send("a")
			s.WantCounts(s.Start(topology), map[string]int64{"a": 2})
		})
	}
}

func TestEmptyStreamsGroupIsTakenOver(t *testing.T) {
	l := newLegacy(t)
	topology := l.topology()
	plan, err := l.plan(t.Context(), topology, nil)
	apptest.Must(t, err)
	leave := l.JoinAs("streams")
	if err := plan.Apply(t.Context()); !errors.Is(err, admin.ErrRunning) {
		t.Fatalf("with a member, got %v", err)
	}
	leave()
	empty, err := l.Admin.ListGroupsByType(t.Context(), []string{"streams"}, "Empty")
	apptest.Must(t, err)
	apptest.Equal(t, empty[l.ID].Group, l.ID)
	apptest.Must(t, plan.Apply(t.Context()))
	l.finish(topology)
}
