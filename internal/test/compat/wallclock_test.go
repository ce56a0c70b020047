package compat

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/engine/task"
	"github.com/millrace/millrace/internal/engine/taskstats"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/topology"
)

// An application cannot be given a clock, so this runs the recorded tasks by themselves.
func TestRecordedWallClockDeadlinesComeDue(t *testing.T) {
	eachRecording(t, "*-wide", func(t *testing.T, r recording) {
		var run []time.Time
		for _, line := range readLines(t, r.dir, clockFile) {
			millis, err := strconv.ParseInt(line, 10, 64)
			apptest.Must(t, err)
			run = append(run, time.UnixMilli(millis))
		}
		twelve := origin.Add(century + 12*time.Second)
		now := twelve.Add(-time.Millisecond)
		tick := openTasks(t, r, func() time.Time { return now })
		at := func(when time.Time, want ...string) {
			t.Helper()
			now = when
			apptest.Equal(t, tick(), want)
		}
		at(now, `own rang e "11"`)
		at(twelve, `own rang a "12"`, `own rang g "12"`)
		at(run[0].Add(century-time.Millisecond), `own rang b "14"`, `own rang c "13"`, `own rang d "13"`)
		at(run[1].Add(century),
			"latest a null", "latest b null", "latest c null", "latest d null", "latest e null", "latest g null",
			`own wall-clock punctuation "0"`, `own wall-clock punctuation "1"`, `own wall-clock punctuation "2"`)
		at(now.Add(time.Hour))
	})
}

// openTasks resumes the tasks that read the events. Tick returns their next results, sorted.
func openTasks(t *testing.T, r recording, now func() time.Time) (tick func() []string) {
	all, state := readLogs(t, r.dir), openCopy(t, r)
	layout, sizes := r.layout(t, all), all.sizes()
	globals := map[*topology.Store]*bytestore.Store{}
	var running []*task.Task
	for _, spec := range tasks(layout) {
		if spec.Subtopology.Global {
			globals[spec.Subtopology.Stores[0]] = state.open(spec).Stores()[0]
		}
	}
	for _, spec := range tasks(layout) {
		input := all[spec.Inputs[0].TopicPartition]
		if input.Topic != recordedApp+events {
			continue
		}
		resumed, err := task.New(task.Config{
			Context: t.Context(), Layout: layout, Spec: spec, State: state.open(spec), Now: now, Stats: taskstats.New(zap.NewNop()),
			Offsets: []task.Offset{{At: input.committed, Metadata: input.metadata}},
			Global:  func(def *topology.Store) *bytestore.Store { return globals[def] },
			Topic: func(name string) (*task.Destination, error) {
				return &task.Destination{Topic: name, Partitions: sizes[name]}, nil
			},
		})
		apptest.Must(t, err)
		t.Cleanup(resumed.Close)
		running = append(running, resumed)
	}
	return func() (lines []string) {
		for _, resumed := range running {
			apptest.Must(t, resumed.Tick(), resumed.Flush())
			resumed.Drain(func(out *task.Output) {
				if out.To.Topic == recordedApp+results {
					lines = append(lines, fmt.Sprintf("%s %s", out.Key, quote(out.Value)))
				}
			})
			resumed.Seal()
			apptest.Must(t, resumed.ApplyCommit(task.Commit{}))
		}
		slices.Sort(lines)
		return lines
	}
}
