package upgrade

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"testing"
)

// startRelease has the release deploy the application, and put rows in every store.
func (s *site) startRelease() (release *process, schemas map[string][]int) {
	s.t.Helper()
	release = s.start(oldBuild, "run")
	s.await("the release to start", func() []string { return unless(release.report().State == "running", "it is not running") })
	s.stage("the release's results")
	return release, s.schemas()
}

func TestFromTheReleasesDiskAfterAKill(t *testing.T) {
	s := newSite(t)
	release, schemas := s.startRelease()
	// A stop writes every store to disk. Without one, a store that is read from the start might never have got there.
	s.stop(release)
	release = s.start(oldBuild, "run")
	s.stage("the release's results after a restart")
	release.kill()

	today := s.start(newBuild, "run")
	s.finish(today, schemas)
	restores := today.report().Restores
	if len(restores) == 0 {
		t.Error("no store was behind its changelog, so the kill tested nothing")
	}
	for _, r := range restores {
		if r.From == 0 {
			t.Errorf("store %s of task %s was rebuilt, and not taken from the disk", r.Store, r.Task)
		}
	}
	t.Logf("%d stores went on from the release's disk", len(restores))
}

func TestFromTheReleasesChangelogs(t *testing.T) {
	s := newSite(t)
	release, schemas := s.startRelease()
	release.kill()

	today := s.start(newBuild, "-state-dir", filepath.Join(s.dir, "empty"), "run")
	s.finish(today, schemas)
	s.wantRebuilt(today)
}

func TestFromTheReleasesSavepoint(t *testing.T) {
	s := newSite(t)
	release, schemas := s.startRelease()
	s.stop(release)
	s.execute(oldBuild, "save")

	// The release runs on into other topics, so the results of that input are lost unless the restore rewinds it.
	s.createOutputs(s.id + "-discarded")
	release = s.start(oldBuild, "-outputs", s.id+"-discarded", "run")
	s.flowUntil("the release to pass its savepoint", func() []string {
		return unless(release.report().Counts.Processed > 500, "it has processed too little")
	})
	s.stop(release)

	s.execute(newBuild, "restore")
	today := s.start(newBuild, "run")
	s.finish(today, schemas)
	s.wantRebuilt(today)
}

func (s *site) wantRebuilt(p *process) {
	s.t.Helper()
	records := map[string]int64{}
	for _, r := range p.report().Restores {
		records[r.Store] += r.Records
		if r.From != 0 {
			s.t.Errorf("store %s of task %s went on from offset %d, and was not rebuilt", r.Store, r.Task, r.From)
		}
	}
	stores := []string{"shops", "cities", "pairs-this-join-store", "paid", "customers", "placed-subscription-store", "regions"}
	for _, store := range stores {
		if records[store] == 0 {
			s.t.Errorf("store %s restored nothing: the stores restored %v", store, records)
		}
	}
}

func TestBesideTheReleaseInOneGroup(t *testing.T) {
	s := newSite(t)
	release, schemas := s.startRelease()
	subtopologies := slices.Sorted(maps.Keys(release.report().Running))
	t.Logf("the sub-topologies are %v", subtopologies)

	// The release leads the group, and hands tasks to today's code.
	today := s.start(newBuild, "-state-dir", filepath.Join(s.dir, "beside"), "run")
	s.share(subtopologies, release, today)

	// Today's code leads, and hands tasks to the release.
	s.stop(release)
	s.flowUntil("the new build to run every task", func() []string { return unevenTasks(subtopologies, today) })
	s.stage("the new build's results, alone")
	release = s.start(oldBuild, "run")
	s.share(subtopologies, release, today)

	s.stop(release)
	s.finish(today, schemas)
}

// share checks the results of two builds that each run half of every sub-topology. Each task
// behind a repartition topic then has writers of both builds, and closes no window without them.
func (s *site) share(subtopologies []string, release, today *process) {
	s.t.Helper()
	s.flowUntil("each build to run half of the tasks", func() []string { return unevenTasks(subtopologies, release, today) })
	for _, writer := range []*process{release, today} {
		own := writer.report().Running[s.id+".sales"]

		// A reader that did not wait for this writer would close windows without its sales.
		s.input.stall(own[0])
		s.stageOnBoth(fmt.Sprintf("both builds' results, with a writer of the %s build behind", writer.build))

		// A reader that waited for the idle writers, of either build, would close none.
		s.input.tills = own[:1]
		s.stageOnBoth(fmt.Sprintf("both builds' results, with sales for one writer of the %s build", writer.build))
		s.input.tills = everyPartition()
	}
	s.settleTable()
	s.failOn("tasks moved while both builds ran", unevenTasks(subtopologies, release, today))
}

// stageOnBoth is a stage in which each build must close windows, behind each repartition topic.
func (s *site) stageOnBoth(what string) {
	s.t.Helper()
	from := s.input.now
	s.stage(what)
	for _, output := range windowOutputs {
		if writers := s.want.writers(s.got, output, from); len(writers) != 2 {
			s.t.Fatalf("of %s, only %v closed windows of %s", what, writers, output)
		}
	}
}

// unevenTasks describes the sub-topologies whose running tasks are not shared evenly by some instances.
func unevenTasks(subtopologies []string, instances ...*process) (problems []string) {
	for _, p := range instances {
		running := p.report().Running
		for _, name := range subtopologies {
			if len(running[name]) != partitions/len(instances) {
				problems = append(problems, fmt.Sprintf("the %s build runs partitions %v of %s", p.build, running[name], name))
			}
		}
	}
	return problems
}
