package compat

import (
	"encoding/json/v2"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"go.uber.org/zap"

	"github.com/millrace/millrace/internal/base/record"
	"github.com/millrace/millrace/internal/control/redrive"
	"github.com/millrace/millrace/internal/storage/bytestore"
	"github.com/millrace/millrace/internal/storage/statedir"
	"github.com/millrace/millrace/internal/test/apptest"
	"github.com/millrace/millrace/internal/topology"
)

func TestRecordedStateMatchesItsChangelogs(t *testing.T) {
	eachRecording(t, "*", func(t *testing.T, r recording) {
		all, state := readLogs(t, r.dir), openCopy(t, r)
		apptest.Equal(t, []string{state.Process}, readLines(t, filepath.Join(r.dir, stateFolder, recordedApp), "process"))
		// filled says whether any partition of a changelog has left rows to compare.
		hints, filled := state.Positions(), map[string]bool{}
		for _, task := range tasks(r.layout(t, all)) {
			recorded := state.open(task)
			if recorded == nil {
				continue
			}
			restored := state.openAt(t.TempDir(), task)
			checkProof(t, recorded.Checkpoint, task, all)
			var sum int64
			for i, store := range recorded.Stores() {
				sum += store.Position.Offset
				if store.Changelog != "" {
					t.Run(fmt.Sprint(store.Name, "/", task.ID.Partition), func(t *testing.T) {
						rows := compare(t, store, restored.Stores()[i],
							all[record.TopicPartition{Topic: store.Changelog, Partition: task.ID.Partition}])
						filled[store.Changelog] = filled[store.Changelog] || rows > 0
					})
				}
			}
			apptest.Equal(t, hints[task.ID], sum)
			delete(hints, task.ID)
		}
		apptest.Equal(t, hints, nil)
		for changelog, some := range filled {
			if !some {
				t.Errorf("%s leaves no rows to compare", changelog)
			}
		}
	})
}

// stateCopy is a copy of a recording's state directory, open until close or the test's end.
type stateCopy struct {
	*statedir.Dir
	t      *testing.T
	root   string
	engine *bytestore.Engine
	opened []*bytestore.State
	close  func()
}

func openCopy(t *testing.T, r recording) *stateCopy {
	c := &stateCopy{t: t, root: t.TempDir(), engine: bytestore.NewEngine(bytestore.Config{CacheBytes: 32 << 20, Logger: zap.NewNop()})}
	apptest.Must(t, os.CopyFS(c.root, os.DirFS(filepath.Join(r.dir, stateFolder))))
	var err error
	c.Dir, err = statedir.Open(c.root, recordedApp)
	apptest.Must(t, err)
	c.close = sync.OnceFunc(func() {
		for _, state := range c.opened {
			apptest.Must(t, state.Close())
		}
		c.engine.Close()
		apptest.Must(t, c.Close())
	})
	t.Cleanup(c.close)
	return c
}

// open returns nil for a task whose stores are all in memory.
func (c *stateCopy) open(task topology.Task) *bytestore.State {
	switch {
	case !slices.ContainsFunc(task.Stores, func(s bytestore.Spec) bool { return !s.InMemory }):
		return nil
	case task.Subtopology.Global:
		return c.openAt(c.Global(task.Subtopology.Name), task)
	default:
		return c.openAt(c.Task(task.ID), task)
	}
}

func (c *stateCopy) openAt(dir string, task topology.Task) *bytestore.State {
	state, err := c.engine.Open(dir, task.Stores, 1<<20)
	apptest.Must(c.t, err)
	c.opened = append(c.opened, state)
	return state
}

func tasks(layout *topology.Layout) (all []topology.Task) {
	for _, group := range layout.Subtopologies {
		for partition := range layout.TaskCount(group) {
			all = append(all, layout.Task(group, partition))
		}
	}
	return all
}

func proofKey(tp record.TopicPartition) string { return fmt.Sprintf("%s/%d", tp.Topic, tp.Partition) }

func checkProof(t *testing.T, got bytestore.Checkpoint, task topology.Task, all logs) {
	t.Helper()
	want := bytestore.Checkpoint{Cluster: recordedCluster, Inputs: map[string]bytestore.Position{}}
	for _, r := range all.meta().records {
		if string(r.Key) == "epoch" {
			var envelope struct {
				Value string `json:"value"`
			}
			apptest.Must(t, json.Unmarshal(r.Value, &envelope))
			want.Epoch = envelope.Value
		}
	}
	for _, input := range task.Inputs {
		d := all[input.TopicPartition]
		key, position := proofKey(d.TopicPartition), bytestore.Position{TopicID: d.id, Offset: d.committed}
		if task.Subtopology.Global { // The group has no offsets for it.
			position.Offset = d.end
			position.CaughtUp = got.Inputs[key].CaughtUp
			if position.CaughtUp == 0 {
				t.Errorf("the global table has never caught up with %s", key)
			}
		}
		want.Inputs[key] = position
		if mark := redrive.ReadPosition(d.metadata); mark.At > 0 {
			want.Inputs[key+"/redrive"] = bytestore.Position{Offset: mark.At}
		}
	}
	apptest.Equal(t, got, want)
}

func compare(t *testing.T, recorded, restored *bytestore.Store, changelog *log) (rows int) {
	if changelog == nil {
		t.Fatalf("the recording has no topic %q", recorded.Changelog)
	}
	var next int64
	for _, r := range changelog.records {
		apptest.Must(t, restored.Restore(&record.Raw{Key: r.Key, Value: r.Value, Time: r.Timestamp.UnixMilli(), Offset: r.Offset}))
		next = r.Offset + 1
	}
	want := contents(t, restored)
	apptest.Equal(t, contents(t, recorded), want)
	// The position may be on either side of the last commit marker.
	if p := recorded.Position; p.TopicID != changelog.id || p.Offset < next || p.Offset > changelog.end || p.CaughtUp == 0 {
		t.Errorf("the position is %+v, want a time, and offset %d to %d of %s", p, next, changelog.end, changelog.id)
	}
	return len(want)
}

func contents(t *testing.T, store *bytestore.Store) (rows []string) {
	for row, err := range store.Scan(bytestore.Span{}) {
		apptest.Must(t, err)
		rows = append(rows, fmt.Sprintf("%+q %+q %d", row.Key, row.Value, row.Time))
	}
	return rows
}
