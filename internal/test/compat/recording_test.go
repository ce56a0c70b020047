package compat

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/topology"
	"github.com/millrace/millrace/streams"
)

// What a recording holds, and the ids that it was made with.
const (
	topicsFile  = "topics.txt"
	resultsFile = "results.txt"
	stateFolder = "state"
	// Only a saved application has these. The clock file has the wall clock before and after its run.
	clockFile       = "clock.txt"
	savepointFolder = "savepoint"

	recordedApp     = "formats"
	recordedCluster = "recorded"
)

// application is what a recording is made of.
type application struct {
	build func(t *testing.T, app string, stalled stall) *streams.Topology
	// sizes has the partitions of its own topics, and inputs names those that its group reads.
	sizes  map[string]int32
	inputs []string
	// processed has been through the whole topology when the recording is made, and
	// underWay only as far as the internal topics. The results of rest depend on all that was stored.
	processed, underWay, rest []input
	// calls is the number of slow calls in the whole input.
	calls int
	// closes is the number of final results behind a repartition topic.
	closes int
	// corrected holds results that the first release kept back, as only a record in their own partition closed a window.
	corrected []string
	// saved says that its recordings have a savepoint.
	saved bool
}

// recording is a directory of testdata.
type recording struct {
	*application
	dir string
}

func recordingNamed(name string) recording {
	dir := filepath.Join("testdata", name)
	switch {
	case strings.HasSuffix(name, "-wide"):
		return recording{wide, dir}
	case strings.HasSuffix(name, "-crowded"):
		return recording{crowded, dir}
	case strings.HasSuffix(name, "-ordered"):
		return recording{ordered, dir}
	default:
		return recording{narrow, dir}
	}
}

// eachRecording runs a test on the recordings whose names match a pattern.
func eachRecording(t *testing.T, pattern string, test func(t *testing.T, r recording)) {
	dirs, err := filepath.Glob(filepath.Join("testdata", pattern))
	apptest.Must(t, err)
	if len(dirs) == 0 {
		t.Fatal("there are no recordings")
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) { test(t, recordingNamed(filepath.Base(dir))) })
	}
}

// results returns the output that the whole input must give.
func (r recording) results(t *testing.T) []string {
	t.Helper()
	lines := readLines(t, r.dir, resultsFile)
	for _, line := range r.corrected {
		if i, recorded := slices.BinarySearch(lines, line); !recorded {
			lines = slices.Insert(lines, i, line)
		}
	}
	return lines
}

func readLines(t *testing.T, dir, file string) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, file))
	apptest.Must(t, err)
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
}

// start allows no upstream task to count as idle, since what is late would then depend on timing.
func (a *application) start(s *apptest.Site, stalled stall, options ...streams.Option) *apptest.Instance {
	return s.Start(a.build(s.T, s.ID, stalled), append(options, streams.InputIdleAfter(time.Hour))...)
}

// stopped returns the application for a tool to work on.
func (a *application) stopped(s *apptest.Site) *streams.App {
	app, err := streams.New(s.ID, a.build(s.T, s.ID, stall{}), streams.Brokers(s.Brokers...), streams.StateDir(s.T.TempDir()))
	apptest.Must(s.T, err)
	return app
}

func (a *application) layout(t *testing.T, all logs) *topology.Layout {
	layout, err := (*topology.Handle)(a.build(t, recordedApp, stall{})).Plan().Layout(recordedApp, all.sizes())
	apptest.Must(t, err)
	return layout
}
